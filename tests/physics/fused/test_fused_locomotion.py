"""Gymnasium's planar robots in float32, through the engine interface, against C MuJoCo."""

import copy

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from shifts.model.fields import Writes, get_field
from shifts.model.parameters import PARAMETERS
from tests.physics.fused import oracle

FRAME_SKIPS = {"hopper": 4, "walker2d_v5": 4, "half_cheetah": 5}
APPEARANCE = ("geom_rgba", "mat_", "light_", "cam_")
# tests/shifts/kinds runs these on this engine.
BY_EFFECT = {"freejoint_pos", "contact_friction", "actuator_strength", "timestep", "torque_limit"}
BY_EFFECT |= {"servo_kp", "servo_kd", "joint_zero", "contact_softness", "terrain_height"}
BY_EFFECT |= {"site_pos"}
PHYSICAL = {
    name: parameter
    for name, parameter in PARAMETERS.items()
    if name not in BY_EFFECT and not parameter.field.startswith(APPEARANCE)
}


@pytest.mark.parametrize("name", FRAME_SKIPS)
def test_nominal_step_matches_mujoco(name):
    model, steps = oracle.gymnasium_model(name), FRAME_SKIPS[name]
    models = [model] * 1000
    states = oracle.visited_states(models, steps, episode=100)
    found = oracle.in_engine(FusedEngine(put(model), Writes(), ["xpos"]), models, states, steps)
    expected = oracle.in_mujoco(models, states, ("qpos", "time", "xpos"), steps)
    for field in expected:
        oracle.assert_parity(found[field], expected[field])


def shifted(model, parameter, random):
    model = copy.copy(model)
    for field in (parameter.field, *parameter.also_scales):
        values = get_field(model, field)
        values = values if parameter.column is None else values[:, parameter.column]
        values = values[1:] if parameter.entity == "body" else values
        values *= random.uniform(0.7, 1.3, values.shape)
        if field in ("dof_frictionloss", "dof_damping", "jnt_stiffness", "opt.gravity", "opt.wind"):
            values += random.uniform(0, 2, values.shape)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


@pytest.mark.slow_except("hopper")
@pytest.mark.parametrize("name", FRAME_SKIPS)
def test_step_matches_mujoco_under_every_physical_parameter(name, subtests):
    model, steps = oracle.gymnasium_model(name), FRAME_SKIPS[name]
    random = np.random.default_rng(0)
    variants = {key: [shifted(model, p, random) for _ in range(4)] for key, p in PHYSICAL.items()}
    masks = {
        field: np.any(
            [get_field(m, field) != get_field(model, field) for v in variants.values() for m in v],
            0,
        )
        for field in {parameter.field for parameter in PHYSICAL.values()}
    }
    engine = FusedEngine(put(model), Writes(masks))
    models = [variant for group in variants.values() for variant in group for _ in range(50)]
    states = oracle.visited_states(models, steps, episode=50)
    found = oracle.in_engine(engine, models, states, steps)["qpos"]
    expected = oracle.in_mujoco(models, states, ["qpos"], steps)["qpos"]
    for number, key in enumerate(variants):
        with subtests.test(key):
            oracle.assert_parity(
                *(qpos[200 * number : 200 * (number + 1)] for qpos in (found, expected))
            )

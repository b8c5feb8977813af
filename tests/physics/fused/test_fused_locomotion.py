"""Gymnasium's planar robots in float32, through the engine interface, against C MuJoCo."""

import copy

import jax
import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from shifts.fields import Writes, get_field, get_fields, set_fields
from shifts.parameters import PARAMETERS
from tests.physics.fused import oracle

FRAME_SKIPS = {"hopper": 4, "walker2d_v5": 4, "half_cheetah": 5}
APPEARANCE = ("geom_rgba", "mat_", "light_", "cam_")
PHYSICAL = {
    name: parameter
    for name, parameter in PARAMETERS.items()
    if name != "freejoint_pos" and not parameter.field.startswith(APPEARANCE)
}


def stepped(engine, models, states, steps):
    """Refreshes the constants and steps, as an environment does, from float32 copies."""

    def one(parameters, state):
        model = engine.refresh(set_fields(engine.model, parameters))
        data, unconverged = engine.step(model, set_fields(engine.data, state), steps)
        return get_fields(data, ("qpos", "qvel", "time", *engine.outputs)), unconverged

    results, unconverged = jax.jit(jax.vmap(one))(
        oracle.parameters(models, engine.varying.model), states
    )
    assert not unconverged.any()
    return jax.tree.map(np.asarray, results)


def assert_parity(found, expected):
    median, p99 = np.quantile(oracle.errors(found, expected), [0.5, 0.99])
    assert median < 1e-6
    assert p99 < 1e-4


@pytest.mark.parametrize("name", FRAME_SKIPS)
def test_nominal_step_matches_mujoco(name):
    model, steps = oracle.gymnasium_model(name), FRAME_SKIPS[name]
    models = [model] * 1000
    states = oracle.visited_states(models, steps, episode=100)
    found = stepped(FusedEngine(put(model), Writes(), ["xpos"]), models, states, steps)
    expected = oracle.in_mujoco(models, states, ("qpos", "time", "xpos"), steps)
    for field in expected:
        assert_parity(found[field], expected[field])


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
    found = stepped(engine, models, states, steps)["qpos"]
    expected = oracle.in_mujoco(models, states, ["qpos"], steps)["qpos"]
    for number, key in enumerate(variants):
        with subtests.test(key):
            assert_parity(*(qpos[200 * number : 200 * (number + 1)] for qpos in (found, expected)))

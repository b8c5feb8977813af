"""Shifts that meet in one field, one reset or one grid."""

import dataclasses
from typing import ClassVar

import gymnasium
import jax
import numpy as np
import pytest

import mjxshift
import shifts
from mjxshift import ShiftError
from mjxshift.adapters import get_adapter
from mjxshift.evaluation.search.spaces import search_spaces
from mjxshift.grids.read import read_templates
from shifts import Context, Frame, build_stack
from shifts.model.local import make_data, put_model
from shifts.stack import no_refresh
from tests.shifts.kinds.scenes import compiled
from tests.shifts.kinds.test_in_tasks import edit
from tests.shifts.kinds.test_sim_to_real import HILLS, HostedWalker, Walker, mode, walker
from tests.shifts.modes.test_actuator import COMMANDS, ON_ARM, Arm, ByHand, actuator, played


@pytest.mark.parametrize("engine", ["mujoco", pytest.param("fused", marks=pytest.mark.slow)])
def test_a_dead_servo_loses_the_damping_that_an_edit_gave_it(engine):
    specs = [edit("servo_kd", "set", value=0.5), actuator("dead")]
    xml = walker().replace('damping="[kd .3]" actuatorfrcrange="[limit -1 1]"', "")
    found = played(mjxshift.load(Walker, specs, xml=xml, engine=engine), COMMANDS[:4, :1]).obs
    limp = HostedWalker(compiled(xml.replace('kp="[kp 4]"', 'kp="0"')))
    limp.reset()
    np.testing.assert_allclose(found, [limp.step(u)[0] for u in COMMANDS[:4, :1]], atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mujoco", "fused"])
@pytest.mark.parametrize("kept", [0.0, 0.5])
def test_a_weak_servo_gives_its_share_of_the_torque_speed_curve(engine, kept):
    (curve,), faults = ON_ARM["stall"]
    specs = [curve, actuator("weak", factor=kept), edit("servo_kp", factor=2)]
    env = mjxshift.load(Arm(), specs, engine=engine)
    stiffer = Arm().make_model()
    stiffer.actuator_gainprm[:2, 0] *= 2
    stiffer.actuator_biasprm[:2, 1] *= 2
    expected = ByHand(stiffer, kept=kept, **faults({})).run(COMMANDS[:, :3], 5)
    np.testing.assert_allclose(played(env).obs, expected, atol=1e-3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settling(Walker):
    resets_in_shifted_model: ClassVar[bool] = True

    def reset(self, scene, key, start, physics):
        return physics.step(scene.with_data(qpos=scene.data.qpos.at[2].add(0.02)), 100)


@pytest.mark.slow
def test_a_robot_that_settles_in_its_reset_follows_the_terrain_once():
    envs = (
        mjxshift.load(Settling, specs, xml=walker(HILLS), engine="mujoco")
        for specs in ([], [edit("terrain_height", factor=3)])
    )
    low, high = (jax.jit(env.reset)(jax.random.key(0)).obs[:15] for env in envs)
    # The highest node within its reach lies at 0.9 of the field's height, which rises by 0.1.
    np.testing.assert_allclose(high - low, 0.09 * np.eye(15)[2], atol=1e-5)


def test_half_a_tilt_is_a_turn_by_half_the_angle():
    model = compiled(walker())
    specs = [mode("slope", degrees=40, direction=[0, 1, 0])]
    specs.append(mode("sensor_tilt", degrees=40, axis=[0, 1, 0]))
    stack = build_stack(specs, Context(model)).at_severity(0.5)
    halved = [spec | {"params": spec["params"] | {"degrees": 20}} for spec in specs]
    start = Frame(put_model(model), make_data(model))

    def begun(one):
        frame = one.reset(start, np.zeros(2, np.uint32), no_refresh)[1]
        return frame.model.geom_pos, frame.model.geom_quat, frame.model.site_quat, frame.data.qpos

    found, expected = jax.jit(lambda: (begun(stack), begun(build_stack(halved, Context(model)))))()
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)


def test_stock_mjx_is_refused_another_terrain_height():
    with pytest.raises(ShiftError, match="height field's size"):
        shifts.build([edit("terrain_height")], compiled(walker(HILLS)))


def test_a_value_with_a_unit_is_set_by_hand():
    env = HostedWalker(compiled(walker()))
    adapter = get_adapter(gymnasium.Wrapper(env))
    for param, value in (("servo_kp", 6), ("torque_limit", 2), ("joint_zero", 0.1)):
        adapter.set_param(param, value)
    model = env.model
    assert (model.actuator_gainprm[0, 0], model.actuator_biasprm[0, 1]) == (6, -6)
    assert (*model.jnt_actfrcrange[1], model.qpos0[7]) == (-2, 2, 0.1)


@pytest.mark.parametrize(
    ("target", "name", "params", "key", "values", "ends"),
    [
        ("dynamics", "scale", {"operation": "add"}, "factor", (2, 4), [[0, 4]]),
        ("dynamics", "scale", {"operation": "add"}, "factor", (-1, 3), [[0, -1], [0, 3]]),
        ("dynamics", "scale", {"operation": "set", "nominal": 5}, "factor", (2, 4), [[5, 2]]),
        ("dynamics", "kick", {}, "speed", (1, 2), [[0, 2]]),
        ("actuator", "weak", {}, "factor", (0.2, 0.5), [[1, 0.2]]),
        ("actuator", "delay", {}, "seconds", (0.01, 0.04), [[0, 0.04]]),
        ("actuator", "backlash", {}, "width", (0.1, 0.2), [[0, 0.2]]),
        ("actuator", "torque_speed", {}, "no_load_speed", (5, 20), [[20, 5]]),
    ],
)
def test_a_search_begins_where_a_shift_does_least(target, name, params, key, values, ends):
    params = params | ({"param": "gravity"} if name == "scale" else {})
    specs = [{"target": target, "mode": name, "params": params | {key: v}} for v in values]
    grid = [{"name": str(i), "axis": "a", "shifts": [spec]} for i, spec in enumerate(specs)]
    lines, _, _ = search_spaces(read_templates({"grid": grid}, ())[1], 0)
    np.testing.assert_allclose([line.swept[0].sweep.ends for line in lines], ends)

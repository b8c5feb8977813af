"""The robots' parameters on Playground's models, against those models edited by hand."""

import copy

import jax
import mujoco
import numpy as np
import pytest

from benchmarks.scenes.rollout import visited_states
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from shifts import Context, Frame, build_stack
from shifts.bounds import bounded_writes
from shifts.model.fields import set_fields
from tests.physics.fused import oracle
from tests.physics.fused.test_fused_robots import opened
from tests.shifts.kinds.test_in_tasks import edit

FACTORS = {
    "contact_friction": 0.7,
    "timestep": 0.8,
    "servo_kp": 1.3,
    "servo_kd": 0.6,
    "torque_limit": 0.3,
    "contact_softness": 1.5,
}


def by_hand(nominal, joints):
    m = copy.copy(nominal)
    m.geom_friction[:, 0] *= 0.7
    m.pair_friction[:, :2] *= 0.7
    m.opt.timestep *= 0.8
    m.actuator_gainprm[:, 0] *= 1.3
    m.actuator_biasprm[:, 1] *= 1.3
    if m.actuator_biasprm[:, 2].any():
        m.actuator_biasprm[:, 2] *= 0.6
    else:
        m.dof_damping[m.jnt_dofadr[joints]] *= 0.6
    m.actuator_forcerange *= 0.3
    m.jnt_actfrcrange *= 0.3
    m.geom_solref[:, 0] *= 1.5
    m.pair_solref[:, 0] *= 1.5
    m.body_inertia *= 2
    m.hfield_size[:, 2] *= 1.2
    m.qpos0[m.jnt_qposadr[joints]] += 0.01
    m.jnt_range[joints] += 0.01
    mujoco.mj_setConst(m, mujoco.MjData(m))
    return m


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Go1JoystickRoughTerrain", "SpotFlatTerrainJoystick"])
def test_the_fused_engine_steps_them_in_float32_as_mujoco_does(name):
    rollout = opened(name)
    model, warned = rollout.model, []
    specs = [edit(param, factor=factor) for param, factor in FACTORS.items()]
    specs += [
        edit("body_inertia_xyz", index="all", factor=2),
        edit("joint_zero", "set", value=0.01),
    ]
    specs += [edit("terrain_height", factor=1.2)] * model.nhfield
    stack, pytrees = build_stack(specs, Context(model), warned.append), put(model)
    assert warned == []
    engine = FusedEngine(pytrees, bounded_writes(stack, Frame(pytrees.model, pytrees.data)))
    assert engine.kernels.bits == 32
    states = {f: v for f, v in visited_states(rollout, 64).items() if f in oracle.STATE and v.size}

    def step(state):
        edited = stack.edited(engine.model, np.zeros(2, np.uint32), engine.refresh)
        return engine.step(edited, set_fields(engine.data, state), 1)[0].qvel

    found = jax.jit(jax.vmap(step))(states)
    meant, nominal = (
        oracle.in_mujoco([one] * 64, states, ["qvel"], 1)["qvel"]
        for one in (by_hand(model, model.actuator_trnid[:, 0]), model)
    )
    error, effect = (np.abs(other - meant).max(1) for other in (found, nominal))
    assert np.quantile(error / effect, 0.9) < 0.01

"""`shifts.build` with nothing but MJX around it."""

import copy
import subprocess
import sys

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

import shifts

XML = """
<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom type="plane" size="5 5 0.1"/>
    <body name="cart" pos="0 0 0.098">
      <joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>
      <geom name="wheel" size="0.1"/>
      <body name="pole" pos="0.05 0 0.2">
        <joint name="hinge" axis="0 1 0" damping="0.1"/>
        <geom type="capsule" fromto="0 0 0 0.1 0 0.3" size="0.03" contype="0" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="hinge" gear="2"/></actuator>
</mujoco>
"""
MJ_MODEL = mujoco.MjModel.from_xml_string(XML)
QUICK = {"xla_backend_optimization_level": 0}
VELOCITY, CONTROL, STEPS = np.array([1.0, 0.0, 0.5]), np.array([0.7]), 10


def edit(mode, **params):
    return {"target": "dynamics", "mode": mode, "params": params}


@pytest.mark.slow
def test_vmapped_shifts_step_under_stock_mjx_as_in_mujoco():
    apply = shifts.build(
        [
            edit("uniform", param="gravity", low=0.5, high=1.5),
            edit("loguniform", param="body_mass", index="all", low=0.3, high=3, independent=True),
            edit("uniform", param="geom_friction", index="all", low=0.2, high=0.8),
            edit("gauss", param="actuator_gear", index=0),
            edit("translate", param="body_pos_xyz", index="pole", offset=[0.02, 0, 0.05]),
            edit("set", param="dof_frictionloss", index="hinge", value=0.4),
        ],
        MJ_MODEL,
    )
    model = mjx.put_model(MJ_MODEL)
    data = mjx.make_data(MJ_MODEL).replace(qvel=VELOCITY, ctrl=CONTROL)

    def episode(key):
        shifted, start = apply(model, data, key)
        end = jax.lax.fori_loop(0, STEPS, lambda _, data: mjx.step(shifted, data), start)
        drawn = shifted.opt.gravity, shifted.body_mass, shifted.geom_friction, shifted.actuator_gear
        return drawn, end.qpos, end.qvel

    keys = jax.random.split(jax.random.key(0), 64)
    drawn, qpos, qvel = jax.device_get(jax.jit(jax.vmap(episode), compiler_options=QUICK)(keys))

    assert len(set(drawn[0][:, 2])) == len(keys)
    for lane, values in enumerate(zip(*drawn, strict=True)):
        c_model = copy.copy(MJ_MODEL)
        c_model.opt.gravity, c_model.body_mass, c_model.geom_friction = values[:3]
        c_model.actuator_gear = values[3]
        c_model.body_pos[2] += [0.02, 0, 0.05]
        c_model.dof_frictionloss[2] = 0.4
        mujoco.mj_setConst(c_model, mujoco.MjData(c_model))
        c_data = mujoco.MjData(c_model)
        c_data.qvel, c_data.ctrl = VELOCITY, CONTROL
        mujoco.mj_step(c_model, c_data, STEPS)
        np.testing.assert_allclose(qpos[lane], c_data.qpos, atol=1e-6)
        np.testing.assert_allclose(qvel[lane], c_data.qvel, atol=1e-4)


def test_a_schedule_is_read_at_the_given_step():
    ramp = {"type": "linear", "start": 1, "end": 2, "t1": 100}
    apply = shifts.build([{**edit("scale", param="gravity"), "schedule": ramp}], MJ_MODEL)
    model, _ = apply(mjx.put_model(MJ_MODEL), mjx.make_data(MJ_MODEL), jax.random.key(0), 50)
    assert model.opt.gravity[2] == pytest.approx(-9.81 * 1.5)


def test_the_package_imports_alone_and_in_silence():
    code = "import shifts, sys; assert 'mjxshift' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert result.stdout == b""

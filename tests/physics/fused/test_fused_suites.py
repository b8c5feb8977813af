"""The suites' models in float32, through the engine interface, against C MuJoCo."""

import copy
import importlib.util
import warnings
from pathlib import Path

import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import create_engine
from mjxshift.tasks.mjcf import load_mjcf
from shifts.model.fields import Writes
from tests.physics.fused import oracle

GYMNASIUM = {
    "ant": (5, ["cfrc_ext", "xpos"]),
    "humanoid": (5, ["cfrc_ext", "cinert", "cvel", "qfrc_actuator"]),
    "swimmer": (4, []),
    "reacher": (2, ["xpos"]),
    "inverted_pendulum": (2, []),
    "inverted_double_pendulum": (5, ["site_xpos", "qfrc_constraint"]),
}
DM_CONTROL = {"cartpole": 1, "cheetah": 1, "hopper": 4, "walker": 10, "reacher": 1}
DM_CONTROL |= {"ball_in_cup": 10, "fish": 10}

BIPED = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <asset><mesh name="shell" vertex="0 0 0  .2 0 0  0 .2 0  0 0 .2"/></asset>
  <default><joint range="-.8 .8" armature=".02"/><position kp="60" kv="2"/></default>
  <worldbody>
    <geom type="plane" size="5 5 1"/>
    <body pos="0 0 .55">
      <freejoint/>
      <geom type="box" size=".1 .12 .08"/>
      <geom type="mesh" mesh="shell" contype="0" conaffinity="0"/>
      <replicate count="2" offset="0 .12 0">
        <body pos="0 -.06 -.1">
          <joint name="roll" axis="1 0 0"/><joint name="pitch" axis="0 1 0"/>
          <geom type="capsule" fromto="0 0 0 0 0 -.33" size=".03"/>
          <body pos="0 0 -.4">
            <joint name="ankle" axis="0 1 0"/><geom type="box" size=".1 .05 .02"/>
          </body>
        </body>
      </replicate>
    </body>
  </worldbody>
  <actuator><position joint="roll"/><position joint="pitch"/><position joint="ankle"/></actuator>
</mujoco>"""


def assert_steps_as_mujoco(engine, models, states, steps):
    found = oracle.in_engine(engine, models, states, steps)
    expected = oracle.in_mujoco(models, states, ["qpos", *engine.outputs], steps)
    oracle.assert_parity(found["qpos"], expected["qpos"])
    for name in engine.outputs:
        assert np.quantile(oracle.errors(found[name], expected[name], True), 0.95) < 1e-3, name


def assert_covered(model, steps, outputs):
    models = [model] * 300
    states = oracle.visited_states(models, steps, episode=100)
    assert_steps_as_mujoco(FusedEngine(put(model), Writes(), outputs), models, states, steps)


@pytest.mark.slow_except("ant", "swimmer", "reacher", "inverted")
@pytest.mark.parametrize("name", GYMNASIUM)
def test_gymnasium_models_match_mujoco(name):
    assert_covered(oracle.converging(oracle.gymnasium_model(name)), *GYMNASIUM[name])


@pytest.mark.parametrize("domain", DM_CONTROL)
def test_dm_control_models_match_mujoco(domain):
    package = importlib.util.find_spec("dm_control") or pytest.skip("needs the extra dmc")
    model = load_mjcf(Path(package.origin).parent / "suite" / f"{domain}.xml")
    assert_covered(model, DM_CONTROL[domain], ["sensordata"])


def test_friction_loss_raised_from_zero_slows_the_ball_of_a_maze():
    pytest.importorskip("gymnasium_robotics")
    nominal = mjxshift.load("PointMaze_UMaze-v3", engine="fused").task_info.pytrees.mj_model
    assert not nominal.dof_frictionloss.any()
    rough = copy.copy(nominal)
    rough.dof_frictionloss = 20.0
    mujoco.mj_setConst(rough, mujoco.MjData(rough))
    models = [nominal, rough] * 100
    states = oracle.visited_states(models, 20, episode=200)
    engine = FusedEngine(put(nominal), Writes({"dof_frictionloss": np.ones(2, bool)}))
    assert_steps_as_mujoco(engine, models, states, 5)
    slowed, free = (
        oracle.in_engine(engine, [m] * 200, states, 5)["qvel"] for m in (rough, nominal)
    )
    assert np.abs(slowed).mean() < 0.9 * np.abs(free).mean()


def test_auto_runs_a_robot_with_a_free_base_box_feet_and_visual_meshes():
    model = mujoco.MjModel.from_xml_string(BIPED)
    with warnings.catch_warnings(action="error"):
        engine = create_engine("auto", put(model), Writes(), ["cfrc_ext"])
    assert engine.name == "fused"
    models = [model] * 600
    states = oracle.visited_states(models, 5, episode=60)
    data, between_boxes = mujoco.MjData(model), 0
    for data.qpos in states["qpos"]:
        mujoco.mj_forward(model, data)
        boxes = model.geom_type[data.contact.geom] == mujoco.mjtGeom.mjGEOM_BOX
        between_boxes += boxes.all(1).any()
    assert between_boxes > 20
    assert_steps_as_mujoco(engine, models, states, 5)

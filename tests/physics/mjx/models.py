"""Small models with many features, and the same steps in C MuJoCo."""

import copy

import mujoco
import numpy as np

from shifts.model.fields import Writes, get_field, get_fields, set_fields, whole_fields

YARD = """
<mujoco>
  <option timestep="0.004" integrator="{integrator}" cone="{cone}" impratio="2" tolerance="1e-14"/>
  <worldbody>
    <body name="table" pos="0 0 0.1">
      <body name="top" pos="0 0 -0.1"><geom type="plane" size="2 2 0.1"/></body>
    </body>
    <body name="ball" pos="0 0 0.098">
      <freejoint/><geom size="0.1" condim="4" friction="0.7 0.02"/><site name="centre"/>
    </body>
    <body name="arm" pos="1 0 0.15">
      <joint name="lift" type="slide" axis="0 0 1" damping="2" frictionloss="0.5"/>
      <joint name="swing" axis="0 1 0" range="-4 4" armature="0.01"/>
      <geom type="capsule" fromto="0 0 0 0.2 0 -0.105" size="0.05" contype="0"/>
    </body>
    <body name="sled" pos="-1 0 0.5">
      <joint name="glide" type="slide" axis="1 0 0" armature="0.3"/>
      <geom size="0.05" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <equality><joint joint1="glide" joint2="lift"/></equality>
  <actuator><general joint="swing" dyntype="filter" dynprm="0.05" gainprm="3"/></actuator>
  <sensor><accelerometer site="centre"/><framelinvel objtype="site" objname="centre"/></sensor>
</mujoco>
"""
STATE = ("qpos", "qvel", "act", "ctrl", "time")


def yard(integrator="Euler", cone="pyramidal"):
    return mujoco.MjModel.from_xml_string(YARD.format(integrator=integrator, cone=cone))


def lively_states(model, count):
    """Returns `MjData` in which things slide, stick, fly and press on their limits."""
    random, states = np.random.default_rng(0), []
    for _ in range(count):
        data = mujoco.MjData(model)
        data.qvel = random.normal(size=model.nv) * random.choice([0.03, 1])
        data.ctrl = random.normal(size=model.nu) * 3
        mujoco.mj_step(model, data, random.integers(1, 40))
        states.append(data)
    return states


def edited_models(model, count):
    """Returns variants of the yard, and what varies between them."""
    random, models = np.random.default_rng(1), [copy.copy(model) for _ in range(count)]
    for edited in models:
        edited.body_mass[3:] *= random.uniform(0.5, 2, 3)
        edited.body("table").pos[2] += random.uniform(0, 0.005)
        edited.opt.gravity[2] *= random.uniform(0.5, 1.5)
        edited.dof_frictionloss[7] = random.uniform(0, 0.3)
        mujoco.mj_setConst(edited, mujoco.MjData(edited))
    fields = ("body_mass", "body_pos", "opt.gravity", "dof_frictionloss")
    return models, Writes(whole_fields(model, fields))


def stacked(sources, names):
    return {name: np.stack([get_field(source, name) for source in sources]) for name in names}


def stepper(engine, names):
    """Returns a function of one episode that refreshes the constants and steps."""

    def run(parameters, state, steps):
        model = engine.refresh(set_fields(engine.model, parameters))
        data, unconverged = engine.step(model, set_fields(engine.data, state), steps)
        return get_fields(data, names), unconverged

    return run


def stepped_in_mujoco(models, states, steps, names):
    ends = [copy.copy(state) for state in states]
    for model, data, count in zip(models, ends, steps, strict=True):
        mujoco.mj_step(model, data, count)
        mujoco.mj_subtreeVel(model, data)
        mujoco.mj_rnePostConstraint(model, data)
    return stacked(ends, names)


def assert_same(found, expected):
    """Each episode's error, as a share of 1 + its largest value; forces round worse than states."""
    for name, reference in expected.items():
        reference = reference.reshape(len(reference), -1)
        errors = abs(np.reshape(found[name], reference.shape) - reference).max(1)
        worst = np.max(errors / (1 + abs(reference).max(1)))
        assert worst < (2e-6 if name in STATE else 1e-4), name

"""Episodes that each have their own heights, against C MuJoCo with a model for each."""

import copy

import jax
import mujoco
import numpy as np
import pytest

from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import create_engine
from shifts.model.fields import Writes, set_fields
from tests import quick
from tests.physics.fused import oracle

# The sphere collides in the lanes and the capsule in MuJoCo. The last ray starts beside the field.
MODEL = """<mujoco>
  <asset>
    <hfield name="unused" nrow="3" ncol="4" size="1 1 1 1"/>
    <hfield name="ground" nrow="17" ncol="23" size="2 1.5 .2 .1"/>
  </asset>
  <worldbody>
    <geom type="hfield" hfield="ground" euler="3 -2 20"/>
    <body><site name="beside" pos="-3 0 .5" zaxis="1 0 -.15"/></body>
    <body pos="0 0 .3">
      <freejoint/><geom size=".1"/><geom type="capsule" size=".06 .1" pos=".2 0 0"/>
      <site name="down" pos="0 0 .3" zaxis="0 0 -1"/>
      <site name="ahead" pos="0 0 .2" zaxis="1 .3 -.2"/>
      <site name="back" pos="0 0 .2" zaxis="-1 .6 -.1"/>
    </body>
  </worldbody>
  <sensor>
    <accelerometer site="down"/><rangefinder site="down"/><rangefinder site="ahead"/>
    <rangefinder site="back"/><rangefinder site="beside"/>
  </sensor>
</mujoco>"""
EPISODES = 50


@pytest.mark.slow_except("mujoco")
@pytest.mark.parametrize("name", ["mujoco", "fused"])
def test_contacts_and_rays_meet_the_episodes_own_ground(name):
    random, nominal = np.random.default_rng(0), mujoco.MjModel.from_xml_string(MODEL)
    models = [oracle.converging(copy.copy(nominal)) for _ in range(EPISODES + 1)]
    for model in models:
        model.hfield_data[:] = random.random(model.nhfielddata)
    nominal = models.pop()
    places = random.uniform([-1, -1, 0.15], [1, 1, 0.3], (EPISODES, 3))
    turns = random.normal([1, 0, 0, 0], [0, 0.1, 0.1, 1], (EPISODES, 4))
    states = {"qpos": np.c_[places, turns / np.linalg.norm(turns, axis=1, keepdims=True)]}
    expected = oracle.in_mujoco(models, states, ["sensordata"])["sensordata"]
    shared = oracle.in_mujoco([nominal] * EPISODES, states, ["sensordata"])["sensordata"]
    assert ((np.abs(expected - shared) > 1e-3).mean(0) > 0.3).all()

    with jax.enable_x64():
        varying = Writes({"hfield_data": np.ones(nominal.nhfielddata, bool)})
        engine = create_engine(name, put(nominal), varying, ["sensordata"])

        def read(heights, state):
            model, data = engine.model.replace(hfield_data=heights), set_fields(engine.data, state)
            felt = engine.forward(model, data)
            marked = data.replace(sensordata=np.full(nominal.nsensordata, 7.0))
            return felt.sensordata, engine.kinematics(model, marked).sensordata

        heights = np.stack([model.hfield_data for model in models]).astype(float)
        found, before_forces = quick.jit(jax.vmap(read))(heights, states)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(before_forces[:, 3:], expected[:, 3:], atol=1e-6)
    np.testing.assert_array_equal(before_forces[:, :3], 7)

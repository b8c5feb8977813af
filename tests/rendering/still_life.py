"""A task with every primitive shape and every kind of joint, with and without materials."""

import dataclasses

import jax
import mujoco

import mjxshift

XML = """
<mujoco>
  <visual><headlight ambient=".2 .2 .2" diffuse=".3 .3 .3" specular="0 0 0"/></visual>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="256" height="256"
             rgb1=".3 .4 .5" rgb2=".5 .5 .4"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="1.5 1"/>
    <material name="red" rgba=".9 .2 .1 1" specular=".2"/>
  </asset>
  <worldbody>
    <light name="sun" directional="true" dir="-.3 .5 -1" diffuse=".5 .5 .5" specular=".1 .1 .1"/>
    <light name="spot" pos="1 -2 3" dir="-1 2 -3" diffuse=".3 .3 .2" specular="0 0 0" cutoff="70"/>
    <camera name="front" pos="0 -2.4 1.8" xyaxes="1 0 0 0 .55 .85"/>
    <geom name="floor" type="plane" size="2.3 1.7 .05" material="tiles"/>
    <geom name="drum" type="cylinder" size=".2 .25" pos="-.8 .3 .3" euler="20 10 0"
          rgba=".9 .8 .1 1"/>
    <site name="mark" size=".08" pos="-.6 -.6 .1" rgba="1 1 1 1"/>
    <body name="crate" pos=".7 0 .4">
      <freejoint/>
      <geom name="crate" type="box" size=".25 .2 .15" material="red"/>
    </body>
    <body name="arm" pos="0 .2 .9">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <joint name="elbow" type="hinge" axis="0 1 0" pos="0 0 .1"/>
      <geom name="arm" type="capsule" size=".1" fromto="0 0 0 0 0 -.4" rgba=".1 .7 .2 1"/>
      <body name="hand" pos="0 -.3 -.5">
        <joint type="ball"/>
        <geom name="egg" type="ellipsoid" size=".25 .15 .1" rgba=".1 .3 .9 1"/>
        <geom name="ball" type="sphere" size=".13" pos="0 -.3 0" rgba=".8 .1 .8 1"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="elbow" gear="50" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StillLife(mjxshift.Task):
    frame_skip: int = 20
    max_episode_steps: int = 6

    def make_model(self):
        return mujoco.MjModel.from_xml_string(XML)

    def initial_state(self, scene, key):
        noise = jax.random.uniform(key, scene.data.qpos.shape, minval=-0.2, maxval=0.2)
        return scene.data.qpos + noise, scene.data.qvel

    def judge(self, before, action, after, dt):
        return mjxshift.Outcome(after.data.qpos[2])

"""A puck that slides towards a goal, and a neutral and a strong setting of every mode."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import mjxshift
from shifts import ShiftSpec

XML = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom name="floor" type="plane" size="9 9 1" friction="0.4" rgba="0.1 0.2 0.3 1"/>
    <light name="sun" pos="0 0 3" ambient="0.1 0.1 0.1"/><camera name="eye" pos="0 1 1"/>
    <body name="torso" pos="0 0 0.1">
      <joint type="slide" axis="1 0 0" name="x"/><joint type="slide" axis="0 1 0" name="y"/>
      <joint type="slide" axis="0 0 1" name="z"/>
      <joint axis="0 0 1" name="spin" damping="0.1" armature="0.1"/>
      <geom name="puck" size="0.1" friction="0.3" rgba="0.8 0.6 0.4 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="60" ctrlrange="-1 1"/><motor joint="y" gear="60" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""
KEY = jax.random.key(0)
ACTIONS = np.random.default_rng(0).uniform(0.2, 0.7, (12, 2))
VISIBLE = ("geom_rgba", "light_pos", "light_diffuse", "light_ambient", "cam_pos", "cam_fovy")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Puck(mjxshift.Task):
    def make_model(self):
        return mujoco.MjModel.from_xml_string(XML)

    def judge(self, before, action, after, dt):
        return mjxshift.Outcome(after.data.qvel[0], info={"cost": after.data.qvel[1]})

    def goal(self, scene):
        return jnp.array([1.0, 2.0])


def actor(obs):
    return jnp.tanh(obs[:2] + obs[4:6])


def run(env, actions, start=None, shifts=None):
    def step(state, action):
        state = env.step(state, action)
        return state, state

    return jax.lax.scan(step, env.reset(KEY, start, shifts), actions)[1]


def edits(*places):
    """For each edit mode: the params that both settings share, the neutral and the strong ones."""
    a, b, c, d, e, f = ({"param": param, "index": index} for param, index, _ in places)
    unit, high = {"low": 1, "high": 1}, {"low": 2, "high": 3}
    return {
        "scale": (a, {"factor": 1}, {"factor": 2}),
        "gauss": (b, {"sigma": 0}, {"sigma": 0.2}),
        "uniform": (c, unit, high),
        "loguniform": (d, unit, high),
        "set": (e, {"value": places[4][2]}, {"value": 2}),
        "translate": (f, {"offset": 0}, {"offset": 2}),
    }


def amount(name, strong, **shared):
    return shared, {name: 0}, {name: strong}


ADDITIVE = {"gauss": amount("sigma", 1), "uniform": amount("range", 1), "shift": amount("shift", 1)}
FAULTS = {
    "correlated": amount("sigma", 1),
    "dropout": amount("prob", 0.5),
    "quantize": amount("step", 0.3),
}
DELAY = {}, {"steps": 1}, {"steps": 3}
SETTINGS = {
    "dynamics": edits(
        ("gravity", None, None),
        ("body_mass", "torso", None),
        ("actuator_gear", 0, None),
        ("actuator_gear", 1, None),
        ("dof_damping", "x", 0),
        ("dof_armature", "y", None),
    )
    | {
        "push": amount("force", 50, interval=4),
        "torque": amount("torque", 5, interval=4, axis="random_z"),
        "kick": amount("speed", 1, interval=4, body="torso"),
    },
    "appearance": edits(
        ("light_pos", 0, None),
        ("light_diffuse", 0, None),
        ("light_ambient", 0, None),
        ("cam_pos", 0, None),
        ("cam_fovy", 0, 45),
        ("cam_pos", 0, None),
    )
    | {
        "hue": amount("degrees", 90, geom="puck"),
        "tint": ({"geom": "floor"}, {"strength": 0}, {"strength": 1}),
        "swap": ({"geom_a": 0, "geom_b": 1}, {"strength": 0}, {"strength": 1}),
    },
    "transition": {"gauss": amount("sigma", 0.01)},
    "observation": ADDITIVE
    | FAULTS
    | {
        "relative": amount("frac", 1),
        "bias": ({}, {"low": 0, "high": 0}, {"sigma": 1}),
        "drift": amount("sigma", 1, slice="1:4"),
        "adversarial": amount("eps", 0.1),
    },
    "action": ADDITIVE
    | FAULTS
    | {name: amount("eps", 0.5) for name in ("adversarial", "oppose", "oppose_goal")}
    | {"rotate": amount("degrees", 60), "stuck": amount("prob", 1)},
    "actuator": {
        "delay": amount("seconds", 0.01),
        "lag": amount("seconds", 0.02),
        "bias": ({}, {"low": 0, "high": 0}, {"sigma": 0.5}),
        "torque_speed": ({}, {"no_load_speed": 1e9}, {"no_load_speed": 0.5}),
        "weak": ({}, {"factor": 1}, {"factor": 0.5}),
        "dead": amount("count", 1),
    },
    "reward": ADDITIVE | {"delay": DELAY},
    "cost": ADDITIVE,
    "latency": {
        "fixed": amount("steps", 2),
        "buffer": ({}, {"high": 0}, {"low": 1, "high": 5}),
        "interp": ({}, {"high": 0}, {"low": 0.005, "high": 0.02}),
        "observation": amount("steps", 2, index=[4, 0]),
        "substep": ({}, {"lambda_low": 1e9, "lambda_high": 1e9}, {}),
        "delay": DELAY,
    },
}
NAMES = [(target, mode) for target, modes in SETTINGS.items() for mode in modes]


def setting(name, is_strong):
    shared, neutral, strong = SETTINGS[name[0]][name[1]]
    params = shared | (strong if is_strong else neutral)
    schedule = {"start": params.pop("strength")} if "strength" in params else None
    return ShiftSpec(*name, params, schedule)

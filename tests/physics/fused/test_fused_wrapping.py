"""Tendons around spheres and cylinders, on thousands of poses of their ends and of the geom."""

import jax
import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.kernels import NO_ADVANCE
from tests.physics.fused import oracle

SIDES = ("", 'sidesite="rim"', 'sidesite="hub"', 'sidesite="loose"')
OUTPUTS = ("ten_length", "ten_velocity")
POSES = 3000


def pulley(shape):
    """Has a tendon for each of `SIDES`; the loose site is inside the geom in some poses."""
    slides = '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>'
    point = f'<body>{slides}<joint type="slide"/><geom size=".01"/><site name="{{}}"/></body>'
    tendons = "".join(
        f'<spatial><site site="start"/><geom geom="wheel" {side}/><site site="end"/></spatial>'
        for side in SIDES
    )
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <option><flag contact="disable"/></option>
      <worldbody>
        {"".join(map(point.format, ("start", "end", "loose")))}
        <body>
          <joint type="ball"/><geom name="wheel" type="{shape}" size=".1 .1"/>
          <site name="rim" pos=".1 .2 .05"/><site name="hub" pos=".01 0 0"/>
        </body>
      </worldbody>
      <tendon>{tendons}</tendon>
    </mujoco>""")


def compared(model, qpos, bits):
    qvel = np.random.default_rng(1).normal(size=(len(qpos), model.nv))
    states = {"qpos": qpos.astype(np.float32), "qvel": qvel}
    with jax.enable_x64(bits == 64):
        kernel = oracle.kernels(model, OUTPUTS, bits=bits).forward
        found = oracle.in_kernel(kernel, states, NO_ADVANCE)
    return found, oracle.in_mujoco([model] * len(qpos), states, OUTPUTS)


def scattered(model):
    return np.random.default_rng(0).normal(size=(POSES, model.nq)) * np.repeat([0.2, 0.08], [6, 7])


@pytest.mark.parametrize("shape", ["sphere", "cylinder"])
def test_lengths_and_moment_arms_match_mujoco(shape):
    model = pulley(shape)
    qpos = scattered(model)
    found, expected = compared(model, qpos, 64)
    oracle.assert_same(found, expected, 1e-7)
    straight = np.linalg.norm(qpos[:, :3] - qpos[:, 3:6], axis=1, keepdims=True)
    bent = (expected["ten_length"] > straight + 1e-6).mean(0)
    assert bent.min() > 0.05
    assert bent.max() < 0.95


@pytest.mark.parametrize("shape", ["sphere", "cylinder"])
def test_float32_keeps_the_lengths_and_moment_arms(shape):
    model = pulley(shape)
    found, expected = compared(model, scattered(model), 32)
    assert oracle.errors(found["ten_length"], expected["ten_length"]).max() < 1e-6
    assert oracle.errors(found["ten_velocity"], expected["ten_velocity"], True).max() < 1e-4


@pytest.mark.parametrize("shape", ["sphere", "cylinder"])
def test_ends_in_line_with_the_centre_match_mujoco(shape):
    ends = [[*axis * 0.25, *axis * reach] for axis in np.eye(3) for reach in (-0.5, 0.5, 0.0)]
    qpos = np.array([[*pair, 0.1, -0.2, 0.3, 1, 0, 0, 0] for pair in ends])
    oracle.assert_same(*compared(pulley(shape), qpos, 64), 1e-7)

"""MuJoCo's own renderer, and a machine without it."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.manual import ROOT
from tests.rendering import opengl

TWICE = """
import mujoco, mjxshift
from mjxshift.rendering.opengl import opening_opengl

for attempt in range(3):
    try:
        with opening_opengl():
            mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
    except mjxshift.UsageError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere OpenGL is always there")
def test_asking_again_gives_the_message_again_and_does_not_abort_the_process():
    variables = os.environ | {"MUJOCO_GL": "disable"}
    done = subprocess.run(
        [sys.executable, "-c", TWICE], env=variables, cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("set MUJOCO_GL=egl")) == (0, 3)


GROUND = """
import jax, mjxshift
from mjxshift.rendering.frames import Viewer
from tests.shifts.kinds.test_sim_to_real import HILLS, Walker, edit, mode, walker

xml = walker(HILLS).replace("<worldbody>", '<worldbody><camera name="top" pos="-.4 0 2"/>')
slope = mode("slope", degrees=30, direction=[1, 0, 0])
for specs in ([], [edit("terrain_height", factor=5)], [slope]):
    env = mjxshift.load(Walker, specs, xml=xml, engine="mujoco")
    view = {"width": 9, "height": 9, "camera": "top", "backend": "opengl"}
    with Viewer(env, "depth_array", **view) as viewer:
        print(viewer.render(jax.jit(env.reset)(jax.random.key(0)))[4, 4])
"""


@pytest.mark.slow
def test_a_picture_shows_the_height_and_the_slope_of_the_ground():
    opengl.require()
    done = subprocess.run(
        [sys.executable, "-c", GROUND], env=opengl.ENVIRONMENT, cwd=ROOT, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    # The ground is a ramp from 0 at x = -0.9 to 0.05 at x = 1.1. It turns about x = 0.52.
    turn, rise = np.radians(30), np.arctan(0.025)
    sloped = 0.0355 * np.cos(rise) / np.cos(turn + rise) - 0.92 * np.tan(turn + rise)
    heights = 2 - np.array(done.stdout.split(), float)
    np.testing.assert_allclose(heights, [0.0125, 0.0625, sloped], atol=5e-3)

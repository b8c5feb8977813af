"""A machine without OpenGL."""

import os
import subprocess
import sys

import pytest

from tests.manual import ROOT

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

"""MuJoCo's own renderer, in a process of its own: the OpenGL library is chosen at import."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np

ENVIRONMENT = os.environ | {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}


def require():
    import pytest

    if ctypes.util.find_library("OSMesa") is None:
        pytest.skip("needs OSMesa (Debian: libosmesa6)")


def pictures(views, width, height, folder):
    """Returns `rgb`, `depth` and `segmentation` for each (model, qpos, camera) of `views`."""
    require()
    for number, (model, qpos, camera) in enumerate(views):
        mujoco.mj_saveModel(model, str(folder / f"{number}.mjb"))
        np.savez(folder / f"{number}.npz", qpos=qpos, camera=camera)
    arguments = map(str, (__file__, folder, len(views), width, height))
    subprocess.run([sys.executable, *arguments], env=ENVIRONMENT, check=True)
    return [dict(np.load(folder / f"{number}.npz")) for number in range(len(views))]


def _draw(path, width, height):
    model, view = mujoco.MjModel.from_binary_path(f"{path}.mjb"), np.load(f"{path}.npz")
    # The batched renderer has one sample for each pixel, and no shadows, reflections or haze.
    model.vis.quality.offsamples, model.vis.quality.shadowsize = 0, 0
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    data.qpos = view["qpos"]
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, height, width) as renderer:
        renderer.update_scene(data, view["camera"].item())
        for flag in ("SHADOW", "REFLECTION", "HAZE"):
            renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0
        rgb = renderer.render()
        renderer.enable_depth_rendering()
        depth = renderer.render()
        renderer.enable_segmentation_rendering()
        np.savez(f"{path}.npz", rgb=rgb, depth=depth, segmentation=renderer.render())


if __name__ == "__main__":
    count, width, height = map(int, sys.argv[2:])
    for number in range(count):
        _draw(Path(sys.argv[1]) / str(number), width, height)

"""The batched renderer beside MuJoCo's software renderer, and ObjectNav, on one core.

python benchmarks/vision.py               # needs OSMesa (Debian: libosmesa6)
python benchmarks/vision.py --dagger 5e5  # also trains ObjectNav for so many steps
"""

import argparse
import os
import time

import common

common.pin()
os.environ |= {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa", "LP_NUM_THREADS": "0"}

import jax  # noqa: E402
import mujoco  # noqa: E402
import numpy as np  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.tasks.objectnav.task import OBJECT_TYPES  # noqa: E402

SIDE, BATCH = 64, 64
TRAINING_SCENES = 1_000_000


def compiled(function: object, *arguments: object) -> tuple[jax.stages.Compiled, float]:
    start = time.process_time()
    program = jax.jit(function).lower(*arguments).compile()
    return program, time.process_time() - start


def opengl(model: mujoco.MjModel, poses: np.ndarray, plain: bool) -> tuple[float, dict]:
    """With `plain` it does no more than the batched renderer: one sample, no shadow or mirror."""
    model, pictures = model.__copy__(), {"depth": [], "segmentation": []}
    if plain:
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
    model.vis.global_.offwidth = model.vis.global_.offheight = SIDE
    data = mujoco.MjData(model)
    with mujoco.Renderer(model, SIDE, SIDE) as renderer:
        if plain:
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = 0

        def draw(qpos: np.ndarray) -> np.ndarray:
            data.qpos = qpos
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
                stage(model, data)
            renderer.update_scene(data, "track")
            return renderer.render()

        draw(poses[0])
        seconds = common.cpu_seconds(lambda: [draw(qpos) for qpos in poses], 2)
        for channel in pictures if plain else ():
            getattr(renderer, f"enable_{channel}_rendering")()
            pictures[channel] = np.stack([draw(qpos) for qpos in poses])
    return len(poses) / seconds, pictures


def hopper() -> None:
    info = mjxshift.load("Hopper-v5", engine="mujoco").task_info
    model, scene = info.mj_model, info.nominal
    poses = model.qpos0 + np.random.default_rng(0).uniform(-0.2, 0.2, (BATCH, model.nq))
    renderer = mjxshift.Renderer(model, SIDE, SIDE)
    draw = jax.vmap(lambda qpos: renderer(scene.model, scene.data.replace(qpos=qpos)))
    program, compiling = compiled(draw, poses)
    ours = BATCH / common.cpu_seconds(lambda: jax.block_until_ready(program(poses)), 10)
    stock, _ = opengl(model, poses[:8], False)
    plain, theirs = opengl(model, poses, True)
    common.show(
        f"Hopper, {SIDE} x {SIDE} frames a second (target: 5 times MuJoCo's)",
        ["Renderer", "Frames", "mjxshift is faster by", "Compile s"],
        [
            ["mjxshift: RGB, depth and segmentation", f"{ours:,.0f}", "", f"{compiling:.1f}"],
            ["MuJoCo on OSMesa: RGB", f"{stock:,.0f}", f"{ours / stock:.1f}", ""],
            [
                "The same, no shadows, reflections or MSAA",
                f"{plain:,.0f}",
                f"{ours / plain:.1f}",
                "",
            ],
        ],
    )
    picture, seen = jax.device_get(program(poses)), theirs["segmentation"][..., 0] >= 0
    same = (picture.segmentation == theirs["segmentation"]).all(-1).mean()
    error = np.median(abs(picture.depth / theirs["depth"] - 1)[seen])
    print(
        f"Segmentation agrees in {same:.2%} of pixels; depth differs by {error:.4%} at the median."
    )


def objectnav(steps: int = 100) -> None:
    env = mjxshift.load("ObjectNav-v0")
    keys = jax.random.split(jax.random.key(0), BATCH)
    reset, reset_compiling = compiled(jax.vmap(env.reset), keys)
    states = reset(keys)
    actions = np.random.default_rng(0).integers(5, size=(steps, BATCH), dtype=np.int32)
    step, step_compiling = compiled(jax.vmap(env.step), states, actions[0])

    def walk() -> None:
        state = states
        for action in actions:
            state = step(state, action)
        jax.block_until_ready(state)

    stepping = common.cpu_seconds(walk, 2) / steps / BATCH
    resetting = common.cpu_seconds(lambda: jax.block_until_ready(reset(keys)), 3) / BATCH
    common.show(
        "ObjectNav, 32 x 32 RGB-D (target: 2,000 steps a second)",
        ["Work", "A second", "Compile s"],
        [
            ["Steps", f"{1 / stepping:,.0f}", f"{step_compiling:.1f}"],
            ["Resets, each with a new scene", f"{1 / resetting:,.0f}", f"{reset_compiling:.1f}"],
            ["Steps, with a reset every 15", f"{1 / (stepping + resetting / 15):,.0f}", ""],
        ],
    )


def dagger(steps: int) -> None:
    start, scenes = time.process_time(), {"scenes": (0, TRAINING_SCENES)}
    policy = mjxshift.train("ObjectNav-v0", "dagger", steps=steps, task_kwargs=scenes).policy
    minutes = (time.process_time() - start) / 60
    starts = {"scene": range(TRAINING_SCENES, TRAINING_SCENES + 200), "goal": OBJECT_TYPES}
    unseen = mjxshift.TaskSampler("ObjectNav-v0", starts, [{"name": "nominal"}])
    columns = mjxshift.evaluate(unseen, policy)["nominal"].columns
    success, spl = columns["success"].mean(), columns["metric/spl"].mean()
    common.show(
        "DAgger, in 200 unseen scenes (target: 60% after 40 CPU minutes)",
        ["Steps", "CPU minutes, with compiling", "Success", "SPL"],
        [[f"{steps:,}", f"{minutes:.1f}", f"{success:.1%}", f"{spl:.2f}"]],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dagger", type=float, metavar="STEPS")
    options = parser.parse_args()
    hopper()
    objectnav()
    if options.dagger:
        dagger(int(options.dagger))

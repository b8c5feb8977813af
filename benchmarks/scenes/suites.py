"""Rollouts of the suites' own environments."""

import contextlib
import io
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import mujoco
import numpy as np

from mjxshift.tasks.metaworld import hosted
from mjxshift.tasks.workarounds import repair_robotics

from .rollout import Rollout

EPISODE_LENGTH = 256
# Without it, a script would repeat one episode wherever the layout is held.
SCRIPT_NOISE = 0.1

METAWORLD = """
    assembly basketball bin-picking box-close button-press button-press-topdown
    button-press-topdown-wall button-press-wall coffee-button coffee-pull coffee-push dial-turn
    disassemble door-close door-lock door-open door-unlock drawer-close drawer-open faucet-close
    faucet-open hammer hand-insert handle-press handle-press-side handle-pull handle-pull-side
    lever-pull peg-insert-side peg-unplug-side pick-out-of-hole pick-place pick-place-wall
    plate-slide plate-slide-back plate-slide-back-side plate-slide-side push push-back push-wall
    reach reach-wall shelf-place soccer stick-pull stick-push sweep sweep-into window-close
    window-open""".split()  # noqa: SIM905


def from_gymnasium(name: str) -> Rollout:
    """Random actions, in episodes of the task's length or `EPISODE_LENGTH` if that is less."""
    length = min(EPISODE_LENGTH, gymnasium.spec(name).max_episode_steps)
    env = gymnasium.make(name, max_episode_steps=length)
    simulation: Any = getattr(env.unwrapped, "point_env", env.unwrapped)
    env.action_space.seed(0)

    def step() -> bool:
        return any(env.step(env.action_space.sample())[2:4])

    substeps = getattr(simulation, "frame_skip", None) or simulation.n_substeps
    return Rollout(
        simulation.model, simulation.data, substeps, _resets(env, simulation.model), step
    )


def from_robotics(name: str) -> Rollout:
    # The package prints a notice when it is imported.
    with contextlib.redirect_stderr(io.StringIO()):
        repair_robotics()
    return from_gymnasium(name)


def from_dm_control(name: str) -> Rollout:
    """Random actions."""
    from dm_control import suite

    env = suite.load(*name.split("-"), task_kwargs={"random": 0})
    physics, random, steps = env.physics, np.random.default_rng(0), itertools.count(1)

    def step() -> bool:
        env.step(random.uniform(-1, 1, physics.model.nu))
        return next(steps) % EPISODE_LENGTH == 0

    substeps = round(env.control_timestep() / physics.timestep())
    return Rollout(physics.model.ptr, physics.data.ptr, substeps, env.reset, step)


def from_metaworld(name: str) -> Rollout:
    """The task's scripted policy, in episodes that end when it has succeeded."""
    from metaworld.policies import ENV_POLICY_MAP

    env = hosted.make(name, max_episode_steps=EPISODE_LENGTH)
    simulation: Any = env.unwrapped
    script, random = ENV_POLICY_MAP[f"{name}-v3"](), np.random.default_rng(0)
    first_obs, obs = _resets(env, simulation.model), np.empty(0)

    def reset() -> None:
        nonlocal obs
        obs = first_obs()

    def step() -> bool:
        nonlocal obs
        # The scripts warn whenever they ask for more than the actions' range.
        with warnings.catch_warnings(action="ignore"):
            action = script.get_action(obs.copy()) + SCRIPT_NOISE * random.normal(size=4)
        obs, _, _, truncated, info = env.step(action.clip(-1, 1).astype(np.float32))
        return truncated or bool(info["success"])

    return Rollout(simulation.model, simulation.data, simulation.frame_skip, reset, step)


def _resets(env: gymnasium.Env, model: mujoco.MjModel) -> Callable[[], Any]:
    """Returns a function that starts an episode and returns its first observation.

    All states must belong to one model. So where a layout moves a fixture, such as a door's frame,
    every episode has the first layout.
    """
    env.reset(seed=0)
    fixtures, seeds = model.body_pos.copy(), itertools.count()

    def reset() -> Any:
        obs = env.reset(seed=next(seeds))[0]
        return obs if np.array_equal(model.body_pos, fixtures) else env.reset(seed=0)[0]

    return reset

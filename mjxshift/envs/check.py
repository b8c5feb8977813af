"""`check_env_specs`: whether a pure environment keeps its promises."""

import copy
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from shifts.spaces import shapes_in


def check_env_specs(env: Env, steps: int = 3, seed: int = 0) -> None:
    """Checks a pure environment by running `steps` random steps under `jit`, drawn from `seed`.

    It raises `UsageError` unless observations lie in their space, the reward and the flags are
    scalars, `reset` and `step` return the same tree, shapes and dtypes, and equal keys give equal
    starts.
    """
    if not isinstance(env, Env):
        raise UsageError(
            f"check_env_specs takes what mjxshift.load returns, not {env}. For a Gymnasium "
            "environment, use gymnasium.utils.env_checker.check_env."
        )
    reset, step = jax.jit(env.reset), jax.jit(env.step)
    state = first = reset(jax.random.key(seed))
    _check_state(env, state, "reset")
    for leaf, again in zip(
        *map(jax.tree.leaves, (first, reset(jax.random.key(seed)))), strict=True
    ):
        if not np.array_equal(leaf, again, equal_nan=True):
            raise UsageError("Two resets with one key differ; draw only from the key.")
    space = copy.deepcopy(env.action_space)
    space.seed(seed)
    for _ in range(steps):
        state = step(state, space.sample())
        _check_state(env, state, "step")
        _check_same_layout(first, state)
        if state.done:
            state = first


def _check_state(env: Env, state: State, call: str) -> None:
    _check_member(env.observation_space, state.obs, f"The observation after {call}")
    for name, kind in (("reward", "f"), ("terminated", "b"), ("truncated", "b"), ("diverged", "b")):
        value = np.asarray(getattr(state, name))
        if value.shape != () or value.dtype.kind != kind or not np.isfinite(value):
            wanted = "a finite float" if kind == "f" else "a bool"
            raise UsageError(f"After {call}, {name} must be {wanted}, not {value!r}.")
    if state.diverged:
        raise UsageError(f"The episode has diverged after {call}: some number is NaN or huge.")


def _check_member(space: gymnasium.Space, value: Any, what: str) -> None:
    if isinstance(space, gymnasium.spaces.Dict):
        if not isinstance(value, dict) or set(value) != set(space):
            raise UsageError(f"{what} must be a dict of {', '.join(space)}, not {value!r}.")
        for name, part in space.items():
            _check_member(part, value[name], f"{what}, entry {name!r},")
        return
    expected = shapes_in(space)
    found = getattr(value, "shape", None), getattr(value, "dtype", type(value).__name__)
    if found != (expected.shape, expected.dtype):
        raise UsageError(f"{what} has the shape {found[0]} and type {found[1]}, unlike {space}.")
    if not space.contains(np.asarray(value, space.dtype)):
        raise UsageError(f"{what} lies outside {space}: {value}.")


def _check_same_layout(first: State, later: State) -> None:
    before, after = (
        {
            jax.tree_util.keystr(path): jax.typeof(leaf)
            for path, leaf in jax.tree.leaves_with_path(s)
        }
        for s in (first, later)
    )
    for path in sorted({*before, *after}):
        if before.get(path) != after.get(path):
            raise UsageError(
                f"state{path} is {before.get(path, 'absent')!r} after reset and "
                f"{after.get(path, 'absent')!r} after step. They must agree for scan and jit."
            )

"""Conversions between a pure environment's values and Gymnasium's, for both adapters."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.core.env import Env, wrapper_chain
from mjxshift.core.episode_keys import with_keys
from mjxshift.core.spaces import check_discrete
from mjxshift.core.state import State
from mjxshift.devices import AUTO, running_on
from mjxshift.errors import UsageError
from mjxshift.wrappers.auto_reset import AutoReset
from mjxshift.wrappers.filter import FilteredEnv

GOAL_FUNCTIONS = ("compute_reward", "compute_terminated", "compute_truncated")


def check_adaptable(env: Any) -> None:
    if not isinstance(env, Env):
        raise UsageError(
            f"Expected a pure environment, such as mjxshift.load returns, not {env!r}."
        )
    if any(isinstance(layer, AutoReset) for layer in wrapper_chain(env)):
        raise UsageError(
            "A Gymnasium environment is reset by its caller, and a vector one by itself. "
            "Leave out AutoReset."
        )


def observation_space_of(env: Env) -> gymnasium.Space:
    space = copy.deepcopy(env.observation_space)
    is_bare = env.observation_space is env.unwrapped.observation_space
    return with_floats(space, np.float64) if is_bare and env.task.observes_float64 else space


def with_floats(space: gymnasium.Space, dtype: Any) -> gymnasium.Space:
    if isinstance(space, gymnasium.spaces.Dict):
        return gymnasium.spaces.Dict(
            [(name, with_floats(part, dtype)) for name, part in space.items()]
        )
    if isinstance(space, gymnasium.spaces.Box) and space.dtype.kind == "f":
        low, high = space.low.astype(dtype), space.high.astype(dtype)
        return gymnasium.spaces.Box(low, high, dtype=dtype)
    return space


def goal_functions(env: Env, device: str = AUTO) -> dict[str, Callable[..., Any]]:
    """Returns what hindsight replay calls on a goal task: functions of two goals and `info`."""

    def on_host(function: Any) -> Callable[..., Any]:
        def call(achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
            return np.array(function(achieved_goal, desired_goal, info))[()]

        return call

    names = [name for name in GOAL_FUNCTIONS if hasattr(env.task, name)]
    return {name: on_host(running_on(device, getattr(env.task, name))) for name in names}


def action_check(env: Env) -> Callable[[Any], None]:
    """Returns the check that the environment itself cannot make under `jit`."""
    for layer in wrapper_chain(env):
        if isinstance(layer, FilteredEnv) and layer.hooks.filters_actions:
            return functools.partial(layer.hooks.check_action, space=layer.env.action_space)
        if not isinstance(layer, FilteredEnv):
            break
    return functools.partial(check_discrete, space=env.action_space)


def as_action(action: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    try:
        array = np.asarray(action, dtype)
    except (TypeError, ValueError):
        raise UsageError(f"An action is an array of numbers, not {action!r}.") from None
    if array.shape == shape:
        return array
    if array.size == np.prod(shape) and array.squeeze().shape == np.empty(shape).squeeze().shape:
        return array.reshape(shape)
    raise UsageError(f"The action must have the shape {shape}, not {array.shape}.")


def as_start(options: Any) -> dict[str, np.ndarray]:
    if options is not None and not isinstance(options, Mapping):
        raise UsageError(f"'options' must be a mapping, such as {{'qpos': ...}}, not {options!r}.")
    given = dict(options or {})
    # The Adroit door takes its state under one name.
    if isinstance(given.get("initial_state_dict"), Mapping):
        given = {**given.pop("initial_state_dict"), **given}
    return {name: _as_numbers(name, value) for name, value in given.items()}


def _as_numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise UsageError(f"The rows of options[{name!r}] must all have one shape.") from None
    if array.dtype.kind not in "biuf":
        raise UsageError(f"options[{name!r}] must hold numbers, not {array.tolist()!r}.")
    return array


def reset_with_keys(
    env: Env, keys: jax.Array, start: Mapping[str, Any], shifts: Any = None
) -> State:
    """Resets with `keys`, (1 + shifts, 2): the task's key, and then each shift's."""
    if len(keys) > 1:
        shifts = with_keys(env.shifts if shifts is None else shifts, keys[1:])
    return env.reset(keys[0], start, shifts)


def outputs(state: State) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
    info = {**state.info, "diverged": state.diverged, "unphysical": state.unphysical}
    return state.obs, state.reward, state.terminated, state.truncated, info

"""Gymnasium's spaces: their members as JAX and as NumPy hold them, and checks of those."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from shifts.spaces import shapes_in


def zeros_like(shapes: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)


def zeros_in(space: gymnasium.Space) -> Any:
    return zeros_like(shapes_in(space))


def as_arrays(obs: Any) -> Any:
    """Returns an observation as arrays in plain dicts; to JAX an `OrderedDict` is another tree."""
    if isinstance(obs, dict):
        return {name: as_arrays(part) for name, part in obs.items()}
    return tuple(map(as_arrays, obs)) if isinstance(obs, tuple) else np.asarray(obs)


def as_member(space: gymnasium.Space, value: Any) -> Any:
    """Returns a writable NumPy copy of `value`, with the dtypes and the key order of `space`."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {name: as_member(part, value[name]) for name, part in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(map(as_member, space.spaces, value))
    array = np.array(value, space.dtype)
    return array[()] if isinstance(space, gymnasium.spaces.Discrete) else array


def check_indices(action: Any, start: Any, counts: Any) -> None:
    """Raises `UsageError` unless each entry is a whole number from `start`, one of `counts`."""
    action = np.asarray(action)
    last = np.asarray(start + counts - 1)
    if action.dtype.kind not in "biuf" or not (
        ((action >= start) & (action <= last) & (action == np.round(action))).all()
    ):
        raise UsageError(
            f"The discrete action {action.tolist()} is out of range: it takes whole numbers from "
            f"{np.asarray(start).tolist()} to {last.tolist()}."
        )


def check_discrete(action: Any, space: gymnasium.Space) -> None:
    """Checks an action, or a batch of them, if `space` is a discrete one."""
    if isinstance(space, gymnasium.spaces.Discrete):
        check_indices(action, space.start, space.n)
    elif isinstance(space, gymnasium.spaces.MultiDiscrete):
        check_indices(action, space.start, space.nvec)


def bounded_box(space: gymnasium.Space, user: str) -> gymnasium.spaces.Box:
    if not (
        isinstance(space, gymnasium.spaces.Box)
        and space.dtype.kind == "f"
        and space.shape
        and space.is_bounded()
    ):
        raise UsageError(
            f"{user} needs continuous actions with finite bounds, but the action space is {space}."
        )
    return space


def check_shape(what: str, array: jax.Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise UsageError(
            f"{what} must have the shape {shape}, not {array.shape}. For a batch, use jax.vmap."
        )

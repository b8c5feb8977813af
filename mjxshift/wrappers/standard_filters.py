"""The built-in observation and action filters."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from mjxshift.core.spaces import bounded_box, check_discrete
from mjxshift.errors import UsageError, unknown_name
from mjxshift.wrappers.filter import Filter
from shifts.spaces import shapes_in

MAX_FRAMES = 1024


@dataclasses.dataclass(frozen=True)
class MapObservation(Filter):
    """Applies `function`, which may be any JAX function, to the observation."""

    function: Callable[[Any], Any]

    def observation(self, obs: Any) -> Any:
        return self.function(obs)


@dataclasses.dataclass(frozen=True)
class SelectObservation(Filter):
    """Keeps the entries `keys` of a dict, or those positions along an array's last axis.

    A single name, not in a list, gives that entry's array in place of a dict.
    """

    keys: str | Sequence[str] | Sequence[int] | slice

    def observation(self, obs: Any) -> Any:
        if isinstance(self.keys, str):
            return obs[self.keys]
        if isinstance(obs, Mapping):
            return {name: obs[name] for name in _listed(self.keys)}
        return obs[..., self.keys if isinstance(self.keys, slice) else np.array(self.keys)]

    def transform_observation_space(self, space: Any) -> Space:
        if isinstance(space, spaces.Dict):
            _check_keys(_listed(self.keys), space)
            parts = self.observation(space.spaces)
            return parts if isinstance(self.keys, str) else spaces.Dict(parts)
        try:
            return spaces.Box(*map(self.observation, (space.low, space.high)), dtype=space.dtype)
        except (IndexError, AttributeError):
            raise UsageError(
                f"Cannot select {self.keys!r} from {space}: give positions along its last axis."
            ) from None


@dataclasses.dataclass(frozen=True)
class FlattenObservation(Filter):
    """Gives one vector. A dict's entries come in the order of `keys`; by default all, by name."""

    keys: str | Sequence[str] | None = None

    def observation(self, obs: Any) -> Any:
        return jnp.concatenate([jnp.ravel(part) for part in self._parts(obs)])

    def transform_observation_space(self, space: Any) -> Space:
        if self.keys is not None:
            _check_keys(_listed(self.keys), space)
        low, high = (
            np.concatenate([np.ravel(part) for part in self._parts(bounds)])
            for bounds in _bounds(space)
        )
        return spaces.Box(low, high, dtype=low.dtype)

    def _parts(self, obs: Any) -> list[Any]:
        return jax.tree.leaves(obs if self.keys is None else [obs[k] for k in _listed(self.keys)])


@dataclasses.dataclass(frozen=True)
class CastObservation(Filter):
    """Casts every array of the observation to `dtype`. A cast to integers saturates."""

    dtype: Any = np.float32

    def observation(self, obs: Any) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(self.dtype)
        return jax.tree.map(lambda part: _cast(part, dtype, jnp), obs)

    def transform_observation_space(self, space: Any) -> Space:
        dtype = np.dtype(self.dtype)
        return _boxes(*jax.tree.map(lambda bound: _cast(bound, dtype, np), _bounds(space)))


@dataclasses.dataclass(frozen=True)
class StackFrames(Filter):
    """Gives the last `count` observations, oldest first; an episode's first fills the stack.

    They lie along a new first axis or, with `axis`, are joined along that one.
    """

    count: int
    axis: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.count, numbers.Integral) or not 1 <= self.count <= MAX_FRAMES:
            raise UsageError(f"A stack holds 1 to {MAX_FRAMES} frames, not {self.count!r}.")

    def first_observation(self, obs: Any) -> tuple[Any, Any]:
        frames = self._repeated(obs, jnp)
        return self._joined(frames, jnp), frames

    def next_observation(self, obs: Any, memory: Any) -> tuple[Any, Any]:
        frames = jax.tree.map(lambda old, new: jnp.concatenate([old[1:], new[None]]), memory, obs)
        return self._joined(frames, jnp), frames

    def transform_observation_space(self, space: Any) -> Space:
        try:
            return _boxes(*self._joined(self._repeated(_bounds(space), np), np))
        except ValueError:
            raise UsageError(f"{space} has no axis {self.axis} to join frames along.") from None

    def _repeated(self, obs: Any, xp: Any) -> Any:
        return jax.tree.map(lambda part: xp.repeat(part[None], self.count, 0), obs)

    def _joined(self, frames: Any, xp: Any) -> Any:
        if self.axis is None:
            return frames
        return jax.tree.map(lambda part: xp.concatenate(list(part), self.axis), frames)


@dataclasses.dataclass(frozen=True)
class CastAction(Filter):
    """Lets the policy act in another dtype, and casts its action to the task's.

    For a discrete task a float is rounded to the nearest valid action.
    """

    dtype: Any = np.float32

    def action(self, action: Any, space: Any, key: jax.Array) -> Any:
        dtype = shapes_in(space).dtype
        if dtype.kind != "f":
            action = jnp.clip(jnp.round(action), *_bounds(space))
        return action.astype(dtype)

    def check_action(self, action: Any, space: Any) -> None:
        if np.dtype(self.dtype).kind != "f":
            check_discrete(action, space)

    def transform_input_spec(self, space: Any) -> Space:
        dtype = np.dtype(self.dtype)
        if dtype.kind != "f" and isinstance(space, spaces.Discrete):
            return spaces.Discrete(space.n, start=space.start, dtype=dtype.type)
        if dtype.kind != "f" and isinstance(space, spaces.MultiDiscrete):
            return spaces.MultiDiscrete(space.nvec, dtype.type, start=space.start)
        return _boxes(*(_cast(bound, dtype, np) for bound in _bounds(space)))


@dataclasses.dataclass(frozen=True)
class RescaleAction(Filter):
    """Lets the policy act from `low` to `high`, which are numbers or arrays. Nothing is clipped."""

    low: Any = -1.0
    high: Any = 1.0

    def action(self, action: Any, space: Any, key: jax.Array) -> Any:
        low, high = np.asarray(self.low), np.asarray(self.high)
        return space.low + (space.high - space.low) * ((action - low) / (high - low))

    def transform_input_spec(self, space: Any) -> Space:
        box = bounded_box(space, type(self).__name__)
        try:
            low, high = (np.broadcast_to(b, box.shape).astype(float) for b in (self.low, self.high))
            if not (np.isfinite(high - low) & (low < high)).all():
                raise ValueError
        except (TypeError, ValueError):
            raise UsageError(
                f"RescaleAction needs finite numbers, or arrays of the shape {box.shape}, with "
                f"'low' below 'high', not {self.low!r} and {self.high!r}."
            ) from None
        return _boxes(low.astype(box.dtype), high.astype(box.dtype))


@dataclasses.dataclass(frozen=True)
class ClipAction(Filter):
    """Clips the action, continuous or discrete, to its space, which stays as it is."""

    def action(self, action: Any, space: Any, key: jax.Array) -> Any:
        return jnp.clip(action, *_bounds(space))


def _bounds(space: Space) -> tuple[Any, Any]:
    """Returns the lowest and the highest member of a space, as arrays or dicts of them."""
    if isinstance(space, spaces.Dict):
        parts = {name: _bounds(part) for name, part in space.items()}
        return {k: low for k, (low, _) in parts.items()}, {k: up for k, (_, up) in parts.items()}
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype)
    raise UsageError(f"Filters take arrays and dicts of arrays, not {space}.")


def _boxes(low: Any, high: Any) -> Space:
    if isinstance(low, Mapping):
        return spaces.Dict({name: _boxes(low[name], high[name]) for name in low})
    return spaces.Box(np.asarray(low), np.asarray(high), dtype=low.dtype)


def _cast(array: Any, dtype: np.dtype, xp: Any) -> Any:
    if dtype.kind in "iu":
        # Both limits must be numbers that float32 and int32 hold exactly.
        low, high = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 128)
        array = xp.clip(array if array.dtype.kind == "f" else array.astype(int), low, high)
    return array.astype(dtype)


def _listed(keys: Any) -> list[Any]:
    return [keys] if isinstance(keys, str | slice) else list(keys)


def _check_keys(keys: list[Any], space: Space) -> None:
    if not isinstance(space, spaces.Dict):
        raise UsageError(f"The observation is no dict, so it has no entries {keys}: it is {space}.")
    if not keys:
        raise UsageError(f"Name at least one of the observation's entries: {', '.join(space)}.")
    for name in keys:
        if name not in list(space):
            raise UsageError(unknown_name("observation entry", name, space))

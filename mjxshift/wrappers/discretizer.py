"""Discrete actions for a task with continuous ones."""

import enum
import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.call_orders import also_in_order
from mjxshift.core.spaces import bounded_box, check_indices
from mjxshift.errors import UsageError, unknown_name
from mjxshift.wrappers.filter import Filter, is_traced

MAX_INTERVALS = 2**20

InfoKey = str | tuple[str, ...]


class SamplingStrategy(enum.IntEnum):
    """Which point of its interval a discrete action stands for."""

    MEDIAN = 0
    LOW = 1
    HIGH = 2
    RANDOM = 3


_OFFSETS = {SamplingStrategy.MEDIAN: 0.5, SamplingStrategy.HIGH: 1.0}


class OneHot(gymnasium.spaces.MultiBinary):
    """Along the last axis, a block of `blocks[d]` entries for each d, with a single 1 in each."""

    def __init__(self, blocks: Any, leading: tuple[int, ...] = ()) -> None:
        self.blocks = tuple(map(int, blocks))
        super().__init__((*leading, sum(self.blocks)) if leading else sum(self.blocks))

    def sample(self, mask: Any = None, probability: Any = None) -> np.ndarray:
        if mask is not None or probability is not None:
            raise UsageError("A one-hot space is sampled without a mask or probabilities.")
        blocks = [
            np.arange(count) == self.np_random.integers(count, size=(*self.shape[:-1], 1))
            for count in self.blocks
        ]
        return np.concatenate(blocks, -1).astype(self.dtype)

    def contains(self, x: Any) -> bool:
        return super().contains(x) and _is_one_hot(np.asarray(x), self.blocks)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, OneHot) and (self.blocks, self.n) == (other.blocks, other.n)

    def __repr__(self) -> str:
        return f"OneHot({list(self.blocks)})"


def _begins_with_a_key(rest: tuple[Any, ...], keywords: Mapping[str, Any]) -> bool:
    """A misspelt strategy must stay an error, so a text needs another sign of being a key."""
    first = rest[0]
    if not isinstance(first, str) or first.upper() in SamplingStrategy.__members__:
        return isinstance(first, tuple)
    if len(rest) > 1:
        return isinstance(rest[1], str | tuple | None)
    return "sampling" in keywords or "action" in first.lower()


class ActionDiscretizer(Filter):
    """Cuts each dimension of a bounded `Box` into equal intervals, of which the policy picks one.

    It follows TorchRL's transform of that name. The arguments may also come in TorchRL's order, as
    in `ActionDiscretizer(3, "action", "d", None, False)`, and tensors work for `num_intervals` and
    from `custom_arange`. For TorchRL's `GymEnv(id)`, `env.rollout(n)` and `check_env_specs`, use
    mjxshift's `load`, `rollout` and `check_env_specs`.

    Args:
        num_intervals: one number for all dimensions, or one for each along the last axis.
        sampling: the point of its interval that an action stands for: `median`, `low`, `high`, or
            `random`, which draws from the episode's key.
            `ActionDiscretizer.SamplingStrategy.MEDIAN` and so on also work.
        categorical: whether an action is a vector of indices, or else one-hot blocks that are
            joined end to end.
        action_key: the entry of `info` that holds the continuous action.
        out_action_key: the entry of `info` that holds the discrete action, if one should.
    """

    SamplingStrategy = SamplingStrategy

    num_intervals: np.ndarray
    sampling: Any
    categorical: bool
    action_key: InfoKey
    out_action_key: InfoKey

    @also_in_order(
        2, ("action_key", "out_action_key", "sampling", "categorical"), _begins_with_a_key
    )
    def __init__(
        self,
        num_intervals: Any,
        sampling: Any = "median",
        categorical: bool = True,
        action_key: InfoKey = "action",
        out_action_key: InfoKey | None = None,
    ) -> None:
        self.num_intervals, self.sampling = _read_counts(num_intervals), _read_sampling(sampling)
        self.categorical, self.action_key = categorical, action_key
        self.out_action_key = action_key if out_action_key is None else out_action_key

    def custom_arange(self, nint: int, device: Any = None) -> Any:
        """Returns where each of `nint` actions lies between the low (0) and the high bound (1).

        Override it for another spacing, such as `jnp.logspace(-2, 0, nint) - 0.01`. With `random`
        sampling these are the intervals' lower ends.
        """
        return (np.arange(nint) + _OFFSETS.get(self.sampling, 0.0)) / nint

    def transform_input_spec(self, space: Any) -> gymnasium.Space:
        """Returns a `MultiDiscrete` space of the box's shape, or a `OneHot` one."""
        counts = self._counts(space)
        self._intervals(counts)
        if self.categorical:
            return gymnasium.spaces.MultiDiscrete(np.broadcast_to(counts, space.shape))
        return OneHot(counts, space.shape[:-1])

    def inv(self, discrete_action: Any, box: Any, key: jax.Array | None = None) -> Any:
        """Returns the continuous action in `box`, with any leading axes that the discrete one has.

        A mapping with an entry `out_action_key` comes back with an entry `action_key`, as a
        tensordict does in TorchRL. `random` sampling needs `key`. An index out of range is an
        error, except under `jit`, where it counts as the nearest valid one.
        """
        if isinstance(discrete_action, Mapping):
            action = self.inv(discrete_action[self.out_action_key], box, key)
            return {**discrete_action, self.action_key: action}
        if not is_traced(discrete_action):
            self.check_action(discrete_action, box)
        counts = self._counts(box)
        chosen = self._with_action_axes(jnp.asarray(discrete_action), box)
        if not self.categorical:
            blocks = jnp.split(chosen, np.cumsum(counts)[:-1], axis=-1)
            chosen = jnp.stack([block.argmax(-1) for block in blocks], -1)
        rows = np.cumsum(counts) - counts + jnp.clip(chosen.astype(int), 0, counts - 1)
        starts, widths = map(jnp.asarray, self._intervals(counts))
        position = starts[rows]
        if self.sampling == SamplingStrategy.RANDOM:
            if key is None:
                raise UsageError("RANDOM sampling needs a key: inv(action, box, key).")
            position += widths[rows] * jax.random.uniform(key, position.shape)
        low, high = jnp.asarray(box.low), jnp.asarray(box.high)
        return jnp.clip(low + (high - low) * position, low, high).astype(low.dtype)

    def action(self, action: Any, space: Any, key: jax.Array) -> Any:
        return self.inv(action, space, key)

    def record(self, action: Any, inner_action: Any) -> Mapping[str, Any]:
        return {_flat(self.out_action_key): action} | {_flat(self.action_key): inner_action}

    def check_action(self, action: Any, space: Any) -> None:
        counts, action = self._counts(space), self._with_action_axes(np.asarray(action), space)
        if self.categorical:
            check_indices(action, 0, counts)
        elif not _is_one_hot(action, counts):
            raise UsageError(
                f"A one-hot action has a single 1 in each of its blocks, of {counts.tolist()} "
                f"entries, and 0 elsewhere; this one is {action.tolist()}."
            )

    def _with_action_axes(self, action: Any, box: Any) -> Any:
        counts = self._counts(box)
        shape = box.shape if self.categorical else (*box.shape[:-1], int(counts.sum()))
        if action.shape == () and shape == (1,):
            return action[None]
        if action.shape[-len(shape) :] != shape:
            kind = "one index for each dimension" if self.categorical else "one-hot"
            raise UsageError(f"The action must have the shape {shape}, {kind}, not {action.shape}.")
        return action

    def _counts(self, space: Any) -> np.ndarray:
        size = bounded_box(space, type(self).__name__).shape[-1]
        if self.num_intervals.ndim and len(self.num_intervals) != size:
            raise UsageError(
                f"'num_intervals' has {len(self.num_intervals)} entries, but the action has "
                f"{size} dimensions. Give one for each, or a single number."
            )
        return np.broadcast_to(self.num_intervals, size)

    def _intervals(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the position and the width of each interval, one dimension after another."""
        takes_device = len(inspect.signature(self.custom_arange).parameters) > 1
        starts = []
        for count in counts.tolist():
            with jax.ensure_compile_time_eval():
                found = np.asarray(self.custom_arange(count, *[None] * takes_device), float)
            if found.shape != (count,) or not (np.abs(found - 0.5) <= 0.5 + 1e-6).all():
                raise UsageError(
                    f"custom_arange({count}) must return {count} numbers from 0 to 1, not {found}."
                )
            starts.append(found)
        return np.concatenate(starts), np.concatenate([np.diff(s, append=1) for s in starts])

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(num_intervals={self.num_intervals.tolist()}, "
            f"sampling={self.sampling.name.lower()!r}, categorical={self.categorical}, "
            f"action_key={self.action_key!r}, out_action_key={self.out_action_key!r})"
        )


def _read_counts(given: Any) -> np.ndarray:
    counts = np.asarray(given)
    is_whole = counts.dtype.kind in "iuf" and counts.ndim <= 1 and (counts % 1 == 0).all()
    if not (is_whole and ((counts >= 1) & (counts <= MAX_INTERVALS)).all()):
        raise UsageError(
            f"'num_intervals' must be a whole number from 1 to {MAX_INTERVALS}, or a list of "
            f"such numbers, not {given!r}."
        )
    return counts.astype(int)


def _read_sampling(given: Any) -> SamplingStrategy:
    if given is None:
        return SamplingStrategy.MEDIAN
    try:
        return (
            SamplingStrategy[given.upper()] if isinstance(given, str) else SamplingStrategy(given)
        )
    except (KeyError, ValueError):
        names = [strategy.name.lower() for strategy in SamplingStrategy]
        raise UsageError(unknown_name("sampling", given, names)) from None


def _is_one_hot(action: np.ndarray, blocks: Any) -> bool:
    sums = np.add.reduceat(action.astype(float), np.cumsum(blocks) - blocks, axis=-1)
    return bool(np.isin(action, (0, 1)).all() and (sums == 1).all())


def _flat(key: InfoKey) -> str:
    return key if isinstance(key, str) else "/".join(key)

"""Resets a native batch, with one start for all lanes or one for each."""

import collections
import warnings
from typing import Any, NamedTuple

import jax
import numpy as np

from mjxshift.adapters.compiled_lanes import Batch, CompiledLanes
from mjxshift.adapters.conversions import as_start
from mjxshift.adapters.lane_options import LaneOptions
from mjxshift.errors import UsageError
from shifts.pytree import tree_where

Arrays = dict[str, np.ndarray]


class _Group(NamedTuple):
    """The lanes that one compiled reset serves. `own` has a row for every lane of the batch."""

    lanes: np.ndarray
    shared: Arrays
    own: Arrays

    def start_of(self, lane: int) -> Arrays:
        return self.shared | {name: rows[lane] for name, rows in self.own.items()}


class LaneStarts:
    """A task declares no shapes for its start keys, so its reset is traced to learn them."""

    def __init__(self, compiled: CompiledLanes, keys: np.ndarray) -> None:
        self._compiled, self._keys, self._count = compiled, keys, len(keys)
        self._taken: dict[tuple[str, tuple[int, ...]], bool] = {}

    def reset(self, keys: np.ndarray, options: LaneOptions, kept: Batch | None) -> Batch:
        """`kept` holds the lanes that are not chosen, if there are any."""
        for group in self._groups(options):
            lanes = self._reset_all(keys, group)
            kept = lanes if kept is None else jax.jit(tree_where)(group.lanes, lanes, kept)
        assert kept is not None
        return kept

    def _groups(self, options: LaneOptions) -> list[_Group]:
        """Lanes whose starts have other keys or shapes need a reset of their own."""
        start = as_start(options.common)
        own = {name: value for name, value in start.items() if self._has_lane_axis(name, value)}
        shared = {name: value for name, value in start.items() if name not in own}
        common = _Group(options.chosen, shared, own)
        if options.per_lane is None:
            return [common]
        alike: dict[Any, dict[int, Arrays]] = collections.defaultdict(dict)
        for lane in np.flatnonzero(options.chosen).tolist():
            start = common.start_of(lane) | as_start(options.per_lane[lane])
            alike[frozenset(_shapes(start).items())][lane] = start
        return [self._stacked(starts) for starts in alike.values()]

    def _reset_all(self, keys: np.ndarray, group: _Group) -> Batch:
        """Returns all lanes as they would be if they were in the group."""
        start = group.start_of(0)
        try:
            lanes = self._compiled.reset(keys, group.shared, group.own)
        except UsageError as error:
            reason, is_about_shape, _ = str(error).partition(" For a batch, use jax.vmap.")
            if not is_about_shape:
                raise
            raise UsageError(f"{reason} {self._remedy}") from None
        except (TypeError, ValueError, IndexError) as error:
            if not start:
                raise
            raise self._misfit(start) from error
        if start and not self._is_usual(lanes):
            raise self._misfit(start)
        return lanes

    def _has_lane_axis(self, name: str, value: np.ndarray) -> bool:
        """A value that can be one start for all lanes is that, as in Gymnasium."""
        if value.shape[:1] != (self._count,) or not self._takes(name, value[0]):
            return False
        if not self._takes(name, value):
            return True
        if (value != value[0]).any():
            warnings.warn(
                f"options[{name!r}] has the shape {value.shape}, and is taken as one start for all "
                "lanes. For a start in each, give a list with the options of each lane.",
                stacklevel=2,
            )
        return False

    def _takes(self, name: str, value: np.ndarray) -> bool:
        """Whether one episode can start from a value of this shape."""
        if (name, value.shape) not in self._taken:
            try:
                lanes = self._compiled.reset.eval_shape(self._keys, {name: value}, {})
                self._taken[name, value.shape] = self._is_usual(lanes)
            except (UsageError, TypeError, ValueError, IndexError, KeyError):
                self._taken[name, value.shape] = False
        return self._taken[name, value.shape]

    def _is_usual(self, lanes: Batch) -> bool:
        """A task that checks no shape would put a value of any size into its state."""
        usual = self._compiled.reset.eval_shape(self._keys, {}, {})
        found, expected = ([x.shape for x in jax.tree.leaves(tree)] for tree in (lanes, usual))
        return found == expected

    def _stacked(self, starts: dict[int, Arrays]) -> _Group:
        # The other lanes' results are dropped, so any start will do for them.
        filler = next(iter(starts.values()))
        rows = [starts.get(lane, filler) for lane in range(self._count)]
        own = {name: np.stack([row[name] for row in rows]) for name in filler}
        return _Group(np.isin(np.arange(self._count), list(starts)), {}, own)

    def _misfit(self, start: Arrays) -> UsageError:
        return UsageError(
            f"An episode cannot start from options of the shapes {_shapes(start)}. {self._remedy}"
        )

    @property
    def _remedy(self) -> str:
        return f"For a start in each lane, put an axis of {self._count} before one start's shape."


def _shapes(start: Arrays) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(value) for name, value in start.items()}

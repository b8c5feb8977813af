"""The starts that a task sampler ranges over."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.streams import Stream, stream_key
from mjxshift.core.task import Task
from mjxshift.errors import UsageError, unknown_name
from shifts.draws import key_data

MAX_TASKS = 10_000_000

Table = Mapping[str, np.ndarray]
"""Columns of equal length. A row's values go together."""
Drawing = Callable[[jax.Array], Mapping[str, Any]]
StartsLike = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Drawing | None


@dataclasses.dataclass(frozen=True)
class Starts:
    """Values for `reset`'s `start`: a row of each of `tables`, and what `drawings` add.

    They are numbered from 0 to `count` - 1, the last table's rows changing fastest.
    """

    tables: tuple[Table, ...] = ()
    drawings: tuple[Drawing, ...] = ()

    @classmethod
    def read(cls, given: StartsLike, task: Task) -> Self:
        if callable(given):
            starts = cls((), (given,))
        elif given is None or isinstance(given, Mapping):
            given = given or {}
            listed = [{name: values} for name, values in given.items() if not callable(values)]
            drawn = [_Named(name, values) for name, values in given.items() if callable(values)]
            starts = cls(tuple(_table(columns, task) for columns in listed), tuple(drawn))
        else:
            starts = cls((_table(_columns(given), task),))
        check_count(starts.count)
        for drawing in starts.drawings:
            _check_drawing(drawing, task)
        return starts

    @property
    def count(self) -> int:
        return math.prod(map(_length, self.tables))

    def at(self, number: Any, key: jax.Array) -> dict[str, jax.Array]:
        """Returns the start with this number, for the episode with this key."""
        start: dict[str, jax.Array] = {}
        for table in reversed(self.tables):
            number, row = jnp.divmod(number, _length(table))
            start |= {name: jnp.asarray(column)[row] for name, column in table.items()}
        for position, drawing in enumerate(self.drawings):
            own = jax.random.wrap_key_data(stream_key(key_data(key), Stream.SAMPLER, position))
            start |= {name: jnp.asarray(value) for name, value in drawing(own).items()}
        return start

    @property
    def names(self) -> list[str]:
        """Those whose values are listed."""
        return [name for table in self.tables for name in table]

    def split(self, by: str, shares: Sequence[float], seed: int) -> list[Self]:
        """Returns parts of which no two have a value of `by` in common."""
        table = next(table for table in self.tables if by in table)
        values, kinds = np.unique(_rows({by: table[by]}), axis=0, return_inverse=True)
        parts = []
        for chosen in deal(len(values), shares, seed, by):
            kept = {name: column[np.isin(kinds.ravel(), chosen)] for name, column in table.items()}
            tables = tuple(kept if other is table else other for other in self.tables)
            parts.append(dataclasses.replace(self, tables=tables))
        return parts


def task_number(key: jax.Array, count: int) -> jax.Array:
    """Returns the key, read as one 64-bit number, modulo `count`.

    So `count` seeds in a row meet every task once, and a random key meets each equally often.
    """
    high, low = key_data(key) % np.uint32(count)
    # `count` is below 2^24, so eight bits at a time do not overflow.
    for _ in range(4):
        high = (high << 8) % np.uint32(count)
    return ((high + low) % np.uint32(count)).astype(jnp.int32)


def check_count(count: int) -> None:
    if count > MAX_TASKS:
        raise UsageError(
            f"A sampler lists up to {MAX_TASKS:,} tasks, and this one would list {count:,}. "
            "Give a function of a key in place of a long list."
        )


def deal(count: int, shares: Sequence[float], seed: int, what: str) -> list[np.ndarray]:
    """Deals the numbers below `count` into sorted parts, whose sizes are in proportion."""
    weights = np.asarray(shares)
    is_list = weights.ndim == 1 and weights.size and weights.dtype.kind in "iuf"
    if not is_list or not (np.isfinite(weights) & (weights > 0)).all():
        raise UsageError(f"Shares are a list of positive numbers, as in [8, 1, 1], not {shares!r}.")
    ends = np.round(np.cumsum(weights) / weights.sum() * count).astype(int)
    parts = np.split(np.random.default_rng(seed).permutation(count), ends[:-1])
    if not all(map(len, parts)):
        raise UsageError(f"{what!r} has {count} values, too few for the shares {list(shares)}.")
    return [np.sort(part) for part in parts]


@dataclasses.dataclass(frozen=True)
class _Named:
    name: str
    draw: Callable[[jax.Array], Any]

    def __call__(self, key: jax.Array) -> dict[str, Any]:
        return {self.name: self.draw(key)}


def _columns(rows: Any) -> dict[str, list[Any]]:
    listed = isinstance(rows, Sequence) and rows and all(isinstance(row, Mapping) for row in rows)
    if not listed or not rows[0] or any(row.keys() != rows[0].keys() for row in rows):
        raise UsageError(
            "'starts' is a mapping from start keys to lists or functions, a list of mappings that "
            "all have the same keys, or a function from a key to such a mapping."
        )
    return {name: [row[name] for row in rows] for name in rows[0]}


def _table(columns: Mapping[str, Any], task: Task) -> Table:
    table = {}
    for name, values in columns.items():
        _check_name(name, task)
        if isinstance(values, range):
            check_count(len(values))
        try:
            array = np.asarray(values)
        except ValueError:
            raise UsageError(f"The values of {name!r} must all have one shape.") from None
        if not array.ndim or not array.size:
            raise UsageError(f"{name!r} takes a list of values or a function, not {values!r}.")
        table[name] = task.start_values(name, array)
        if table[name].dtype.kind not in "biuf" or not np.isfinite(table[name]).all():
            raise UsageError(f"The values of {name!r} must be finite numbers.")
    _, first, counts = np.unique(_rows(table), axis=0, return_index=True, return_counts=True)
    if counts.max() > 1:
        twice = {name: column[first[counts.argmax()]].tolist() for name, column in table.items()}
        raise UsageError(f"{twice} is listed twice; a sampler holds each task once.")
    return table


def _check_drawing(drawing: Drawing, task: Task) -> None:
    drawn = jax.eval_shape(lambda: drawing(jax.random.key(0)))
    if not isinstance(drawn, Mapping):
        raise UsageError(f"A function given as 'starts' must return a mapping, not {drawn}.")
    for name in drawn:
        _check_name(name, task)


def _check_name(name: str, task: Task) -> None:
    if name not in task.start_keys:
        raise UsageError(unknown_name("start key", name, task.start_keys))


def _rows(table: Table) -> np.ndarray:
    rows = np.column_stack([column.reshape(len(column), -1) for column in table.values()])
    # NumPy sorts plain numbers a hundred times faster than rows.
    return rows[:, 0] if rows.shape[1] == 1 else rows


def _length(table: Table) -> int:
    return len(next(iter(table.values())))

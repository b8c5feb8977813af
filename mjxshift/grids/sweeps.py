"""A sweep stands in place of any entry of a shift's `params` or `schedule`, in one of four forms.

| Form | Values |
|---|---|
| `[0.5, 1, 2]` | These values, if the parameter takes nothing but a single number. |
| `{values: [...]}` | These values, for any parameter. They may be vectors or names of bodies. |
| `{range: [low, high], steps: n}` | n evenly spaced values, with both ends included. |
| `{sample: [low, high]}` | Uniform draws, as many as the condition's `samples`. |

With `log: true`, a `range` or a `sample` is even in the logarithm. `name: ...` sets what the sweep
is called in condition names, files and figures. In Python, a `range` or a NumPy array serves as a
list.

Several sweeps in one condition give every combination of their values. Its `sample` sweeps are
drawn together, as points in a box, and the draws follow from the grid's seed and the condition's
name. A swept condition's `axis` is its name unless it has one. If it sweeps a single number, that
number is its `severity`.

Conditions that differ only in numbers share one compilation, however many there are, and so do all
those whose shifts act only at the reset. With up to 1,024 episodes in a condition, most other
shifts join that program too. Otherwise each kind of shift list is compiled once.
"""

import dataclasses
import inspect
import itertools
import math
import types
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.grids.conditions import MAX_CONDITIONS, Condition
from mjxshift.json_values import unquoted
from shifts.arguments import convert, read_arguments, union_members
from shifts.registry import find_mode

_SECTIONS = ("params", "schedule")
_NUMBERS = {float, int, types.NoneType}


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The values of one parameter: `values`, `steps` across a `range`, or draws from `sample`."""

    values: Any = None
    range: np.ndarray | None = None
    steps: int | None = None
    sample: np.ndarray | None = None
    log: bool = False
    name: str | None = None

    def __post_init__(self) -> None:
        if sum(part is not None for part in (self.values, self.range, self.sample)) != 1:
            raise UsageError("A sweep has one of 'values', 'range' and 'sample'.")
        if self.values is not None and not (_is_list(self.values) and len(self.values)):
            raise UsageError(f"'values' must be a list of one or more, not {self.values!r}.")
        too_few = self.steps is not None and self.steps < 2
        if too_few or (self.range is None) != (self.steps is None):
            raise UsageError("A 'range' goes with 'steps', the number of its values: 2 or more.")
        if self.values is None:
            if self.ends.shape != (2,) or self.ends[0] == self.ends[1]:
                raise UsageError(f"Give two different ends, not {self.ends.tolist()}.")
            if self.log and self.ends.min() <= 0:
                raise UsageError("With 'log', both ends must be positive.")

    @property
    def ends(self) -> np.ndarray:
        """Where the sweep begins and where it ends."""
        if self.values is not None:
            return np.array([float(self.values[0]), float(self.values[-1])])
        return np.asarray(self.sample if self.range is None else self.range)

    @property
    def count(self) -> int:
        return len(self.values) if self.values is not None else self.steps or 1

    def at(self, shares: np.ndarray) -> list[float]:
        """Returns the values that lie these shares of the way from one end to the other."""
        first, last = self.ends
        values = first * (last / first) ** shares if self.log else first + (last - first) * shares
        return [float(f"{value:.12g}") for value in values]

    def listed(self) -> list[Any]:
        if self.values is None:
            return self.at(np.linspace(0, 1, self.count))
        return [v.tolist() if hasattr(v, "tolist") else v for v in self.values]


class Dimension(NamedTuple):
    """A sweep, and the place of its parameter: `shifts[position][section][key]`."""

    name: str
    sweep: Sweep
    position: int
    section: str
    key: str
    whole: bool


def dimensions(shifts: Sequence[Mapping[str, Any]]) -> list[Dimension]:
    found = []
    for position, shift in enumerate(shifts):
        for section in _SECTIONS:
            for key, value in (shift.get(section) or {}).items():
                if not (isinstance(value, Mapping) or _is_list(value)):
                    continue
                accepted = _types(shift, key) if section == "params" else {float}
                if isinstance(value, Mapping) and {"values", "range", "sample"} & set(value):
                    sweep = Sweep(**read_arguments(Sweep, value, "sweep key"))
                elif _is_list(value) and accepted <= _NUMBERS:
                    sweep = Sweep(values=value)
                else:
                    continue
                if sweep.values is not None and accepted <= _NUMBERS | {np.ndarray}:
                    sweep = dataclasses.replace(sweep, values=unquoted(sweep.values))
                whole = int in accepted and accepted <= _NUMBERS - {float}
                found.append(Dimension("", sweep, position, section, key, whole))
    return _named(found, shifts)


def count_points(swept: Sequence[Dimension], samples: Any) -> int:
    """Returns how many conditions a sweep stands for, without expanding it."""
    if any(d.sweep.sample is not None for d in swept) != (samples is not None):
        raise UsageError("A 'sample' sweep goes with the condition's 'samples', their number.")
    draws = 1 if samples is None else convert("samples", samples, int)
    if draws < 1:
        raise UsageError(f"'samples' must be 1 or more, not {draws}.")
    count = draws * math.prod(dimension.sweep.count for dimension in swept)
    if count > MAX_CONDITIONS:
        raise UsageError(f"This sweep has {count:,} conditions; the limit is {MAX_CONDITIONS:,}.")
    return count


def expand(
    template: Condition, swept: Sequence[Dimension], samples: Any, seed: int
) -> Iterator[Condition]:
    """Yields the product of the listed values, with each of the samples from the box."""
    random = np.random.default_rng([seed, zlib.crc32(template.name.encode())])
    listed = [d for d in swept if d.sweep.sample is None]
    drawn = [d for d in swept if d.sweep.sample is not None]
    count = 1 if samples is None else convert("samples", samples, int)
    draws = list(zip(*(_drawn(d, random.random(count)) for d in drawn), strict=True)) or [()]
    for values in itertools.product(*(dimension.sweep.listed() for dimension in listed)):
        for number, draw in enumerate(draws):
            chosen = dict(zip((d.name for d in listed + drawn), (*values, *draw), strict=True))
            parts = [f"{d.name}={_shown(chosen[d.name])}" for d in listed]
            name = f"{template.name}[{','.join(parts + [f'sample={number}'] * bool(drawn))}]"
            yield at_point(template, swept, [chosen[d.name] for d in swept], name)


def at_point(
    template: Condition, swept: Sequence[Dimension], values: Sequence[Any], name: str
) -> Condition:
    """Returns the condition with one value for each swept parameter."""
    shifts = list(template.shifts)
    for dimension, value in zip(swept, values, strict=True):
        shift, section = shifts[dimension.position], dimension.section
        shifts[dimension.position] = {**shift, section: {**shift[section], dimension.key: value}}
    labels = {"axis": template.name, **template.labels}
    if len(swept) == 1 and isinstance(values[0], int | float):
        labels["severity"] = values[0]
    point = {dimension.name: value for dimension, value in zip(swept, values, strict=True)}
    return dataclasses.replace(
        template, name=name, shifts=tuple(shifts), labels=labels, sweep=template.name, point=point
    )


def _drawn(dimension: Dimension, shares: np.ndarray) -> list[Any]:
    if not dimension.whole:
        return dimension.sweep.at(shares)
    low, high = sorted(dimension.sweep.ends)
    return np.floor(low + (high - low + 1) * shares).astype(int).tolist()


def _shown(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value).replace(" ", "")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _types(shift: Mapping[str, Any], key: str) -> set[Any]:
    """Returns the types that a mode takes for a parameter; a list of numbers may be its value."""
    builder = find_mode(shift["target"], shift["mode"])
    parameter = inspect.signature(builder, eval_str=True).parameters.get(key)
    return set(union_members(Any if parameter is None else parameter.annotation))


def _named(found: list[Dimension], shifts: Sequence[Mapping[str, Any]]) -> list[Dimension]:
    """Gives the dimensions the shortest kind of name that tells them all apart."""
    candidates = []
    for d in found:
        shift = shifts[d.position]
        param = (shift.get("params") or {}).get("param")
        subject = param if isinstance(param, str) else shift["target"]
        long = f"{subject}.{d.key}"
        short = subject if d.key in ("factor", "value", "offset") else long
        candidates.append([d.sweep.name or n for n in (short, long, f"{long}#{d.position + 1}")])
    for names in zip(*candidates, strict=True):
        if len(set(names)) == len(found):
            return [d._replace(name=name) for d, name in zip(found, names, strict=True)]
    if found:
        raise UsageError("Two sweeps of this condition have one name; give each its own 'name'.")
    return []

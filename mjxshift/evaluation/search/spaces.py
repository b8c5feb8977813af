"""What a grid gives to search: lines of rising severity, and boxes of several parameters."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.grids import sweeps
from mjxshift.grids.conditions import Condition
from mjxshift.grids.read import Template
from mjxshift.grids.sweeps import Dimension, Sweep
from mjxshift.json_values import meaning


class SearchSpace(NamedTuple):
    """A condition, and parameters of it that each run from one end of their sweep to the other."""

    name: str
    condition: Condition
    swept: Sequence[Dimension]

    def values(self, shares: np.ndarray) -> list[Any]:
        """Returns the parameters at a point of the unit cube."""
        values = [d.sweep.at(shares[i : i + 1])[0] for i, d in enumerate(self.swept)]
        return [round(v) if d.whole else v for d, v in zip(self.swept, values, strict=True)]

    def at(self, shares: np.ndarray, name: str) -> Condition:
        return sweeps.at_point(self.condition, self.swept, self.values(shares), name)


def search_spaces(
    templates: Sequence[Template], shared: int
) -> tuple[list[SearchSpace], list[SearchSpace], list[str]]:
    """Returns the lines, the boxes, and the axes that are neither.

    A sweep of one parameter is a line, and one of several is a box. So is an axis of written-out
    conditions a line, if they differ in one number alone. All begin with `shared` shifts.
    """
    lines, boxes = list[SearchSpace](), list[SearchSpace]()
    axes: dict[str, list[Condition]] = {}
    for condition, swept, _ in templates:
        if swept:
            spanning = [one._replace(sweep=_spanning(condition, one)) for one in swept]
            if len(swept) == 1:
                lines += _directions(SearchSpace(condition.name, condition, spanning))
            else:
                boxes.append(SearchSpace(condition.name, condition, spanning))
        elif len(condition.shifts) > shared or condition.task_key:
            axis = condition.labels.get("axis", condition.labels.get("channel", condition.name))
            axes.setdefault(axis, []).append(condition)
    passed_over = []
    for axis, conditions in axes.items():
        if line := _line_through(axis, conditions):
            lines += _directions(line)
        else:
            passed_over.append(axis)
    if not (lines or boxes):
        raise UsageError(
            "The grid has nothing to search. Sweep a parameter, as in "
            "`factor: {range: [0.5, 1.5], steps: 2}`, or give an axis whose conditions differ in "
            "one number."
        )
    return lines, boxes, passed_over


def _spanning(condition: Condition, dimension: Dimension) -> Sweep:
    sweep = dimension.sweep
    if sweep.values is None:
        return Sweep(sample=sweep.ends, log=sweep.log)
    try:
        values = [float(value) for value in sweep.values]
        ends = sorted([min(values), max(values)], reverse=values[0] > values[-1])
        return Sweep(sample=np.array(ends))
    except (TypeError, ValueError):
        raise UsageError(
            f"{condition.place}: to be searched, {dimension.name} needs two different numbers."
        ) from None


def _directions(line: SearchSpace) -> Iterator[SearchSpace]:
    """A factor is mildest at 1, so a range around 1 is searched outwards in both directions."""
    (dimension,) = line.swept
    low, high = sorted(dimension.sweep.ends)
    if dimension.key != "factor":
        yield line
        return
    ways = []
    if low < 1:
        ways.append((min(high, 1), low, "down"))
    if high > 1:
        ways.append((max(low, 1), high, "up"))
    for first, last, word in ways:
        sweep = dataclasses.replace(dimension.sweep, sample=np.array([first, last], float))
        name = f"{line.name} {word}" if len(ways) > 1 else line.name
        yield SearchSpace(name, line.condition, [dimension._replace(sweep=sweep)])


def _line_through(axis: str, conditions: Sequence[Condition]) -> SearchSpace | None:
    tables = [dict(_settings(condition)) for condition in conditions]
    first = conditions[0]
    same_task = all(condition.task_key == first.task_key for condition in conditions)
    if not (same_task and all(table.keys() == tables[0].keys() for table in tables)):
        return None
    differing = [place for place in tables[0] if len({meaning(t[place]) for t in tables}) > 1]
    if len(differing) != 1 or differing[0][1] == "" or differing[0][2] == "index":
        return None
    position, section, key = differing[0]
    try:
        values = sorted((float(table[differing[0]]) for table in tables), key=abs)
    except (TypeError, ValueError):
        return None
    # The search begins where the shift does nothing, if that is known.
    mildest = 1.0 if key == "factor" else 0.0 if key in _ZERO_IS_NEUTRAL else values[0]
    ends = [min(*values, 1), max(*values, 1)] if key == "factor" else [mildest, values[-1]]
    shifts = list(first.shifts)
    swept = {**shifts[position][section], key: {"sample": ends}}
    shifts[position] = {**shifts[position], section: swept}
    return SearchSpace(axis, first, sweeps.dimensions(shifts))


_ZERO_IS_NEUTRAL = ("sigma", "frac", "range", "eps", "shift", "force", "steps", "degrees")


def _settings(condition: Condition) -> Iterator[tuple[tuple[int, str, str], Any]]:
    for position, shift in enumerate(condition.shifts):
        for name, value in shift.items():
            if isinstance(value, Mapping):
                yield from (((position, name, key), part) for key, part in value.items())
            else:
                yield (position, "", name), value

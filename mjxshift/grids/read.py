"""A grid is a YAML or JSON file, or a mapping with the same content.

Its key `grid` holds the list of conditions. It may also have a `name`, the number of `episodes` in
each condition (20 by default) and the first `seed` (10000 by default). A condition has these keys:

- `name` is required, and must be unique.
- `shifts` is a list of shifts, or the path of a file of shifts, starting at the grid's folder.
- `env_id` names another task, and `env_kwargs` gives arguments that override the task's own. A
  condition without these two and without shifts is nominal.
- `axis` names the group within which conditions are averaged. `channel` does the same where there
  is no `axis`.
- `severity` is the condition's place along the curve of its axis.
- `quartile` is 1 to 4, or `Q1` to `Q4`, and chooses the condition's column in a comparison's table.
- `split` is `train` or `test`, and chooses its side in a comparison's splits.
- `samples` is the number of points that its `sample` sweeps draw.

An unknown key is an error, since it is usually a typing slip. `description`, `notes`, keys that
begin with `x-`, and top-level keys that hold a YAML anchor are ignored. A duplicate key or
condition name is an error that gives its line.

Files are UTF-8, or UTF-16 with its byte-order mark, with any line ends. `1e-3` and `"0.5"` are read
as numbers. A grid that passes one of these limits is refused before it is expanded:

| What | Limit |
|---|--:|
| The file's size | 16 MiB |
| Values, with YAML aliases expanded | 2,000,000 |
| Conditions, with sweeps expanded | 100,000 |
| Episodes in a run | 100,000,000 |
| Shifts in a condition | 1,000 |
"""

import contextlib
import dataclasses
import math
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mjxshift.envs.shift_files import read_shifts
from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.files import PathLike
from mjxshift.grids import sweeps
from mjxshift.grids.conditions import LABELS, MAX_CONDITIONS, MAX_EPISODES, SPLITS, Condition, Grid
from mjxshift.json_values import canonical
from mjxshift.yaml_files import Document, read_yaml
from shifts.arguments import convert
from shifts.spec import SpecLike, as_spec

GridLike = PathLike | Mapping[str, Any] | Grid

GRID_KEYS = ("name", "episodes", "seed", "grid")
CONDITION_KEYS = ("name", "shifts", "env_id", "env_kwargs", "samples", "sweep", "point", *LABELS)
FREE_KEYS = ("description", "notes", "$schema")
"""These are ignored, as is a key that begins with `x-` or that holds a YAML anchor."""

_MAX_SEED = 2**62


class Template(NamedTuple):
    """A condition as it is written, with the parameters that it sweeps."""

    condition: Condition
    swept: list[sweeps.Dimension]
    samples: Any


def read_grid(
    grid: GridLike | Document,
    episodes: int | None = None,
    seed: int | None = None,
    shifts: Sequence[SpecLike] = (),
) -> Grid:
    """Returns the grid with its sweeps expanded. `episodes` and `seed` override its own."""
    if isinstance(grid, Grid) and not shifts:
        return _with_counts(grid, len(grid.conditions), episodes, seed)
    settings, templates = read_templates(grid, shifts)
    total = 0
    for condition, swept, samples in templates:
        with located(condition.place):
            total += sweeps.count_points(swept, samples)
    settings = _with_counts(settings, total, episodes, seed)
    conditions: dict[str, Condition] = {}
    for template, swept, samples in templates:
        points = sweeps.expand(template, swept, samples, settings.seed) if swept else [template]
        for condition in points:
            if condition.name in conditions:
                raise UsageError(
                    f"{condition.place}: the name {condition.name!r} is already taken, at "
                    f"{conditions[condition.name].place}. Each condition needs its own."
                )
            conditions[condition.name] = condition
    return dataclasses.replace(settings, conditions=tuple(conditions.values()))


def read_templates(
    grid: GridLike | Document, shifts: Sequence[SpecLike] = ()
) -> tuple[Grid, list[Template]]:
    """Returns a grid's settings, without conditions, and its conditions as they are written.

    `shifts` go before those of every condition.
    """
    grid = grid.as_mapping() if isinstance(grid, Grid) else grid
    is_file = isinstance(grid, str | os.PathLike)
    document = read_yaml(grid) if is_file else grid  # type: ignore[arg-type]
    document = document if isinstance(document, Document) else Document(document, "The grid")
    if isinstance(document.value, Mapping) and "eval" in document.value:
        document = document.included("eval")
    if not isinstance(document.value, Mapping):
        raise document.error("a grid is a mapping whose key 'grid' holds a list of conditions.")
    check_keys(document, GRID_KEYS, "grid key", anchors=True)
    given = {key: document[key] for key in GRID_KEYS if document.value.get(key) is not None}
    if "grid" not in given or not isinstance(given["grid"].value, list | tuple):
        raise document.error("the key 'grid' must hold a list of conditions.")
    listed = given.pop("grid")
    if not 1 <= len(listed.value) <= MAX_CONDITIONS:
        raise listed.error(f"a grid has from 1 to {MAX_CONDITIONS:,} conditions.")
    name = Path(document.source).stem if is_file else ""
    if "name" in given:
        name = given.pop("name").text
    counts = {}
    for key, part in given.items():
        with located(part.place):
            counts[key] = convert(key, part.value, int)
    templates = [_template(listed[n], n, shifts) for n in range(len(listed.value))]
    return Grid((), name=name, **counts), templates


def _with_counts(grid: Grid, conditions: int, episodes: int | None, seed: int | None) -> Grid:
    episodes = grid.episodes if episodes is None else convert("episodes", episodes, int)
    seed = grid.seed if seed is None else convert("seed", seed, int)
    if conditions > MAX_CONDITIONS:
        raise UsageError(
            f"The grid has {conditions:,} conditions; the limit is {MAX_CONDITIONS:,}."
        )
    if episodes < 1:
        raise UsageError(f"'episodes' must be 1 or more, not {episodes}.")
    if conditions * episodes > MAX_EPISODES:
        raise UsageError(
            f"{conditions:,} conditions of {episodes:,} episodes pass the limit of "
            f"{MAX_EPISODES:,} episodes in a run."
        )
    if not 0 <= seed <= _MAX_SEED:
        raise UsageError(f"'seed' must be from 0 to 2^62, not {seed}.")
    return dataclasses.replace(grid, episodes=episodes, seed=seed)


def _template(document: Document, position: int, shared: Sequence[SpecLike]) -> Template:
    place = document.place if document.node else f"Condition {position + 1}"
    if document.node is None:
        document = dataclasses.replace(document, source=place)
    given = document.value
    if not isinstance(given, Mapping):
        raise document.error(f"a condition is a mapping with 'name' and 'shifts', not {given!r}.")
    check_keys(document, CONDITION_KEYS, "condition key")
    if given.get("name") in (None, "") or isinstance(given["name"], list | Mapping):
        raise document.error("this condition needs a 'name'.")
    name = document["name"].text
    place = f"{place} ({name})"
    with located(place):
        shifts = _as_mappings([*shared, *_listed_shifts(document)])
        for key in ("env_kwargs", "point"):
            if not isinstance(given.get(key) or {}, Mapping):
                raise UsageError(f"{key!r} must be a mapping of names to values.")
        try:
            canonical([shifts, given.get("env_kwargs"), given.get("point")])
        except TypeError:
            raise UsageError(
                "One of its keys is not text. A decimal comma, as in 0,5, makes such a key."
            ) from None
        labels = {key: _label(key, document[key]) for key in LABELS if given.get(key) is not None}
        condition = Condition(
            name,
            shifts,
            convert("env_id", given.get("env_id"), str | None),
            given.get("env_kwargs") or {},
            labels,
            convert("sweep", given.get("sweep"), str | None),
            given.get("point") or {},
            place,
        )
        return Template(condition, sweeps.dimensions(shifts), given.get("samples"))


def _listed_shifts(condition: Document) -> Sequence[Any]:
    """They may be in a file of their own, whose path starts at the grid's folder."""
    given = condition.value.get("shifts")
    if isinstance(given, str | os.PathLike):
        return read_shifts(Path(condition.source).parent / given if condition.node else given)
    if not isinstance(given, list | tuple | None):
        raise UsageError("'shifts' must be a list: begin each shift with a dash.")
    return given or ()


def _as_mappings(shifts: Sequence[Any]) -> tuple[dict[str, Any], ...]:
    mappings = []
    for position, shift in enumerate(shifts, 1):
        with located(f"Shift {position}"):
            mappings.append({k: v for k, v in vars(as_spec(shift)).items() if v is not None})
    return tuple(mappings)


def _label(key: str, label: Document) -> Any:
    """A severity or a quartile that reads as a number is that number, quoted or not."""
    if key in ("severity", "quartile"):
        with contextlib.suppress(ValueError):
            number = float(label.text)
            if math.isfinite(number):
                return int(number) if label.text.strip().isdecimal() else number
    if key == "split":
        if (split := label.text.strip().lower()) not in SPLITS:
            raise UsageError(f"'split' is train or test, not {label.value!r}.")
        return split
    return label.text


def check_keys(
    document: Document, known: Collection[str], kind: str, anchors: bool = False
) -> None:
    """With `anchors`, any key may hold a YAML anchor."""
    for key in document.value:
        is_free = key in FREE_KEYS or str(key).startswith("x-")
        if key not in known and not is_free:
            part = document[key]
            if not (anchors and part.has_anchor):
                raise (part if part.node else document).error(unknown_name(kind, key, known))

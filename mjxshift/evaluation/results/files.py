"""An evaluation writes these files to its folder. Each appears whole or not at all.

`report.html` shows the weakest conditions, a curve along each axis, heat maps of two-parameter
sweeps, the distributions of the returns, the return against the values drawn, the warnings, and how
to repeat the run. `figures/` has each figure as PDF and SVG, under a name such as
`hopper-v5-score-against-gravity.pdf`. A figure's axis is named for the number that varies, such as
`gravity factor`, unless a sweep has a `name`.

`episodes.csv` has a row for each episode, with its condition, labels, swept values, seed, return,
length, flags and values drawn. Text that a spreadsheet would run as a formula has an apostrophe in
front.

`results.json` holds the whole result, under these keys:

- `format` and `version`. The version is 1, or 2 if a condition has a `split` label.
- `task`, `task_args`, `engine`, `policy`, `seed`, `episodes`, `versions` and `command` say what was
  run. `task_digests` are fingerprints that tell one task from another, `policy_transforms` are the
  transforms that came with the policy, and `observation` is the entry of a dict that it read.
- `summary`, `axes` and `warnings` are as in `Result`, and `notes` explains the marks.
- `definitions` has each condition as a grid would give it.
- `conditions` has, by name, each condition's metrics, `returns` and `lengths`, with the other
  columns under `per_episode`. A condition that did not run is just `{"skipped": reason}`.
"""

import csv
import dataclasses
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.result import Result, RunInfo
from mjxshift.evaluation.results.text import notes
from mjxshift.files import PathLike, write_atomically
from mjxshift.grids.conditions import LABELS, Condition
from mjxshift.json_values import json_default, to_json

FORMAT = "mjxshift results"
# Only a result with `split` labels has the second, since readers of the first cannot open it.
FORMAT_VERSION, SPLIT_VERSION = 1, 2
RESULTS, EPISODES = "results.json", "episodes.csv"


def write_results(result: Result, folder: Path) -> None:
    run = vars(result.run)
    has_splits = any("split" in one.condition.labels for one in result.values())
    head = {"format": FORMAT, "version": SPLIT_VERSION if has_splits else FORMAT_VERSION, **run}
    # RobustRLlib's names for the same facts, which its analysis scripts read.
    head |= {"run": str(folder), "checkpoint_rule": "file", "checkpoint": run["policy"]}
    head |= {"summary": result.summary, "axes": result.axes, "warnings": result.warnings}
    head |= {"notes": notes(result)}
    write_atomically(folder / RESULTS, _json_lines(head, result))


def _json_lines(head: Mapping[str, Any], result: Result) -> Iterator[str]:
    """A line for each condition keeps the file readable, and the memory flat."""

    def dumped(value: Any) -> str:
        text = json.dumps(value, default=json_default, ensure_ascii=False)
        if "NaN" in text or "Infinity" in text:
            return json.dumps(to_json(json.loads(text)), ensure_ascii=False)
        return text

    yield "{\n"
    yield from (f" {dumped(key)}: {dumped(value)},\n" for key, value in head.items())
    definitions = ",\n  ".join(dumped(one.condition.as_mapping()) for one in result.values())
    yield f' "definitions": [\n  {definitions}\n ],\n "conditions": {{'
    for position, (name, one) in enumerate(result.items()):
        entry = dict(result.metrics[name])
        if not one.skipped:
            others = {k: v for k, v in one.columns.items() if k not in ("return", "length")}
            entry |= {**one.condition.labels, "score_anchors": one.score_anchors}
            entry |= {"ending": one.ending} if one.ending else {}
            entry |= {"returns": one.returns, "lengths": one.lengths, "per_episode": others}
        yield f"{',' if position else ''}\n  {dumped(name)}: {dumped(entry)}"
    yield "\n }\n}\n"


def load_result(path: PathLike) -> Result:
    """Opens a stored evaluation, and returns it as `evaluate` did.

    Args:
        path: The folder that `evaluate` wrote, or the `results.json` in it.
    """
    file = Path(path) / RESULTS if Path(path).is_dir() else Path(path)
    try:
        stored = json.loads(file.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"{file} is cut short or is not JSON: {error}.") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UsageError(f"{file} was not written by `mjxshift evaluate`.")
    if stored.get("version") not in (FORMAT_VERSION, SPLIT_VERSION):
        raise UsageError(
            f"{file} has the result format {stored.get('version')}; upgrade mjxshift to read it."
        )
    try:
        return _rebuilt(stored)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"{file} is damaged ({error!r}). Evaluate again.") from error


def _rebuilt(stored: Mapping[str, Any]) -> Result:
    known = (field.name for field in dataclasses.fields(RunInfo))
    run = RunInfo(**{name: stored[name] for name in known if name in stored})
    warnings: dict[str, list[str]] = {}
    for text, names in stored["warnings"].items():
        for name in names:
            warnings.setdefault(name, []).append(text)
    conditions = {}
    for given in stored["definitions"]:
        labels = {key: given.pop(key) for key in LABELS if key in given}
        condition = Condition(**(given | {"shifts": tuple(given["shifts"])}), labels=labels)
        entry, columns = stored["conditions"][condition.name], {}
        if "skipped" not in entry:
            listed = {"return": entry["returns"], "length": entry["lengths"]} | entry["per_episode"]
            columns = {name: _column(values) for name, values in sorted(listed.items())}
            if {len(values) for values in columns.values()} != {run.episodes}:
                raise ValueError(f"{condition.name} does not have {run.episodes} episodes")
        anchors = entry.get("score_anchors")
        conditions[condition.name] = ConditionResult(
            condition,
            columns,
            anchors and tuple(anchors),
            entry.get("skipped"),
            tuple(warnings.get(condition.name, ())),
            entry.get("ending", ""),
        )
    return Result(run, conditions)


def _column(values: list[Any]) -> np.ndarray:
    array = np.array(values)
    return array if array.dtype.kind in "bif" else array.astype(float)


def write_episodes(result: Result, folder: Path) -> None:
    conditions = [one.condition for one in result.ran]
    labels = [label for label in LABELS if any(label in c.labels for c in conditions)]
    swept = list(dict.fromkeys(name for c in conditions for name in c.point))
    columns = list(dict.fromkeys(name for c in conditions for name in result.table(c.name)))

    def blocks() -> Iterator[str]:
        yield csv_text([["condition", *labels, *(f"sweep/{name}" for name in swept), *columns]])
        for c in conditions:
            table = result.table(c.name)
            lead = [c.name, *map(c.labels.get, labels), *map(c.point.get, swept)]
            blank = np.full(result.run.episodes, "")
            # NumPy writes a float32 with the few digits that it has.
            cells = [table.get(name, blank).astype(str).tolist() for name in columns]
            prefix = csv_text([lead + [""]]).removesuffix("\r\n")  # noqa: RUF005
            yield "".join(f"{prefix}{','.join(row)}\r\n" for row in zip(*cells, strict=True))

    write_atomically(folder / EPISODES, blocks())


def without_nan(value: Any) -> Any:
    """Returns lists and dicts with None for each absent figure, since JSON has no NaN."""
    if isinstance(value, dict):
        return {key: without_nan(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(part) for part in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def guarded(cell: Any) -> Any:
        is_text = isinstance(cell, str)
        risky = is_text and (cell[:1] in ("\t", "\r") or cell.lstrip()[:1] in ("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(guarded, row) for row in rows)
    return text.getvalue()

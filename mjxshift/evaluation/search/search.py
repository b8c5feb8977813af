"""`search`: where a policy breaks, and where it does worst."""

import dataclasses
import io
import itertools
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from mjxshift.devices import on_device
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError
from mjxshift.evaluation.evaluate import Evaluation, stated_grid
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.counting import counted
from mjxshift.evaluation.results.files import without_nan
from mjxshift.evaluation.run.processes import gather
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants, device_and_arguments
from mjxshift.evaluation.search.breaking_points import BreakingPoint, breaking_points
from mjxshift.evaluation.search.spaces import SearchSpace, search_spaces
from mjxshift.evaluation.search.worst_cases import WorstCase, worst_case
from mjxshift.files import PathLike, write_atomically
from mjxshift.grids.conditions import Condition, Grid
from mjxshift.grids.default import default_grid
from mjxshift.grids.read import GridLike, Template, read_grid, read_templates
from mjxshift.job import check_agreement, is_first, together, writing_to
from mjxshift.json_values import json_default
from mjxshift.policies.find import find_policy
from mjxshift.policies.policy import Policy
from mjxshift.terminal import printable
from shifts import ShiftWarning

FORMAT_VERSION = 1
SEARCH, WORST_GRID = "search.json", "worst_cases.yaml"
DEFAULT_EPISODES = 50


@dataclasses.dataclass(frozen=True)
class Findings:
    """`search` returns what it found.

    Attributes:
        nominal_return: The mean return without shifts.
        threshold: The return below which the policy counts as broken.
        breaking_points: The breaking point of each line, by name. A line that is searched in both
            directions has two, named as in `gravity down` and `gravity up`.
        worst_cases: The worst case of each box, by name.
        passed_over: The axes that could not be searched, each with the reason.
        nominal_note: The flags of the nominal episodes, in words.
        warnings: All that the search warned of.
        observation: The entry of a dict observation that the policy read, if it read just one.
    """

    task: str
    policy: str
    episodes: int
    seed: int
    nominal_return: float
    threshold: float
    breaking_points: dict[str, BreakingPoint]
    worst_cases: dict[str, WorstCase]
    passed_over: dict[str, str]
    nominal_note: str = ""
    warnings: list[str] = dataclasses.field(default_factory=list)
    observation: str = ""

    @property
    def grid(self) -> dict[str, Any]:
        """The worst cases beside `nominal`, on the seeds that confirmed them."""
        worst = [case.condition for case in self.worst_cases.values()]
        seed = self.seed + 2 * self.episodes
        return {"episodes": self.episodes, "seed": seed, "grid": [{"name": "nominal"}, *worst]}


def search(
    task_id: TaskLike,
    policy: Any = None,
    grid: GridLike | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    engine: str = "auto",
    *,
    shifts: ShiftsLike = (),
    threshold: float | None = None,
    retain: float | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    observation: str | None = None,
    device: str | None = None,
    **task_kwargs: Any,
) -> Findings:
    """Finds where a policy breaks along each line of `grid`, and its worst case in each box.

    A *line* is a sweep of one parameter, or an axis whose conditions differ in one number. A *box*
    is a sweep of several parameters. An axis along which two numbers change, such as `low` and
    `high`, is passed over with a note; sweep one of them, or a `sigma`, instead.

    A diverged episode counts as the lowest sound return of the nominal task and of its own line or
    box. A point with no sound episode counts as broken, and as lower than any other. A search is
    refused if every nominal episode diverges.

    Args:
        task_id: As in `evaluate`, and so are `policy`, `seed`, `engine`, `observation`, `device`
            and the task's arguments.
        grid: The grid whose lines and boxes are searched. The default is the task's default grid.
        episodes: The number of episodes at each point that is tried. The default is the grid's
            number, or 50 without a grid.
        shifts: Shifts that act at every point, but not when the nominal return is measured.
            Without a grid, their sweeps are what is searched, if they have any.
        threshold: The mean return below which the policy counts as broken.
        retain: In place of `threshold`, the share of its nominal score that the policy must keep.
            The default is 0.5.
        out: A folder for `search.json` (format version 1), which holds the findings, and for
            `worst_cases.yaml`, a grid of the worst cases that `evaluate` can run.
        overwrite: Whether to replace a search that `out` holds.
    """
    device, arguments = device_and_arguments(task_id, task_kwargs, device)
    with on_device(device), writing_to(out, (SEARCH, WORST_GRID), overwrite):
        with together():
            variants = TaskVariants(task_id, arguments, engine, shifts, observation)
            findings = _findings(variants, policy, grid, episodes, seed, threshold, retain)
        with together():
            if out is not None and is_first():
                _write(findings, Path(out))
    return findings


def _findings(
    variants: TaskVariants,
    policy: Any,
    grid: GridLike | None,
    episodes: int | None,
    seed: int | None,
    threshold: float | None,
    retain: float | None,
) -> Findings:
    if threshold is not None and retain is not None:
        raise UsageError("Give a threshold or the share to retain, not both.")
    if not (0 < (0.5 if retain is None else retain) < 1 and np.isfinite(threshold or 0)):
        raise UsageError("The share to retain lies between 0 and 1, and a threshold is finite.")
    settings, templates = _templates(variants, grid)
    lines, boxes, unfit = search_spaces(templates, len(variants.shifts))
    episodes = DEFAULT_EPISODES if episodes is None and grid is None else episodes
    settings = read_grid(dataclasses.replace(settings, conditions=(Condition(""),)), episodes, seed)
    found_policy, source = find_policy(policy, variants.spec.recipe.name)
    skipped, doubts = _check_ends(variants, found_policy, settings, lines + boxes)
    _warn(doubts, ShiftWarning)
    # Rounds differ in their number of points, and all must get the engine of the nominal run.
    at_once = settings.episodes
    with together():
        unshifted_grid = dataclasses.replace(settings, conditions=(Condition("nominal"),))
        evaluation = Evaluation(variants, found_policy, unshifted_grid, at_once=at_once)
    spaces = [space.at(np.ones(len(space.swept)), space.name) for space in lines + boxes]
    check_agreement({"grid": [one.as_mapping() for one in spaces], "level": [threshold, retain]})
    doubts += evaluation.run.notes.doubts

    def play(conditions: Sequence[Condition], seeds: int = 0) -> list[ConditionResult]:
        first = settings.seed + seeds * settings.episodes
        with together():
            points = Grid(tuple(conditions), settings.episodes, first)
            run = Run(variants, points, found_policy, at_once)
            run.execute()
        gather(run.table)
        return list(run.results().values())

    unshifted = evaluation.finish()["nominal"]
    (sound,) = counted([unshifted])
    if not sound.basis.is_sound:
        raise UsageError(
            "Every nominal episode diverged, so there is nothing to search from. See whether the "
            "policy returns NaN, or the task blows up without any shift."
        )
    nominal = sound.returns
    level = _threshold(
        nominal, variants.spec.recipe.score_anchors, threshold, retain or 0.5, bool(lines)
    )
    if lines and threshold is not None and nominal.mean() < threshold:
        doubts.append(
            f"The nominal return, {nominal.mean():.4g}, is below the threshold already, so the "
            "policy counts as broken before any shift."
        )
        _warn(doubts[-1:], UserWarning)
    found = {box.name: worst_case(box, play, unshifted, settings.seed) for box in boxes}
    cases = {name: case for name, case in found.items() if case}
    points = breaking_points(lines, play, level, unshifted)
    # The default grid tries what a task has, so there an idle parameter is nobody's mistake.
    idle = _idle(points, cases) if grid is not None or variants.shifts else []
    _warn(idle, ShiftWarning)
    return Findings(
        variants.spec.recipe.name,
        source,
        settings.episodes,
        settings.seed,
        float(nominal.mean()),
        float(level(np.ones((len(nominal), 1)))[0]),
        points,
        cases,
        dict.fromkeys(unfit, "its conditions do not differ in exactly one number") | skipped,
        sound.basis.words,
        doubts + idle,
        evaluation.info.observation,
    )


def _templates(variants: TaskVariants, grid: GridLike | None) -> tuple[Grid, list[Template]]:
    grid, shifts = stated_grid(variants, grid), variants.shifts
    if grid is None:
        _, (alone,) = found = read_templates({"grid": [{"name": "shifted"}]}, shifts)
        if alone.swept:
            return found
        grid = default_grid(variants.spec.context())
    return read_templates(grid, shifts)


def _check_ends(
    variants: TaskVariants, policy: Policy, settings: Grid, spaces: Sequence[SearchSpace]
) -> tuple[dict[str, str], list[str]]:
    """Plans both ends of each space, for its mistakes; returns why any cannot run, and warnings."""
    owners, ends = {}, []
    for space, end in itertools.product(spaces, (0, 1)):
        ends.append(space.at(np.full(len(space.swept), end), f"{space.name} #{end}"))
        owners[ends[-1].name] = space.name
    grid = dataclasses.replace(settings, conditions=tuple(ends))
    notes = Run(variants, grid, policy, settings.episodes).notes
    texts = [f"{owners[name]}: {text}" for name, its in notes.warnings.items() for text in its]
    skipped = {owners[name]: reason for name, reason in notes.skipped.items()}
    return skipped, list(dict.fromkeys(texts))


def _idle(points: Mapping[str, BreakingPoint], cases: Mapping[str, WorstCase]) -> list[str]:
    idle = [(name, point.parameter) for name, point in points.items() if point.no_effect]
    idle += [(name, parameter) for name, case in cases.items() for parameter in case.no_effect]
    return [
        f"{name}: {parameter} had no effect on any episode, so it may never have acted."
        for name, parameter in idle
    ]


def _warn(texts: Sequence[str], category: type[Warning]) -> None:
    for text in texts:
        warnings.warn(printable(text), category, stacklevel=4)


def _threshold(
    nominal: np.ndarray,
    anchors: tuple[float, float] | None,
    fixed: float | None,
    share: float,
    needed: bool,
) -> Callable[[np.ndarray], np.ndarray]:
    if fixed is not None:
        return lambda counts: np.full(counts.shape[1], fixed)
    floor = anchors[0] if anchors else 0.0
    if needed and nominal.mean() <= floor:
        raise UsageError(
            f"The nominal return, {nominal.mean():.4g}, is not above {floor:g}, so a share of it "
            "says nothing. Give the threshold as a return."
        )
    return lambda counts: floor + share * (nominal @ counts / len(nominal) - floor)


def _write(findings: Findings, folder: Path) -> None:
    content = {"format": "mjxshift search", "version": FORMAT_VERSION}
    content |= without_nan(dataclasses.asdict(findings))
    write_atomically(folder / SEARCH, json.dumps(content, indent=1, default=json_default))
    if findings.worst_cases:
        text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.dump(json.loads(json.dumps(findings.grid, default=json_default)), text)
        write_atomically(folder / WORST_GRID, text.getvalue())
    else:
        (folder / WORST_GRID).unlink(missing_ok=True)

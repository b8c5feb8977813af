"""`mjxshift search`."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mjxshift.cli import job_options, options
from mjxshift.cli.tables import print_table
from mjxshift.errors import UsageError
from mjxshift.terminal import say

if TYPE_CHECKING:
    from mjxshift.evaluation.search.search import Findings


def command(
    task: options.TaskArgument,
    policy: options.PolicyOption = None,
    grid: options.GridOption = None,
    shifts: options.Shifts = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARAM[/INDEX]=LOW:HIGH",
            help="Search this range of factors on a physical parameter, in place of a grid. If you "
            "give several, the worst combination of them is searched for too.",
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The mean return below which the policy is broken.")
    ] = None,
    retain: Annotated[
        float | None,
        typer.Option(
            help="The policy is broken where it keeps less than this share of its nominal score.",
            show_default="0.5",
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            help="The number of episodes at each point that is tried.",
            show_default="the grid's; 50 without a grid",
        ),
    ] = None,
    seed: options.Seed = None,
    engine: options.Engine = "auto",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    distributed: job_options.Distributed = False,
    observation: options.Observation = None,
    device: job_options.Device = "auto",
) -> None:
    """Find where a policy breaks along each axis, and its worst case over several parameters.

    The shifts of --shifts act at every point, but not when the nominal return is
    measured. Without a grid, any sweeps in them are what is searched.
    """
    job_options.set_up_jax(distributed, device=device)
    from rich.console import Console

    from mjxshift.devices import on_device
    from mjxshift.evaluation.search.search import SEARCH, WORST_GRID, search
    from mjxshift.job import is_first

    if vary and grid:
        raise UsageError("Give --grid or --vary, not both.")
    status = Console(stderr=True, quiet=not is_first()).status("Searching")
    with on_device(device), status, _index_explained() if vary else contextlib.nullcontext():
        findings = search(
            task,
            policy,
            _varied(vary) if vary else grid,
            episodes,
            seed,
            engine,
            shifts=shifts,
            threshold=threshold,
            retain=retain,
            out=out,
            overwrite=overwrite,
            **{"observation": observation} | options.task_arguments(task_arg, search),
        )
    if not is_first():
        return
    _print(findings)
    if out is not None:
        written = f"{SEARCH} and {WORST_GRID}" if findings.worst_cases else SEARCH
        say(f"Wrote {written} to {out}")


@contextlib.contextmanager
def _index_explained() -> Iterator[None]:
    """A shift's error names the key `index`, which --vary spells otherwise."""
    try:
        yield
    except UsageError as error:
        if "'index'" in str(error):
            error.args = (f"{error} In --vary it follows a slash: actuator_gear/all=0.5:1.5.",)
        raise


def _varied(ranges: list[str]) -> dict[str, Any]:
    from mjxshift.evaluation.search.search import DEFAULT_EPISODES

    lines = []
    for given in ranges:
        name, _, ends = given.partition("=")
        param, _, index = name.partition("/")
        if ends.count(":") != 1:
            raise UsageError(f"--vary takes a form like actuator_gear/all=0.5:1.5, not {given!r}.")
        factor = {"range": ends.split(":"), "steps": 2, "name": name}
        params = {"param": param, "factor": factor} | ({"index": index} if index else {})
        shift = {"target": "dynamics", "mode": "scale", "params": params}
        lines.append({"name": name, "shifts": [shift]})
    if len(lines) > 1:
        lines.append({"name": "box", "shifts": [line["shifts"][0] for line in lines]})
    return {"episodes": DEFAULT_EPISODES, "grid": lines}


def _print(findings: "Findings") -> None:
    from mjxshift.evaluation.results.result import policy_words
    from mjxshift.evaluation.results.text import ABSENT, marked, number, span, without_empty_flags

    policy = policy_words(findings.policy, findings.observation)
    say(f"{findings.task}, policy {policy}, {findings.episodes} episodes at each point")
    say(f"Nominal return: {marked(number(findings.nominal_return), findings.nominal_note)}", "")
    rows = []
    for name, point in findings.breaking_points.items():
        bounds = " to ".join("past the end" if b is None else f"{b:.4g}" for b in point.interval)
        unbroken = ABSENT if point.no_effect else "holds"
        found = unbroken if point.severity is None else f"{point.severity:.4g}"
        searched = f"{point.start:.4g} to {point.end:.4g}"
        bounds = "" if point.interval == (None, None) else bounds
        flags = [point.note, *(f"diverges from {value:.4g}" for value in list(point.diverged)[:1])]
        rows.append(
            [name, point.parameter, searched, found, bounds, "; ".join(filter(None, flags))]
        )
    if rows:
        title = f"Where the mean return first falls below {number(findings.threshold)}:"
        columns = ["axis", "parameter", "searched", "breaks at", "95% interval", "flags"]
        print_table(title, *without_empty_flags(columns, rows), 2)
    for name, case in findings.worst_cases.items():
        where = ", ".join(f"{parameter} {value:.4g}" for parameter, value in case.point.items())
        mean = ABSENT if math.isnan(case.return_mean) else number(case.return_mean)
        bounds = f" ({span(case.interval)})" if case.interval else ""
        say(f"Worst case of {name}, among {case.points_tried} points: {where}")
        say(f"Its return on fresh seeds: {marked(mean + bounds, case.note)}")
    diverged = [point.diverged for point in findings.breaking_points.values()]
    if any(diverged) or any(case.points_diverged for case in findings.worst_cases.values()):
        say(
            "A diverged episode counts as the lowest sound return of its line or box, and a point "
            "with no sound episode as broken."
        )
    for axis, reason in findings.passed_over.items():
        say(f"Not searched: {axis}, because {reason}.")

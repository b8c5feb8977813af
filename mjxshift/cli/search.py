"""`mjxshift search`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from mjxshift.cli import options
from mjxshift.cli.tables import print_table
from mjxshift.errors import UsageError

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
            help="In place of a grid: a range of factors on a physical parameter. Several form a "
            "box, which is searched too.",
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The mean return below which the policy is broken.")
    ] = None,
    retain: Annotated[
        float | None,
        typer.Option(help="The threshold as a share of the nominal score.", show_default="0.5"),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Episodes at each point.", show_default="the grid's, or 50")
    ] = None,
    seed: options.Seed = None,
    engine: options.Engine = "auto",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
) -> None:
    """Find where a policy breaks along each axis, and its worst case within a box."""
    from rich.console import Console

    from mjxshift.evaluation.search.search import SEARCH, WORST_GRID, search

    if vary and grid:
        raise UsageError("Give --grid or --vary, not both.")
    with Console(stderr=True).status("Searching"):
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
            **options.task_arguments(task_arg, search),
        )
    _print(findings)
    if out is not None:
        written = f"{SEARCH} and {WORST_GRID}" if findings.worst_cases else SEARCH
        print(f"Wrote {written} to {out}")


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
    from mjxshift.evaluation.results.text import number, span

    print(f"{findings.task}, policy {findings.policy}, {findings.episodes} episodes at each point")
    print(f"Nominal return: {number(findings.nominal_return)}\n")
    rows = []
    for name, point in findings.breaking_points.items():
        bounds = " to ".join("past the end" if b is None else f"{b:.4g}" for b in point.interval)
        found = "holds" if point.severity is None else f"{point.severity:.4g}"
        searched = f"{point.start:.4g} to {point.end:.4g}"
        bounds = "" if point.interval == (None, None) else bounds
        rows.append([name, point.parameter, searched, found, bounds])
    if rows:
        title = f"Where the mean return first falls below {number(findings.threshold)}:"
        print_table(title, ["axis", "parameter", "searched", "breaks at", "95% interval"], rows, 2)
    for name, case in findings.worst_cases.items():
        where = ", ".join(f"{parameter} {value:.4g}" for parameter, value in case.point.items())
        bounds = f" ({span(case.interval)})" if case.interval else ""
        print(f"Worst case of {name}, among {case.points_tried} points: {where}")
        print(f"Its return on fresh seeds: {number(case.return_mean)}{bounds}")
    for axis, reason in findings.passed_over.items():
        print(f"Not searched: {axis}, because {reason}.")

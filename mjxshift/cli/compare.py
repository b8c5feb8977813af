"""`mjxshift compare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mjxshift.cli import job_options, options
from mjxshift.cli.tables import print_table
from mjxshift.terminal import say

if TYPE_CHECKING:
    from mjxshift.evaluation.compare.statistics import Comparison
    from mjxshift.evaluation.report.table import PaperTable

Statistic = Annotated[
    str,
    typer.Option(
        metavar="interval|std|iqm",
        help="What the tables show: the mean with its 95% interval, the mean with its standard "
        "deviation, or the interquartile mean with a bootstrap interval.",
    ),
]


def command(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="[METHOD=]RUNS...",
            help="Result folders, training runs' folders, policies, or quoted patterns such as "
            "ppo='runs/ppo/*'. Runs with the same METHOD= are seeds of one method.",
        ),
    ],
    task: Annotated[
        str | None,
        typer.Option(
            help="The task on which to evaluate policies.", show_default="the one their file names"
        ),
    ] = None,
    grid: options.GridOption = None,
    episodes: options.Episodes = None,
    seed: options.Seed = None,
    engine: options.Engine = "auto",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    distributed: job_options.Distributed = False,
    observation: options.Observation = None,
    statistic: Statistic = "interval",
    device: job_options.Device = "auto",
) -> None:
    """Compare policies or result folders on episodes with the same seeds.

    Policies are evaluated first: on --grid, or else on the grid of a result
    among the runs, or else on the task's default grid.
    """
    job_options.set_up_jax(distributed, device=device)
    from mjxshift.devices import on_device
    from mjxshift.evaluation.compare.compare import compare
    from mjxshift.job import is_first

    methods: dict[str, list[str]] = {}
    for given in runs:
        method, equals, source = given.partition("=")
        if not equals or os.path.exists(given):
            method = source = given
        methods.setdefault(method, []).append(source)
    with on_device(device):
        comparison = compare(
            methods,
            task,
            grid,
            episodes,
            seed,
            engine,
            out=out,
            overwrite=overwrite,
            progress=True,
            command=options.command_line(),
            statistic=statistic,
            remarks=(),
            **{"observation": observation} | options.task_arguments(task_arg, compare),
        )
    if is_first():
        show(comparison, out)


def show(comparison: "Comparison", out: Path | None) -> None:
    """Prints the tables and their notes, and says which files are in `out`."""
    from mjxshift.evaluation.compare.files import FILES
    from mjxshift.evaluation.compare.paper_tables import caption, paper_tables, stacked
    from mjxshift.evaluation.compare.splits import TEST, TRAIN
    from mjxshift.evaluation.compare.tables import (
        IMPROVEMENTS,
        axis_table,
        footnotes,
        improvement_table,
    )

    tables = paper_tables(comparison)
    # Tasks side by side are too wide for a terminal.
    main = stacked(comparison, "")
    say(main.caption.replace("is in bold", "has a star"), "")
    _print_panels(main)
    if splits := tables.get("table-splits"):
        _print_panels(stacked(comparison, "", [TRAIN, TEST]))
    say(*(splits or main).notes, "")
    print_table(f"By axis. {caption(comparison)}", *axis_table(comparison), left=2)
    if comparison.improvements:
        print_table(f"Is one better? {IMPROVEMENTS}", *improvement_table(comparison), left=5)
    for method, by_task in comparison.runs.items():
        entries = {result.run.observation for results in by_task.values() for result in results}
        if named := sorted(entries - {""}):
            say(f"{method} reads the observation's entry {', '.join(named)}.")
    say(*footnotes(comparison))
    if out is not None:
        more = [f"{name}.tex" for name in tables if f"{name}.tex" not in FILES]
        say(f"Wrote {', '.join([*FILES, *more])} to {out}")


def _print_panels(table: "PaperTable") -> None:
    from mjxshift.evaluation.results.text import marked

    for panel in table.panels:
        rows = [[marked("*" * c.is_best + c.plain, c.mark) for c in row] for row in panel.rows]
        print_table(panel.heading, panel.columns, rows, left=table.text_columns)

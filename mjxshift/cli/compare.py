"""`mjxshift compare`."""

import os
from typing import Annotated

import typer

from mjxshift.cli import job_options, options
from mjxshift.cli.tables import print_table
from mjxshift.terminal import say


def command(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="[METHOD=]RUNS...",
            help="Result folders, policies, or quoted patterns such as ppo='runs/ppo/*'.",
        ),
    ],
    task: Annotated[
        str | None, typer.Option(help="The task for policies.", show_default="their file's")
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
) -> None:
    """Compare policies or result folders on paired episodes."""
    job_options.set_up_jax(distributed)
    from mjxshift.evaluation.compare.compare import compare
    from mjxshift.evaluation.compare.files import FILES
    from mjxshift.evaluation.compare.tables import (
        IMPROVEMENTS,
        INTERVALS,
        axis_table,
        footnotes,
        improvement_table,
    )
    from mjxshift.job import is_first

    methods: dict[str, list[str]] = {}
    for given in runs:
        method, equals, source = given.partition("=")
        if not equals or os.path.exists(given):
            method = source = given
        methods.setdefault(method, []).append(source)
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
        **{"observation": observation} | options.task_arguments(task_arg, compare),
    )
    if not is_first():
        return
    print_table(INTERVALS, *axis_table(comparison), left=2)
    if comparison.improvements:
        print_table(f"Is one better? {IMPROVEMENTS}", *improvement_table(comparison), left=5)
    for method, by_task in comparison.runs.items():
        entries = {result.run.observation for results in by_task.values() for result in results}
        if named := sorted(entries - {""}):
            say(f"{method} reads the observation's entry {', '.join(named)}.")
    say(*footnotes(comparison))
    if out is not None:
        say(f"Wrote {', '.join(FILES)} to {out}")

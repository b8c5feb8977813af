"""`mjxshift benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import job_options, options
from mjxshift.cli.compare import show
from mjxshift.terminal import say


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A file with tasks, seeds, a grid and methods.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the runs and their comparison.")],
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METHOD",
            help="Train only this method; may be repeated. The tables also have the other methods, "
            "as far as they are done.",
        ),
    ] = None,
    jobs: job_options.Jobs = None,
    statistic: Annotated[
        str | None,
        typer.Option(
            metavar="interval|std|iqm",
            help="What the tables show, as in compare.",
            show_default="FILE's, or interval",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Redo the runs and results that FILE has changed.")
    ] = False,
    resume: job_options.Resume = False,
    distributed: job_options.Distributed = False,
    device: job_options.Device = "auto",
) -> None:
    """Train methods on tasks over seeds, evaluate every run, and compare them.

    The same command goes on after an interruption, and trains only what is new
    in FILE. The exit status is 2 if FILE has a fault, and 1 if a run has failed.
    """
    job_options.set_up_jax(distributed, has_workers=True, device=device)
    from mjxshift.experiments.benchmark import benchmark
    from mjxshift.experiments.runner import ERROR
    from mjxshift.job import is_first

    try:
        result = benchmark(
            file,
            out,
            only=only or (),
            jobs=jobs,
            device=device,
            statistic=statistic,
            overwrite=overwrite,
            resume=resume,
            progress=True,
            command=options.command_line(),
        )
    except KeyboardInterrupt:
        say("Interrupted. Give the same command to go on.", error=True)
        raise typer.Exit(130) from None
    if is_first():
        if result.comparison is not None:
            show(result.comparison, out)
        else:
            say(*result.missing)
        total = sum(run.cpu_seconds for run in result.runs)
        say(
            f"The runs have taken {_duration(total)} in all, and this command "
            f"{_duration(result.cpu_seconds)}."
        )
        for run in result.failed:
            text = f"Failed: {run.method} on {run.task}, seed {run.seed}: {run.error}"
            say(*text.split("\n"), f"See {run.folder / ERROR}", error=True)
    if result.failed:
        raise typer.Exit(1)


def _duration(seconds: float) -> str:
    hours = f" ({seconds / 3600:,.2f} CPU-hours)" if seconds >= 360 else ""
    return f"{seconds:,.0f} CPU-seconds{hours}"

"""The options of a long run: going on with it, and spreading it over machines."""

from typing import Annotated

import typer

Resume = Annotated[
    bool,
    typer.Option(
        "--resume",
        help="Go on with the unfinished run in --out, although its code cannot be shown to be "
        "the same.",
    ),
]
Distributed = Annotated[
    bool,
    typer.Option(
        "--distributed",
        help="Join a job that Slurm or Open MPI has started, or that JAX_COORDINATOR_ADDRESS, "
        "JAX_NUM_PROCESSES and JAX_PROCESS_ID describe.",
    ),
]


def join(distributed: bool) -> None:
    """It must come before anything that computes with JAX."""
    if distributed:
        from mjxshift.job import join_job

        join_job()

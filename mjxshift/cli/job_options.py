"""The options of a long run: going on with it, its device, and spreading it over machines."""

import os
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
Device = Annotated[
    str, typer.Option(help="auto, cpu, gpu or tpu. auto keeps on the CPU what is faster there.")
]
Jobs = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="The number of runs that train side by side on this machine.",
        show_default="one for each core; 1 on an accelerator",
    ),
]


def set_up_jax(distributed: bool = False, has_workers: bool = False, device: str = "auto") -> None:
    """It must come before anything that computes with JAX."""
    if device == "cpu":
        import jax

        # The card and its memory are then left to others.
        jax.config.update("jax_platforms", device)
    if has_workers:
        # This process would take most of a GPU's memory, which its worker needs.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from mjxshift.job import join_job
    from mjxshift.program_cache import reuse_programs

    if distributed:
        join_job()
    else:
        # Processes may wait for each other while they compile, so in a job none may skip that.
        reuse_programs()

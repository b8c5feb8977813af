"""The arguments that several commands share."""

import inspect
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from mjxshift.errors import UsageError, located
from mjxshift.switch_words import as_truths

_OFFERED = {"observation", "device"}

TaskArgument = Annotated[
    str,
    typer.Argument(
        metavar="TASK",
        help="An id from `mjxshift list`, any Gymnasium id, module:callable, or a task card.",
    ),
]
TaskArgs = Annotated[
    list[str] | None,
    typer.Option(
        "--task-arg",
        metavar="K=V",
        help="An argument of the task, whose value is read as YAML; may be repeated.",
    ),
]
Transforms = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT",
        help='A transform, such as "VelocityCost(limit=2)"; may be repeated, innermost first.',
    ),
]
PolicyOption = Annotated[
    str | None,
    typer.Option(
        help="A policy file, an ONNX file, a run's folder, module:callable, or a bundled "
        "variant's name.",
        show_default="the task's bundled policy",
    ),
]
Observation = Annotated[
    str | None,
    typer.Option(
        metavar="KEY",
        help="The entry of a dict observation that the policy reads.",
        show_default="the only one of its size",
    ),
]
GridOption = Annotated[
    Path | None, typer.Option(help="A grid file.", show_default="a grid made for the task")
]
Shifts = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A file with a list of shifts, or FILE:ARM for one named list in a file of several.",
    ),
]
Episodes = Annotated[
    int | None,
    typer.Option(
        help="The number of episodes in each condition.", show_default="the grid's, or 20"
    ),
]
Seed = Annotated[
    int | None,
    typer.Option(help="Episode i has the seed SEED + i.", show_default="the grid's, or 10000"),
]
Engine = Annotated[
    str,
    typer.Option(
        help="The physics engine: auto, fused, mujoco or mjx (mjx-jax, mjx-warp). With hosted, a "
        "task of Meta-World, DeepMind Control or Adroit runs its original code instead."
    ),
]
Out = Annotated[Path | None, typer.Option(help="The folder to write the results to.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]


def key_values(pairs: Iterable[str] | None, option: str) -> dict[str, Any]:
    """Reads `K=V` pairs; each value is YAML, as in `healthy_z_range=[0.7,.inf]`."""
    from mjxshift.yaml_files import read_value

    values = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or key in values:
            raise UsageError(f"{option} takes K=V, with each K once; {pair!r} does not fit.")
        with located(f"{option} {pair}"):
            values[key] = read_value(text)
    # Whether a task means `off` as text is settled when the task is known.
    return values if option == "--task-arg" else as_truths(values)


def task_arguments(pairs: Iterable[str] | None, function: Callable[..., Any]) -> dict[str, Any]:
    """Reads `--task-arg` for a function that takes the task's arguments beside its own.

    Such a function offers its `observation` and its `device` to the task first.
    """
    values = key_values(pairs, "--task-arg")
    for key in values.keys() & inspect.signature(function).parameters.keys() - _OFFERED:
        raise UsageError(f"--task-arg cannot set {key!r}, which is the command's own; see --help.")
    return values


def command_line() -> str:
    return shlex.join(["mjxshift", *sys.argv[1:]])

"""`mjxshift list`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mjxshift.cli import options
from mjxshift.cli.tables import print_table
from mjxshift.policies.bundled import bundled_policies
from mjxshift.tasks.registry import entries, is_installed
from mjxshift.terminal import say

if TYPE_CHECKING:
    from shifts import Context


def command(
    task: Annotated[str | None, typer.Argument(help="A task to describe.")] = None,
    task_arg: options.TaskArgs = None,
) -> None:
    """Show the tasks, or what can be shifted in one of them.

    Given a task, it prints its spaces, each physical parameter with its names and
    nominal values, and every target with its modes.
    """
    if task is None:
        _print_tasks()
    else:
        _print_task(task, task_arg)


def _print_tasks() -> None:
    rows = []
    for name, entry in entries().items():
        if not entry.alias:
            extra = (entry.extra or "") + ("" if is_installed(entry.extra) else " (not installed)")
            kind = "hosted" if entry.hosted else "native"
            rows.append([name, kind, extra, ", ".join(bundled_policies(name))])
    title = (
        "Native tasks run batched. Hosted ones, and any other Gymnasium id, run by their own code."
    )
    print_table(title, ["task", "kind", "extra", "bundled policies"], rows, left=4)


def _print_task(task: str, task_arg: list[str] | None) -> None:
    from mjxshift.envs.spec import TaskSpec
    from shifts.registry import MODES

    spec = TaskSpec.read(task, options.key_values(task_arg, "--task-arg"))
    context = spec.context()
    say(f"{spec.recipe.name}, {'hosted' if spec.recipe.hosted else 'native'}")
    spaces = f"Observation: {context.observation_space}\nAction: {context.action_space}"
    say(*spaces.split("\n"))
    if context.dt is not None:
        say(f"Control period: {context.dt:g} s")
    say(f"Time limit: {context.horizon} steps", "")
    columns = ["param", "index", "nominal value"]
    print_table("What dynamics shifts can edit:", columns, _parameter_rows(context), left=3)
    modes = [[target, ", ".join(names)] for target, names in MODES.items()]
    print_table("Every target and its modes:", ["target", "modes"], modes, left=2)


def _parameter_rows(context: "Context") -> Iterator[list[str]]:
    from shifts import ShiftError
    from shifts.model.entities import entity_names
    from shifts.model.selection import select

    for name, parameter in context.parameters.items():
        entities = (
            [""] if parameter.entity is None else entity_names(context.mj_model, parameter.entity)
        )
        shown = name
        for row, entity in enumerate(entities):
            try:
                values = select(context, name, None if parameter.entity is None else row).nominal
            except ShiftError:
                continue
            index = "" if parameter.entity is None else entity or str(row)
            yield [shown, index, " ".join(f"{value:.6g}" for value in values.flat)]
            shown = ""

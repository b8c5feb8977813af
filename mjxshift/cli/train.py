"""`mjxshift train`."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from mjxshift.cli import job_options, options
from mjxshift.errors import UsageError
from mjxshift.terminal import say


def command(
    task: options.TaskArgument,
    out: Annotated[Path, typer.Option(help="The folder for the policy and the progress.")],
    algo: Annotated[
        str,
        typer.Option(
            help="ppo, sac, dqn, cmaes, episodic, bc or dagger.",
            show_default="ppo, or episodic for a movement primitive",
        ),
    ] = "auto",
    steps: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="Environment steps, as 500000 or 5e5.", show_default="the algorithm's"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="All the run's randomness follows from it.")] = 0,
    shifts: options.Shifts = None,
    arm: Annotated[
        str | None, typer.Option(help="Which of the named lists in --shifts to train under.")
    ] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="K=V", help="A hyperparameter; may be repeated."),
    ] = None,
    discretize: Annotated[
        int | None, typer.Option(metavar="N", help="Cut each continuous action into N choices.")
    ] = None,
    start: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="Fix a part of every episode's start, such as the goal."),
    ] = None,
    engine: options.Engine = "auto",
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    resume: job_options.Resume = False,
    distributed: job_options.Distributed = False,
) -> None:
    """Train a policy, and write it to OUT/policy.safetensors.

    A run that was cut short goes on when the same command is given again.
    """
    if arm is not None and shifts is None:
        raise UsageError("--arm names a list in a file; give that file with --shifts.")
    settings = options.key_values(set_, "--set")
    job_options.set_up_jax(distributed)
    from mjxshift.envs.spec import TaskSpec
    from mjxshift.job import is_first, together
    from mjxshift.learning.train import Training
    from mjxshift.wrappers.discretizer import ActionDiscretizer

    with together():
        spec = TaskSpec.read(
            task,
            options.key_values(task_arg, "--task-arg"),
            shifts if arm is None else f"{shifts}:{arm}",
            [] if discretize is None else [ActionDiscretizer(discretize)],
            engine,
        )
        fixed = options.key_values(start, "--start")
        training = Training(spec, fixed, algo, steps and steps.replace(",", ""), seed, settings)
    # Without the folder, the same run gives the same file wherever it is put.
    origin = re.sub(
        r" --overwrite| --resume| --distributed| --out[ =]('[^']*'|\S+)", "", options.command_line()
    )
    try:
        run = training.finish(out, overwrite, True, origin, resume)
    except KeyboardInterrupt:
        again = "without --overwrite " if overwrite else ""
        say(f"Interrupted. Give the same command {again}to go on.", error=True)
        raise typer.Exit(130) from None
    if is_first():
        config, score = run.config, run.recent_return
        summary = f"{config['task']}: {config['steps']:,} steps of {config['algo']}"
        say(summary + ("" if math.isnan(score) else f", return {score:,.5g} with exploration"))
        if diverged := run.progress["diverged"].sum():
            say(f"{diverged:,} episodes diverged.")
        say(f"Wrote policy.safetensors, progress.csv, learning_curve.png and config.json to {out}")

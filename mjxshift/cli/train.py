"""`mjxshift train`."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mjxshift.cli import job_options, options
from mjxshift.errors import UsageError
from mjxshift.terminal import say

if TYPE_CHECKING:
    from mjxshift.experiments.runner import PlannedRun
    from mjxshift.learning.train import TrainingRun

# Without these, the same run gives the same policy file wherever it is put and however watched.
_NO_PART_OF_THE_RUN = re.compile(
    r" --(overwrite|resume|distributed|tensorboard)"
    r"| --(out|jobs|callback|eval-grid|eval-every|eval-episodes|keep-every)[ =]('[^']*'|\S+)"
)


def command(
    task: options.TaskArgument,
    out: Annotated[Path, typer.Option(help="The folder for the policy and the progress.")],
    algo: Annotated[
        str,
        typer.Option(
            help="The algorithm: ppo, sac, dqn, cmaes, episodic, bc or dagger. The robust methods "
            "are rarl, atla, atla_sa, rsc, epopt, action_robust, adr, plr and ppo_lagrangian. "
            "With --dataset, choose iql, td3_bc, rorl, atla_iql or bc. Name your own as "
            "MODULE:CLASS.",
            show_default="ppo, or episodic for a movement primitive, or iql for a data set",
        ),
    ] = "auto",
    steps: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="The steps of the environment, as 500000 or 5e5, rounded up to whole updates. "
            "With --dataset they are gradient steps.",
            show_default="depends on the algorithm and the task",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="All the run's randomness follows from it.")] = 0,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train N seeds, from --seed on, each into OUT/SEED."),
    ] = None,
    jobs: job_options.Jobs = None,
    shifts: options.Shifts = None,
    arm: Annotated[
        str | None, typer.Option(help="Which of the named lists in --shifts to train under.")
    ] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="K=V", help="Set a hyperparameter. May be repeated."),
    ] = None,
    discretize: Annotated[
        int | None, typer.Option(metavar="N", help="Cut each continuous action into N choices.")
    ] = None,
    transform: options.Transforms = None,
    start: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="Fix a part of every episode's start, such as the goal."),
    ] = None,
    engine: options.Engine = "auto",
    overwrite: options.Overwrite = False,
    task_arg: options.TaskArgs = None,
    resume: job_options.Resume = False,
    distributed: job_options.Distributed = False,
    dataset: Annotated[
        str | None,
        typer.Option(metavar="DIR_OR_ID", help="A Minari data set, for an offline algorithm."),
    ] = None,
    warm_start: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="Begin with a finished run, a kept checkpoint or a policy."
        ),
    ] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write TensorBoard's files to OUT/tensorboard.")
    ] = False,
    callback: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Call this after each row of progress."),
    ] = None,
    eval_grid: Annotated[
        Path | None,
        typer.Option(
            help="A grid file to evaluate on while training, into OUT/evaluations.csv.",
            show_default="with --eval-every, a grid made for the task",
        ),
    ] = None,
    eval_every: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="Evaluate every N steps, and at the end.",
            show_default="with --eval-grid, a tenth of the run",
        ),
    ] = None,
    eval_episodes: Annotated[
        int | None,
        typer.Option(help="Episodes in each condition.", show_default="the grid's, or 20"),
    ] = None,
    keep_every: Annotated[
        str | None,
        typer.Option(metavar="N", help="Keep a checkpoint every N steps, and at the end."),
    ] = None,
    device: job_options.Device = "auto",
) -> None:
    """Train a policy, and write it to OUT/policy.safetensors.

    If a run is interrupted, give the same command again and it goes on from its last checkpoint.
    """
    if arm is not None and shifts is None:
        raise UsageError("--arm names a list in a file; give that file with --shifts.")
    settings = options.key_values(set_, "--set")
    if jobs is not None and seeds is None:
        raise UsageError("--jobs shares out several runs; ask for them with --seeds.")
    job_options.set_up_jax(distributed, has_workers=seeds is not None, device=device)
    from mjxshift.devices import on_device
    from mjxshift.experiments.preparing import training_for, watching_for
    from mjxshift.experiments.runner import read_seeds
    from mjxshift.experiments.seeds import train_seeds
    from mjxshift.job import is_first, together
    from mjxshift.learning.run_folder import EVALUATIONS, EVENTS, KEPT, STOPPED_AT
    from mjxshift.wrappers.discretizer import ActionDiscretizer

    with together():
        chosen = on_device(device)
        discretizers = [] if discretize is None else [ActionDiscretizer(discretize)]
        arguments = {
            "algo": algo,
            "shifts": shifts if arm is None else f"{shifts}:{arm}",
            "steps": _number(steps),
            "transforms": [*(transform or ()), *discretizers],
            "start": options.key_values(start, "--start"),
            "task_kwargs": options.key_values(task_arg, "--task-arg"),
            "engine": engine,
            "dataset": dataset,
            "warm_start": warm_start,
            "tensorboard": tensorboard,
            "callback": callback,
            "eval_grid": eval_grid,
            "eval_every": _number(eval_every),
            "eval_episodes": eval_episodes,
            "keep_every": _number(keep_every),
            "hyperparameters": settings,
        }
    origin = _NO_PART_OF_THE_RUN.sub("", options.command_line())
    try:
        with chosen:
            if seeds is not None:
                listed = read_seeds(seeds, seed)
                origins = {one: _with_seed(origin, one) for one in listed}
                rest = jobs, overwrite, resume, True, origins
                return _report_seeds(train_seeds(task, arguments, listed, out, *rest), out)
            with together():
                training = training_for(task, arguments, seed)
                watchers = watching_for(arguments).watchers(training, out)
            run = training.finish(out, overwrite, True, origin, resume, watchers)
    except KeyboardInterrupt:
        again = "without --overwrite " if overwrite else ""
        say(f"Interrupted. Give the same command {again}to go on.", error=True)
        raise typer.Exit(130) from None
    if is_first():
        config = run.config
        taken = f"stopped after {config[STOPPED_AT]:,} of " if STOPPED_AT in config else ""
        say(f"{config['task']}: {taken}{config['steps']:,} steps of {config['algo']}{_earned(run)}")
        if diverged := run.progress["diverged"].sum():
            say(f"{diverged:,} episodes diverged.")
        say(*_where(config))
        say(f"Wrote policy.safetensors, progress.csv, learning_curve.png and config.json to {out}")
        watched = {EVALUATIONS: run.evaluations, f"{KEPT}/": keep_every, f"{EVENTS}/": tensorboard}
        if names := [name for name, is_written in watched.items() if is_written]:
            say(f"Also there: {', '.join(names)}")


def _earned(run: "TrainingRun") -> str:
    if math.isnan(run.recent_return):
        return ""
    if (data := run.config.get("dataset")) is None:
        return f", return {run.recent_return:,.5g} with exploration"
    level = f"; the data's is {data['mean_return']:,.5g}" if "mean_return" in data else ""
    return f", return {run.recent_return:,.5g} in the last trials{level}"


def _where(config: Mapping[str, Any]) -> list[str]:
    """Returns a line to show; none for a run that an earlier version has finished."""
    from mjxshift.learning.run_folder import DEVICE, PHYSICS_DEVICE, SCALED

    if DEVICE not in config:
        return []
    scaled = ", ".join(f"{name}={value}" for name, value in config.get(SCALED, {}).items())
    return [
        f"Learnt on {config[DEVICE]}, and simulated on {config[PHYSICS_DEVICE]} with the engine "
        f"{config['engine']}{f' and the defaults {scaled}' if scaled else ''}."
    ]


def _with_seed(command: str, seed: int) -> str:
    """Returns the command that makes one of the seeds alone."""
    if re.search(r" --seed[ =]", command):
        command = re.sub(r" --seeds[ =]\S+", "", command)
    return re.sub(r" --seeds?([ =])\S+", rf" --seed\g<1>{seed}", command)


def _report_seeds(runs: Sequence["PlannedRun"], out: Path) -> None:
    from mjxshift.experiments.seeds import failure_of, read_run
    from mjxshift.job import is_first

    done = [run for run in runs if not run.error]
    if is_first():
        places: dict[str, None] = {}
        for run in done:
            finished = read_run(run.folder)
            say(f"{run.folder}: {finished.progress['steps'][-1]:,} steps{_earned(finished)}")
            places |= dict.fromkeys(_where(finished.config))
        say(*places)
        spent = sum(run.cpu_seconds for run in runs)
        say(f"{len(done)} of {len(runs)} runs are in {out}. This took {spent:,.0f} CPU-seconds.")
        say(*(line for run in runs for line in failure_of(run)), error=True)
    if len(done) < len(runs):
        raise typer.Exit(1)


def _number(text: str | None) -> str | None:
    return text and text.replace(",", "")

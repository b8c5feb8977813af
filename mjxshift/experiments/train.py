"""`train`: one run of a learner, or one for each of several seeds."""

from collections.abc import Iterable, Mapping
from typing import Any, overload

from mjxshift.devices import on_device
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError
from mjxshift.experiments.preparing import training_for, watching_for
from mjxshift.experiments.runner import read_seeds
from mjxshift.experiments.seeds import finished_seeds
from mjxshift.experiments.watching import Callback
from mjxshift.files import PathLike
from mjxshift.grids.read import GridLike
from mjxshift.job import together
from mjxshift.learning.algorithms.registry import AlgoLike
from mjxshift.learning.train import TrainingRun

OF_THE_CALL = (
    *("task_id", "seed", "seeds", "jobs", "device"),
    *("out", "overwrite", "resume", "progress"),
)
"""The arguments that are not of the method, and that a benchmark sets for all its runs."""


@overload
def train(
    task_id: TaskLike,
    algo: AlgoLike = ...,
    shifts: ShiftsLike = ...,
    steps: int | None = ...,
    seed: int = ...,
    *,
    seeds: None = ...,
    out: PathLike | None = ...,
    overwrite: bool = ...,
    resume: bool = ...,
    progress: bool = ...,
    transforms: Iterable[Any] = ...,
    start: Mapping[str, Any] | None = ...,
    task_kwargs: Mapping[str, Any] | None = ...,
    engine: str = ...,
    device: str = ...,
    dataset: Any = ...,
    warm_start: Any = ...,
    tensorboard: bool = ...,
    callback: Callback | str | None = ...,
    eval_grid: GridLike | None = ...,
    eval_every: int | None = ...,
    eval_episodes: int | None = ...,
    keep_every: int | None = ...,
    **hyperparameters: Any,
) -> TrainingRun: ...


@overload
def train(
    task_id: TaskLike,
    algo: AlgoLike = ...,
    shifts: ShiftsLike = ...,
    steps: int | None = ...,
    seed: int = ...,
    *,
    seeds: int | Iterable[int],
    **options: Any,
) -> list[TrainingRun]: ...


def train(
    task_id: TaskLike,
    algo: AlgoLike = "ppo",
    shifts: ShiftsLike = (),
    steps: int | None = None,
    seed: int = 0,
    *,
    seeds: int | Iterable[int] | None = None,
    jobs: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    transforms: Iterable[Any] = (),
    start: Mapping[str, Any] | None = None,
    task_kwargs: Mapping[str, Any] | None = None,
    engine: str = "auto",
    device: str = "auto",
    dataset: Any = None,
    warm_start: Any = None,
    tensorboard: bool = False,
    callback: Callback | str | None = None,
    eval_grid: GridLike | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    keep_every: int | None = None,
    **hyperparameters: Any,
) -> TrainingRun | list[TrainingRun]:
    """Trains a policy on a task, under shifts that are drawn afresh for each episode.

    The options for watching a run, from `tensorboard` to `keep_every`, change none of its numbers,
    and may differ when it is resumed. "Every N steps" means at the first row of progress that
    reaches each multiple of N, and at the end.

    Args:
        task_id: A task's id, a task of your own, a sampler, or a task card. The observation of a
            hosted task must be an array or a dict of arrays.
        algo: A name such as `ppo`, `sac` or `rarl`, a subclass of `Learner`, or its `module:Class`.
            `auto` takes `iql` for a data set, `episodic` for a movement primitive, and otherwise
            `ppo`.
        shifts: A list of shifts, the path of a file that holds one, or `path:arm` for a named list
            in a file. The attack `observation/adversarial` aims at the current policy without its
            exploration, and each of its `steps` costs a gradient at every step of the task. It
            needs a native task, continuous actions, and PPO, SAC or a method built on them.
        steps: The steps of the environment, rounded up to whole updates. One step of a
            movement-primitive task is a whole plan, and one of an offline learner is a gradient
            step. The default depends on the algorithm and the task.
        seed: The number from which all the run's randomness follows.
        seeds: A number of seeds, counted from `seed`, or a list of them. Worker processes then
            train a run for each, in `out/SEED`. On a given device, each is byte for byte the run of
            that seed alone. A repeated call keeps the finished seeds, unless `overwrite` is set. If
            a seed fails, its error is raised once the others have ended. A `callback` runs in the
            worker, so it can write files or stop its run, but cannot change your script's
            variables.
        jobs: The number of workers for `seeds`. By default there is one for each core, or one in
            all for runs on an accelerator.
        out: The run's folder. If it holds the same run, unfinished, that run goes on.
        overwrite: Whether to replace a run that `out` already holds.
        resume: Vouches that the unfinished run in `out` had the same code, where that cannot be
            shown.
        progress: Whether to show the current return on standard error.
        transforms: Transforms to put around the task, as in `load`.
        start: Fixes a part of every episode's start, as in `{"goal": [0.1, 0.3]}`.
        task_kwargs: The task's own arguments.
        engine: The physics engine, as in `load`. Under `auto`, an unfinished run goes on with the
            engine that it began with.
        device: `cpu`, `gpu` or `tpu`. `auto` takes the one that is predicted to be faster.
        dataset: The data for an offline learner such as `iql`. It is a Minari data set, its folder
            or its id, a dict of arrays, or a list of episodes.
        warm_start: What to begin with. It is a `TrainingRun` or its folder, a kept checkpoint, a
            policy, a policy file, or the name of a bundled policy.
        tensorboard: Whether to write TensorBoard's files to `out/tensorboard`. They have each
            column of the progress as `train/COLUMN`, and of the evaluations as
            `eval_COLUMN/CONDITION`. A run that began with them keeps writing them when it is
            resumed, and shows each point once.
        callback: A function, or its `module:function`, that gets a `TrainingSnapshot` after each
            row of progress.
        eval_grid: A grid on which to evaluate the policy during the training. With `eval_every`
            alone, it is the task's default grid.
        eval_every: Evaluates every this many steps. With `eval_grid` alone, it is a tenth of the
            run.
        eval_episodes: The episodes in each condition of those evaluations, in place of the grid's.
        keep_every: Keeps a checkpoint in `out/checkpoints/STEPS` every this many steps. Each has a
            `policy.safetensors`, and a `state.safetensors` with the critics, the exploration and
            the running statistics, but without the replay memory and the optimiser.
        **hyperparameters: The algorithm's hyperparameters, such as `gamma=0.99`.

    Returns:
        The finished run, or with `seeds` a list of runs.
    """
    arguments = {name: value for name, value in locals().items() if name not in OF_THE_CALL}
    with together():
        chosen = on_device(device)
    with chosen:
        if seeds is not None:
            options = {"jobs": jobs, "overwrite": overwrite, "resume": resume, "progress": progress}
            return finished_seeds(task_id, arguments, read_seeds(seeds, seed), out, **options)
        with together():
            if jobs is not None:
                raise UsageError("'jobs' shares out several runs; ask for them with 'seeds'.")
            training = training_for(task_id, arguments, seed)
            watchers = watching_for(arguments).watchers(training, out)
        return training.finish(out, overwrite, progress, resume=resume, watchers=watchers)

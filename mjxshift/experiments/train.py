"""`train`: one run of a learner."""

from collections.abc import Iterable, Mapping
from typing import Any

from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.envs.spec import TaskSpec
from mjxshift.files import PathLike
from mjxshift.job import together
from mjxshift.learning.algorithms.registry import AlgoLike
from mjxshift.learning.train import Training, TrainingRun


def train(
    task_id: TaskLike,
    algo: AlgoLike = "ppo",
    shifts: ShiftsLike = (),
    steps: int | None = None,
    seed: int = 0,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    transforms: Iterable[Any] = (),
    start: Mapping[str, Any] | None = None,
    task_kwargs: Mapping[str, Any] | None = None,
    engine: str = "auto",
    **hyperparameters: Any,
) -> TrainingRun:
    """Trains a policy, under shifts that are drawn afresh for each episode.

    Args:
        task_id: an id, a task of your own, a sampler, or a card.
        algo: `ppo`, `sac`, `dqn`, `cmaes` or `episodic`; `auto` takes one that fits the task.
        shifts: a list of shifts, the path of a file that holds one, or `path:arm`.
        steps: steps of the environment, rounded up to whole updates. A black box's step is a plan.
        out: a folder for the policy, the progress and checkpoints. A run that was cut short there
            goes on to the result that it would have had.
        overwrite: whether to replace what `out` holds.
        resume: vouches that the unfinished run in `out` had the same code, where that cannot be
            shown.
        progress: whether to show the current return on standard error.
        transforms: go around the task, as in `load`.
        start: fixes a part of every episode's start, such as the `goal`.
        task_kwargs: the task's own arguments.
    """
    with together():
        spec = TaskSpec.read(task_id, task_kwargs, shifts, transforms, engine)
        training = Training(spec, start, algo, steps, seed, hyperparameters)
    return training.finish(out, overwrite, progress, resume=resume)

"""`compare`: finds or makes the results of each method."""

import dataclasses
import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mjxshift.envs.resolve import TaskLike
from mjxshift.errors import UsageError
from mjxshift.evaluation.compare.files import FILES, write_comparison
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.evaluate import Evaluation, grid_for
from mjxshift.evaluation.results.files import RESULTS, load_result
from mjxshift.evaluation.results.result import Result, grid_of
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.files import PathLike, claim_files
from mjxshift.grids.conditions import Grid
from mjxshift.grids.read import GridLike
from mjxshift.policies.files import RUN_POLICY, describe_policy


def compare(
    methods: Mapping[str, Any] | Sequence[PathLike],
    task_id: TaskLike | None = None,
    grid: GridLike | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    engine: str = "auto",
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
    command: str = "",
    **task_kwargs: Any,
) -> Comparison:
    """Compares methods on paired episodes.

    Each method is one run or a list of them: a `Result`, a result folder, a policy as `evaluate`
    takes it, or a pattern such as `runs/ppo/*`. Policies are evaluated here: on `task_id` or else
    the task that their file names, and on `grid` or else that of a result among the runs.
    In a list of paths, each is a method of its own.
    """
    if not isinstance(methods, Mapping):
        is_list = isinstance(methods, list | tuple)
        if not (is_list and all(isinstance(path, str | os.PathLike) for path in methods)):
            raise UsageError('Name the methods, as in {"old": one_policy, "new": another}.')
        methods = {os.fspath(path): path for path in methods}
    if not methods:
        raise UsageError("Give at least one method to compare.")
    if out is not None:
        claim_files(out, FILES, overwrite)
    afresh = any(option is not None for option in (grid, episodes, seed)) or bool(task_kwargs)
    runs = {method: _runs(method, given, afresh) for method, given in methods.items()}
    stored = {r.run.task: r for given in runs.values() for r in given if isinstance(r, Result)}
    if afresh and all(isinstance(run, Result) for given in runs.values() for run in given):
        raise UsageError("These results are already made: a grid, episodes or a seed cannot apply.")
    plans: dict[int | str, tuple[TaskVariants, Grid]] = {}

    def prepared(policy: Any) -> Evaluation:
        task = task_id if task_id is not None else _task_of(policy, list(stored))
        key = task if isinstance(task, str) else id(task)
        if key not in plans:
            like = stored.get(task) if isinstance(task, str) else None
            variants = TaskVariants(
                task, task_kwargs or (like.run.task_args if like else {}), engine
            )
            like = stored.get(variants.spec.recipe.name)
            given = grid_of(like) if like and grid is None else grid
            plans[key] = variants, grid_for(variants, given, episodes, seed)
        return Evaluation(plans[key][0], policy, plans[key][1], command)

    # Every policy is checked before the first one runs.
    for given in runs.values():
        given[:] = [run if isinstance(run, Result) else prepared(run) for run in given]
    for given in runs.values():
        given[:] = [r if isinstance(r, Result) else r.finish(progress=progress) for r in given]
    comparison = Comparison(runs)
    if out is not None:
        write_comparison(comparison, Path(out), command)
    return comparison


def _runs(method: str, given: Any, afresh: bool) -> list[Any]:
    runs: list[Any] = []
    for source in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(source, str | os.PathLike):
            runs.append(source)
            continue
        name = os.path.expanduser(source)
        is_pattern = glob.escape(name) != name and not os.path.exists(name)
        for path in sorted(glob.glob(name)) if is_pattern else [name]:
            runs.append(_opened(path, afresh))
    if not runs:
        raise UsageError(f"Nothing matches {given!r}, so {method} has no runs.")
    return runs


def _opened(name: str, afresh: bool) -> Any:
    """A folder that holds both a result and a policy counts as the result, unless `afresh`."""
    path = Path(name)
    has_policy = (path / RUN_POLICY).is_file()
    if path.suffix == ".json" or ((path / RESULTS).is_file() and not (afresh and has_policy)):
        result = load_result(path)
        result.run = dataclasses.replace(result.run, policy=f"{result.run.policy} in {name}")
        return result
    if path.is_dir() and not has_policy:
        raise UsageError(f"The folder {path} holds neither {RESULTS} nor {RUN_POLICY}.")
    return name


def _task_of(policy: Any, known: Sequence[str]) -> str:
    if isinstance(policy, str) and os.path.exists(policy):
        path = Path(policy) / RUN_POLICY if os.path.isdir(policy) else policy
        if task := describe_policy(path)["task"]:
            return task
    if len(known) != 1:
        raise UsageError(f"{policy} is no result or policy file that names a task. Give the task.")
    return known[0]

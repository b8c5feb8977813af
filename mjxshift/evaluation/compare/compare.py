"""`compare`: finds or makes the results of each method."""

import dataclasses
import glob
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mjxshift.devices import on_device
from mjxshift.envs.resolve import TaskLike
from mjxshift.errors import UsageError
from mjxshift.evaluation.compare.files import FILES, MORE_TABLES, write_comparison
from mjxshift.evaluation.compare.sameness import check_same_tasks, is_of_policy
from mjxshift.evaluation.compare.spreads import check_statistic
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.trainings import training_of
from mjxshift.evaluation.evaluate import Evaluation, grid_for
from mjxshift.evaluation.results.files import RESULTS, load_result
from mjxshift.evaluation.results.result import Result, grid_of
from mjxshift.evaluation.run.journal import JOURNAL
from mjxshift.evaluation.run.variants import TaskVariants, device_and_arguments
from mjxshift.files import PathLike
from mjxshift.grids.conditions import Grid
from mjxshift.grids.read import GridLike
from mjxshift.job import is_first, together, writing_to
from mjxshift.learning.run_folder import CHECKPOINT
from mjxshift.physics.selection import HOSTED
from mjxshift.policies.brax_networks import is_brax
from mjxshift.policies.files import RUN_POLICY
from mjxshift.policies.find import is_one_policy, open_policy
from mjxshift.policies.provenance import provenance_of
from mjxshift.tasks.originals.ids import original_id


@dataclasses.dataclass(frozen=True)
class _Retrained:
    """A training run's folder that still holds the result of an earlier policy."""

    folder: str
    result: Result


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
    observation: str | None = None,
    statistic: str = "interval",
    remarks: Sequence[str] = (),
    device: str | None = None,
    **task_kwargs: Any,
) -> Comparison:
    """Compares methods on paired episodes, which are episodes with the same seeds.

    Results are refused, with the reason, if they differ in their grids, seeds, numbers of episodes,
    task arguments, models, task code or sets of tasks. A difference that need not change a number,
    such as an attribute of a hosted environment, only draws a warning. Results that version 0.1
    wrote hold no fingerprints of their task's model and code, so those cannot be checked.

    A folder with a policy and that policy's result counts as the result, unless you give a grid,
    episodes, a seed, an observation or task arguments. If the policy was trained again since, it is
    evaluated afresh, with a warning. A folder with an unfinished training or evaluation is refused.
    A run that a method is given twice counts once, with a warning.

    Args:
        methods: A mapping from each method's name to one run or a list of runs. A run is a
            `Result`, a result folder, a policy as `evaluate` takes it, or a pattern such as
            `runs/ppo/*`. In a plain list of paths, each path is a method of its own. Policies are
            evaluated here, and those with networks of one shape share a compilation.
        task_id: The task for the policies. The default is the task that each one's file names.
        grid: The grid for the policies. The default is that of a result among the runs, or else
            the task's default grid.
        episodes: As in `evaluate`, and so are `seed`, `engine`, `progress`, `observation`,
            `device` and the task's arguments.
        out: A folder for the tables, the figures and the report.
        overwrite: Whether to replace a comparison that `out` holds.
        command: A command line to note in the report.
        statistic: What the tables and curves show: `interval`, `std` or `iqm`.
        remarks: Sentences of your own to put under the tables.
    """
    check_statistic(statistic)
    if not isinstance(methods, Mapping):
        is_list = isinstance(methods, list | tuple)
        if not (is_list and all(isinstance(path, str | os.PathLike) for path in methods)):
            raise UsageError('Name the methods, as in {"old": one_policy, "new": another}.')
        methods = {os.fspath(path): path for path in methods}
    if not methods:
        raise UsageError("Give at least one method to compare.")
    device, arguments = device_and_arguments(task_id, task_kwargs, device)
    with on_device(device), writing_to(out, FILES + MORE_TABLES, overwrite):
        with together():
            runs, sources = _prepared(
                methods, task_id, grid, episodes, seed, engine, command, observation, arguments
            )
        for given in runs.values():
            given[:] = [r if isinstance(r, Result) else r.finish(progress=progress) for r in given]
        found = {
            run: training_of(run, source if isinstance(source, str) else None)
            for method, given in runs.items()
            for run, source in zip(given, sources[method], strict=True)
        }
        comparison = Comparison(runs, statistic, {run: one for run, one in found.items() if one})
        comparison.remarks += [remarks] if isinstance(remarks, str) else remarks
        with together():
            if out is not None and is_first():
                write_comparison(comparison, Path(out), command)
    return comparison


def _prepared(
    methods: Mapping[str, Any],
    task_id: TaskLike | None,
    grid: GridLike | None,
    episodes: int | None,
    seed: int | None,
    engine: str,
    command: str,
    observation: str | None,
    task_kwargs: Mapping[str, Any],
) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """Returns each method's runs as results, or as evaluations that are checked and yet to run;
    and what was given for each, with the patterns expanded."""
    options = grid, episodes, seed, observation
    afresh = any(option is not None for option in options) or bool(task_kwargs)
    sources = {method: _sources(method, given) for method, given in methods.items()}
    runs: dict[str, list[Any]] = {method: [] for method in methods}
    for method, given in sources.items():
        for source in given:
            runs[method].append(_opened(source, afresh) if isinstance(source, str) else source)
    # Policies follow a current result or, without one, the result that one of them has outdated.
    listed = [run for given in runs.values() for run in given]
    models = [run.result for run in listed if isinstance(run, _Retrained)]
    stored = {r.run.task: r for r in (*models, *listed) if isinstance(r, Result)}
    if afresh and all(isinstance(run, Result) for given in runs.values() for run in given):
        raise UsageError(
            "These results are already made: a grid, episodes, a seed or an observation "
            "cannot apply."
        )
    plans: dict[int | str, tuple[TaskVariants, Grid]] = {}

    def prepared(policy: Any) -> Evaluation:
        policy = policy.folder if isinstance(policy, _Retrained) else policy
        task = task_id if task_id is not None else _task_of(policy, list(stored))
        key = task if isinstance(task, str) else id(task)
        if key not in plans:
            like = stored.get(task) if isinstance(task, str) else None
            arguments = task_kwargs or (like.run.bare_task_args if like else {})
            variants = TaskVariants(task, arguments, _engine_beside(like, engine), (), observation)
            like = stored.get(variants.spec.recipe.name)
            given = grid_of(like) if like and grid is None else grid
            plans[key] = variants, grid_for(variants, given, episodes, seed)
        return Evaluation(plans[key][0], policy, plans[key][1], command)

    for given in runs.values():
        given[:] = [run if isinstance(run, Result) else prepared(run) for run in given]
    check_same_tasks(
        {
            method: [run.run if isinstance(run, Result) else run.info for run in given]
            for method, given in runs.items()
        }
    )
    return runs, sources


def _sources(method: str, given: Any) -> list[Any]:
    runs: list[Any] = []
    is_list = isinstance(given, list | tuple) and not is_one_policy(given)
    for source in given if is_list else [given]:
        if not isinstance(source, str | os.PathLike):
            runs.append(source)
            continue
        name = os.path.expanduser(source)
        is_pattern = glob.escape(name) != name and not os.path.exists(name)
        runs += sorted(glob.glob(name)) if is_pattern else [name]
    if not runs:
        raise UsageError(f"Nothing matches {given!r}, so {method} has no runs.")
    return runs


def _opened(name: str, afresh: bool) -> Any:
    """A folder with a policy and that policy's result counts as the result, unless `afresh`."""
    path = Path(name)
    has_policy = (path / RUN_POLICY).is_file()
    if not has_policy and (path / CHECKPOINT).is_file():
        raise UsageError(f"The training in {path} has not finished. Repeat its command first.")
    if path.suffix == ".json" or ((path / RESULTS).is_file() and not (afresh and has_policy)):
        if any(path.glob(f"{JOURNAL}*")):
            raise UsageError(
                f"An evaluation that replaces {path / RESULTS} has not finished. Repeat its "
                "command first or, to compare the old result, name that file."
            )
        result = load_result(path)
        if has_policy and not is_of_policy(result, path / RUN_POLICY):
            warnings.warn(
                f"{path / RESULTS} is of another policy than {path / RUN_POLICY}, which is "
                "evaluated afresh. To compare that result instead, name its file.",
                stacklevel=4,
            )
            return _Retrained(name, result)
        result.run = dataclasses.replace(result.run, policy=f"{result.run.policy} in {name}")
        return result
    if path.is_dir() and not (has_policy or is_brax(path)):
        holds_runs = any(any(path.glob(f"*/{file}")) for file in (RESULTS, RUN_POLICY))
        remedy = f' For the runs inside it, give "{path / "*"}".' if holds_runs else ""
        raise UsageError(f"The folder {path} holds neither {RESULTS} nor {RUN_POLICY}.{remedy}")
    return name


def _task_of(policy: Any, known: Sequence[str]) -> str:
    is_path = isinstance(policy, str) and os.path.exists(policy)
    if is_path and (task := provenance_of(open_policy(policy)).task):
        return task
    if len(known) != 1:
        raise UsageError(f"{policy} is no result or policy file that names a task. Give the task.")
    return known[0]


def _engine_beside(stored: Result | None, engine: str) -> str:
    """Policies meet a stored result on its own engine, which `auto` might not take again."""
    if engine != "auto" or stored is None:
        return engine
    if stored.engine == HOSTED and original_id(stored.run.task):
        return HOSTED
    return stored.engine if stored.engine in ("fused", "mujoco") else engine

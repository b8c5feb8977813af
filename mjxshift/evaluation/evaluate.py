"""`evaluate`: a policy over a grid."""

import contextlib
import importlib.metadata
import platform
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjxshift.devices import on_device
from mjxshift.envs.identity import task_digests
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError
from mjxshift.evaluation.report import REPORT
from mjxshift.evaluation.results.files import EPISODES, RESULTS, write_episodes, write_results
from mjxshift.evaluation.results.result import Result, RunInfo, grouped_warnings, some_names
from mjxshift.evaluation.run.batches import Recorder
from mjxshift.evaluation.run.identity import RunIdentity
from mjxshift.evaluation.run.journal import Journal
from mjxshift.evaluation.run.processes import gather
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants, device_and_arguments
from mjxshift.files import PathLike, claim_files
from mjxshift.grids.conditions import Grid
from mjxshift.grids.default import default_grid
from mjxshift.grids.read import GridLike, read_grid
from mjxshift.job import check_agreement, is_first, together, writing_to
from mjxshift.policies.find import find_policy
from mjxshift.policies.identity import PolicyIdentity, policy_identity
from mjxshift.progress_bar import progress_bar
from mjxshift.terminal import printable
from shifts import ShiftWarning
from shifts.arguments import convert

_PACKAGES = ("mjxshift", "mujoco", "jax", "gymnasium")


def evaluate(
    task_id: TaskLike,
    policy: Any = None,
    grid: GridLike | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    engine: str = "auto",
    *,
    shifts: ShiftsLike = (),
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    batch_size: int | None = None,
    observation: str | None = None,
    device: str | None = None,
    **task_kwargs: Any,
) -> Result:
    """Runs `policy` in every condition of `grid`, on the same seeds, and returns all episodes.

    Everything is checked before the first episode runs, and a mistake raises `UsageError`.

    Args:
        task_id: An id from `mjxshift list`, any Gymnasium id or environment, a task of your own,
            `module:callable`, or a task card. With a finite `TaskSampler`, each condition meets
            each of the sampler's starts once.
        policy: A JAX function of one observation, a `Policy`, a policy file, an ONNX file, a
            training run's folder, `module:callable`, or the name of a bundled variant such as
            `sb3`. The default is the task's bundled policy.
        grid: The path of a grid file, or a mapping with such a file's content. Without one, the
            task's default grid is used.
        episodes: The number of episodes in each condition. The default is the grid's, or 20.
        seed: Episode i of every condition has the seed `seed + i`. The default is the grid's, or
            10000.
        engine: The physics engine: `auto`, `fused`, `mujoco` or `mjx`. With `hosted`, a task of
            Meta-World, DeepMind Control or Adroit runs its original code instead.
        shifts: A list of shifts, a file of them, or `file:arm`. Without a grid, they form the
            condition `shifted`, which runs beside `nominal`. With a grid, they go before the
            shifts of every condition, so that no condition is nominal.
        out: A folder for the result files and the report. A run that was cut short there goes on
            where it stopped. While a run writes to a folder, any other that wants to write there
            is refused.
        overwrite: Whether to replace what `out` holds. A run that was begun with `overwrite` also
            goes on where it stopped when it is repeated.
        resume: States that the unfinished run in `out` had the same code as this one, where
            mjxshift cannot show that itself.
        progress: Whether to show a progress bar on a terminal.
        batch_size: The number of episodes that run side by side on a core or device. The default
            follows from the engine and the device's memory.
        observation: The entry of a dict observation that a policy of one array reads. By default
            it is the only entry of the policy's size.
        device: `cpu`, `gpu` or `tpu`. The default, `auto`, takes the one that is predicted to be
            faster.
        **task_kwargs: The task's arguments, and `transforms` as in `load`. By default the task
            gets the transforms that the policy was trained with.
    """
    device, arguments = device_and_arguments(task_id, task_kwargs, device)
    with together(), on_device(device):
        variants = TaskVariants(task_id, arguments, engine, shifts, observation)
        planned = grid_for(variants, grid, episodes, seed)
        evaluation = Evaluation(variants, policy, planned, at_once=batch_size)
    return evaluation.finish(out, overwrite, progress, batch_size, resume)


def grid_for(
    variants: TaskVariants, grid: GridLike | None, episodes: int | None, seed: int | None
) -> Grid:
    if episodes is None and variants.sampler and variants.sampler.starts.tables:
        episodes = None if variants.sampler.endless else variants.sampler.starts.count
    grid = stated_grid(variants, grid)
    if grid is None and variants.shifts:
        shifted = {"name": "shifted", "shifts": variants.shifts}
        return read_grid({"grid": [{"name": "nominal"}, shifted]}, episodes, seed)
    grid = default_grid(variants.spec.context()) if grid is None else grid
    return read_grid(grid, episodes, seed, variants.shifts)


def stated_grid(variants: TaskVariants, grid: GridLike | None) -> GridLike | None:
    """Returns the grid given, or else that of a sampler or an experiment card, if there is one."""
    if variants.sampler and variants.sampler.grid:
        if grid is not None:
            raise UsageError("The sampler's conditions are the grid; give no other.")
        return variants.sampler.grid.as_mapping()
    return variants.card.experiment if grid is None else grid


class Evaluation:
    """Making one checks all its inputs; `finish` simulates. `at_once` is as for `Run`."""

    def __init__(
        self,
        variants: TaskVariants,
        policy: Any,
        grid: Grid,
        command: str = "",
        at_once: int | None = None,
    ) -> None:
        found, source = find_policy(policy, variants.spec.recipe.name)
        self.run = run = Run(variants, grid, found, _checked_size(at_once))
        for text in run.notes.doubts:
            warnings.warn(printable(text), stacklevel=3)
        for text, names in grouped_warnings(run.notes.warnings).items():
            warnings.warn(printable(f"{some_names(names)}: {text}"), ShiftWarning, stacklevel=3)
        self._variants = variants
        self._policy = policy_identity(*run.fitted_policy) if run.size else PolicyIdentity("")
        specs = variants.specs(grid.conditions)
        shifts = (shift for condition in grid.conditions for shift in condition.shifts)
        device, physics_device = run.device_names
        self.info = RunInfo(
            task=variants.spec.recipe.name,
            task_args=variants.task_args,
            engine=run.engine,
            policy=source,
            policy_digest=self._policy.digest,
            grid=grid.name,
            seed=grid.seed,
            episodes=grid.episodes,
            device=device,
            physics_device=physics_device,
            versions=package_versions(),
            command=command,
            task_digests=task_digests([specs[key] for key in sorted(specs)], shifts),
            policy_transforms=run.policy_transforms,
            observation=run.observation,
        )

    def finish(
        self,
        out: PathLike | None = None,
        overwrite: bool = False,
        progress: bool = False,
        batch_size: int | None = None,
        resume: bool = False,
    ) -> Result:
        run, batch_size = self.run, _checked_size(batch_size)
        identity = RunIdentity(self.info, self._policy, self._variants, run.grid, batch_size)
        if jax.process_count() > 1:
            check_agreement(identity.shared)
        with writing_to(out):
            with together():
                journal = None if out is None else self._journal(out, identity, overwrite, resume)
            with together(), contextlib.ExitStack() as stack:
                recorders: list[Recorder] = []
                if journal is not None:
                    recorders.append(stack.enter_context(contextlib.closing(journal.open())).add)
                if progress and is_first():
                    recorders.append(stack.enter_context(_show_progress(run, self.info.task)))
                run.execute(recorders, batch_size)
            gather(run.table)
            result = Result(self.info, run.results())
            if journal is not None:
                with together():
                    if is_first():
                        write_folder(result, journal.path.parent)
                journal.path.unlink(missing_ok=True)
        return result

    def _journal(
        self, out: PathLike, identity: RunIdentity, overwrite: bool, resume: bool
    ) -> Journal:
        journal = Journal(Path(out), identity, self.run.table, overwrite, resume)
        if is_first():
            # Beside a journal of this very run, these are the files that it was about to replace.
            claim_files(out, (RESULTS, EPISODES, REPORT), overwrite or journal.goes_on)
        return journal


def write_folder(result: Result, folder: Path) -> None:
    # Matplotlib is slow to import.
    from mjxshift.evaluation.report.contents import write_report

    write_episodes(result, folder)
    write_results(result, folder)
    write_report(result, folder)


def _checked_size(batch_size: Any) -> int | None:
    size: int | None = convert("batch_size", batch_size, int | None)
    if size is not None and size < 1:
        raise UsageError(f"'batch_size' must be 1 or more, not {size}.")
    return size


def package_versions() -> Mapping[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        # A checkout that is on the path without being installed has no version.
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


@contextlib.contextmanager
def _show_progress(run: Run, task: str) -> Iterator[Recorder]:
    with progress_bar("{task.completed:,}/{task.total:,} episodes") as bar:
        done = int(np.count_nonzero(run.table.done))
        line = bar.add_task(task, total=run.size // jax.process_count(), completed=done)
        yield lambda rows, columns: bar.advance(line, len(rows))

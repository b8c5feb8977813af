"""Whether a grid fits a task, before there is a policy to run in it."""

import contextlib
import warnings

from mjxshift.core.spaces import zeros_in
from mjxshift.envs.resolve import TaskLike
from mjxshift.errors import UsageError, located
from mjxshift.evaluation.evaluate import Evaluation, grid_for
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.grids.conditions import Grid
from mjxshift.policies.task_spaces import spaces_of
from shifts import NeedsActor, ShiftWarning

_MAX_FAULTS = 10


def check_grid(task: TaskLike, grid: Grid | None, episodes: int | None) -> str:
    """Plans the evaluation of a policy that does nothing. Returns the task's name in results."""
    variants = TaskVariants(task, {}, "auto")
    planned = grid_for(variants, grid, episodes, None)
    nothing = zeros_in(spaces_of(variants.spec)[1])
    try:
        # Only what is said of the shifts holds for the policies to come.
        with warnings.catch_warnings(record=True) as caught:
            Evaluation(variants, lambda obs: nothing, planned)
    except UsageError as error:
        raise UsageError("\n".join(_faults(variants, planned)) or str(error)) from error
    for one in caught:
        if one.category is ShiftWarning:
            warnings.warn(one.message, stacklevel=2)
    return variants.spec.recipe.name


def _faults(variants: TaskVariants, grid: Grid) -> list[str]:
    """An evaluation names only the first condition that does not fit."""
    faults: dict[str, str] = {}
    for condition in grid.conditions:
        try:
            spec = variants.of(condition).replace(shifts=condition.shifts)
            with located(condition.place or condition.name), contextlib.suppress(NeedsActor):
                if spec.recipe.hosted:
                    with spec.closing(spec.hosted(warn=lambda text: None)):
                        continue
                spec.stack(warn=lambda text: None)
        except UsageError as error:
            faults.setdefault(condition.sweep or condition.name, str(error))
        if len(faults) == _MAX_FAULTS:
            break
    return list(faults.values())

"""Before any training, a data set is read into one table and checked against the task.

It is refused in these cases.

- It has other shapes or action bounds than the task, or transforms that the task lacks.
- It was recorded with an `ObserveDraws` that was not given as a mapping, since only that form also
  runs without the shifts.
- It holds NaN or an infinite number. The error names the field, the episode and the step.
- It is cut short, damaged, or from a `collect` that did not finish.
- It would take more than 16 GiB, at 4 bytes for each number of a step and of its next observation.

There is a warning if it was recorded on another task with the same spaces, with other arguments, or
through Gymnasium's wrappers. Actions beyond the bounds are clipped, also with a warning.
"""

import dataclasses
import hashlib
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError, located
from mjxshift.learning.algorithms.off_policy import MAX_MEMORY_BYTES
from mjxshift.learning.networks.actions import Continuous
from mjxshift.learning.networks.inputs import InputVector
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.offline.sources import Source, Steps
from mjxshift.policies.provenance import Provenance, doubts_about, missing_transforms
from mjxshift.wrappers.filter import Filter
from mjxshift.wrappers.observe_draws import ObserveDraws
from shifts.spaces import shapes_in

_OWN_TASK = "Train on the task that it was recorded on, with the same arguments and transforms."
_ROUNDING = 1e-4


@dataclasses.dataclass(frozen=True)
class Dataset:
    """What a learner has read.

    Attributes:
        table: a row for each step: the policy's inputs, the action from -1 to 1, the next
            inputs, the reward, 1 for a termination, and 1 if the next row goes on from this one.
        reward_size, best_reward: the rewards' root mean square, and the highest of them.
        facts: what a run's configuration notes of it, with a digest of the table.
    """

    table: np.ndarray
    obs_moments: Moments
    reward_size: float
    best_reward: float
    facts: Mapping[str, Any]


def check_origin(source: Source, spec: TaskSpec) -> None:
    """Equal spaces do not make equal tasks: Walker2d has those of HalfCheetah."""
    for doubt in doubts_about(spec, source.provenance, f"{source.name} was recorded"):
        warnings.warn(doubt, stacklevel=2)
    recorded, present = source.provenance.without_costs, spec.all_transforms
    for caveat in recorded.caveats:
        warnings.warn(f"{source.name} {caveat}", stacklevel=2)
    for one in recorded.transforms:
        if isinstance(one, ObserveDraws) and not isinstance(one.names, Mapping):
            raise UsageError(
                f"{source.name} shows draws that the task has only under its shifts. Record it "
                "with ObserveDraws({NAME: the value without a shift}), and give `train` the same."
            )
    if missing_transforms(recorded, present):
        raise UsageError(
            f"{source.name} was recorded with transforms that the task here lacks. Give these, in "
            f"this order, as 'transforms' (--transform): {'; '.join(recorded.texts)}"
        )
    ours = Provenance(transforms=tuple(one for one in present if isinstance(one, Filter)))
    if added := [text for text in ours.without_costs.texts if text not in recorded.texts]:
        warnings.warn(
            f"Transforms are not applied to a data set, so it must already hold what "
            f"{', '.join(added)} gives.",
            stacklevel=2,
        )


def read_dataset(
    source: Source, observations: gymnasium.Space, inputs: InputVector, actions: Continuous
) -> Dataset:
    size, columns = inputs.size, 2 * inputs.size + actions.size + 3
    with located(source.name):
        if not source.size:
            raise UsageError("it holds no steps.")
        if (needed := 4 * source.size * columns) > MAX_MEMORY_BYTES:
            raise UsageError(
                f"its {source.size:,} steps would take {needed / 2**30:,.1f} GiB on this task; "
                f"the limit is {MAX_MEMORY_BYTES // 2**30}."
            )
        table, filled, found, returns = np.empty((source.size, columns), np.float32), 0, 0, []
        shapes = shapes_in(observations)
        for steps in source.read():
            rows = _rows(steps, shapes, inputs, actions)[steps.usable]
            if (found := found + len(steps.rewards)) <= source.size:
                table[filled : filled + len(rows), :-1] = rows
                filled += len(rows)
            returns.append(steps.rewards.sum(dtype=float))
        if found != source.size:
            cause = "is cut short" if found < source.size else "was not finished"
            raise UsageError(f"it {cause}: it lists {source.size:,} steps, and holds {found:,}.")
        if not filled:
            raise UsageError("none of its steps has a next observation.")
        _check_bounds(source.action_space, actions.space)
    table = table[:filled]
    _rescale_actions(table[:, size : size + actions.size], actions, source.name)
    # By the numbers themselves, since arrays may come in any order.
    is_next = (table[:-1, size + actions.size : -3] == table[1:, :size]).all(1)
    table[:, -1] = np.append(is_next & (table[:-1, -2] == 0), False)
    facts: dict[str, Any] = {"id": source.id, "steps": filled}
    if source.in_episodes:
        facts |= {"episodes": len(returns), "mean_return": float(f"{np.mean(returns):.7g}")}
    if source.shifts is not None:
        origin = source.provenance
        facts |= {"task": origin.task, "task_args": origin.task_args, "shifts": source.shifts}
    facts |= {"digest": hashlib.sha256(table.data).hexdigest()[:16]}
    reward_size = float(np.sqrt(_mean_square(table[:, -3:-2])[0]))
    best_reward = float(table[:, -3].max())
    return Dataset(table, _moments(table[:, :size]), reward_size or 1.0, best_reward, facts)


def _rows(steps: Steps, shapes: Any, inputs: InputVector, actions: Continuous) -> np.ndarray:
    parts = {
        "observations": _inputs(steps.observations, shapes, inputs),
        "actions": _columns(steps.actions, actions.space.shape, "actions"),
        "next observations": _inputs(steps.next_observations, shapes, inputs),
        "rewards": _columns(steps.rewards, (), "rewards"),
        "terminations": _columns(steps.terminations, (), "terminations"),
    }
    for name, part in parts.items():
        if not np.isfinite(part).all():
            row, column = np.argwhere(~np.isfinite(part))[0]
            value = "NaN" if np.isnan(part[row, column]) else "an infinite number"
            place = " of ".join(filter(None, [f"step {row:,}", steps.place]))
            raise UsageError(f"its {name} hold {value}, first at {place}.")
    parts["terminations"] = parts["terminations"] != 0
    return np.hstack(list(parts.values()))


def _inputs(obs: Any, shapes: Any, inputs: InputVector) -> np.ndarray:
    """Joins the entries as `InputVector.of` does. A log may hold just the one that is read."""
    if not isinstance(shapes, dict):
        if isinstance(obs, dict):
            raise UsageError(
                f"its observations are a dict of {sorted(obs)}, and the task's are one array. "
                f"{_OWN_TASK} To read only some entries, set 'actor_obs'."
            )
        return _columns(obs, inputs.shape, "observations")
    keys = inputs.keys or sorted(shapes)
    if not isinstance(obs, dict):
        obs = {keys[0]: obs} if len(keys) == 1 else {}
    if lacking := [key for key in keys if key not in obs]:
        raise UsageError(
            f"its observations lack the task's entries {lacking}. {_OWN_TASK} To read only some "
            "entries, set 'actor_obs'."
        )
    if nested := [key for key in keys if not jax.tree_util.all_leaves([obs[key], shapes[key]])]:
        raise UsageError(f"the entries {nested} are not arrays. Choose others with 'actor_obs'.")
    return np.hstack([_columns(obs[k], shapes[k].shape, f"observations[{k!r}]") for k in keys])


def _columns(array: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    if [n for n in array.shape[1:] if n != 1] != [n for n in shape if n != 1]:
        raise UsageError(
            f"its {name} have the shape {array.shape[1:]}, and the task's {shape}. {_OWN_TASK}"
        )
    return array.reshape(len(array), -1)


def _check_bounds(theirs: gymnasium.Space | None, ours: gymnasium.spaces.Box) -> None:
    if theirs is None:
        return
    is_box = isinstance(theirs, gymnasium.spaces.Box)
    bounds = np.reshape([theirs.low, theirs.high], (2, *ours.shape)) if is_box else np.nan  # type: ignore[attr-defined]
    # A log without bounds may only have left them unsaid.
    if not (np.isclose(bounds, [ours.low, ours.high]) | np.isinf(bounds)).all():
        raise UsageError(f"its actions are in {theirs}, and the task's in {ours}. {_OWN_TASK}")


def _rescale_actions(actions: np.ndarray, units: Continuous, name: str) -> None:
    """In place. Loggers often keep an action as it was before the environment clipped it."""
    centre, radius = units.centre_and_radius
    actions -= centre
    actions /= np.where(radius > 0, radius, 1)
    if beyond := np.count_nonzero((np.abs(actions) > 1 + _ROUNDING).any(1)):
        warnings.warn(
            f"{name} has actions beyond the task's bounds in {beyond:,} of {len(actions):,} steps, "
            f"up to {np.abs(actions).max():.3g} times as far. They are clipped.",
            stacklevel=2,
        )
    np.clip(actions, -1, 1, out=actions)


def _mean_square(columns: np.ndarray) -> np.ndarray:
    """In double precision, and without a copy of the table."""
    return np.einsum("ij,ij->j", columns, columns, dtype=float) / len(columns)


def _moments(obs: np.ndarray) -> Moments:
    mean = obs.mean(0, dtype=float)
    # What never varies in the data would otherwise be scaled up hugely once it does.
    variance = np.where(np.ptp(obs, 0) > 0, np.maximum(_mean_square(obs) - mean**2, 0), 1)
    return Moments(*jax.device_put([np.float32(one) for one in (mean, variance, 1)]))

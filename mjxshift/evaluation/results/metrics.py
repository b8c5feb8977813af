"""`result.metrics[name]` has these metrics for a condition of n episodes.

A metric that does not apply is absent. The entry `intervals` has the 95% bounds of those that have
any.

| Field | Meaning |
|---|---|
| `return_mean`, `return_std`, `return_min` | The standard deviation divides by n. |
| `cvar` | The mean of the lowest `ceil(n / 10)` returns. |
| `iqm` | The mean without the lowest and the highest `floor(n / 4)` returns. |
| `score` | `100 (return_mean - min) / (max - min)`, unclipped, with the task's two anchors. |
| `normalized_return` | A hundredth of the score. |
| `difference` | The mean of the return minus the nominal return on the same seed. |
| `retention` | The score over the nominal score or, without anchors, the ratio of the returns. |
| `success_rate` | The share of episodes whose `info` ever had a true `success` or `is_success`. |
| `cost_mean` | The mean of each episode's summed `info["cost"]`. |
| `constraint_violation` | The share of episodes with any cost. |
| `metric/<name>` | The mean of a task's own metric. The tables show `metric/terminated`. |
| `n_episodes`, `episode_length_mean` | The number of episodes, and their mean number of steps. |
| `diverged` | The number of episodes that blew up. |
| `unphysical` | The number in which a draw made a mass or a size zero or negative. |
| `unconverged` | The number in which the constraint solver gave up at some step. |

The built-in anchors are RobustRLlib's, which for the locomotion tasks are D4RL's. `retention` is
absent unless the nominal figure is positive and its interval has no negative values. It is negative
where a shift takes the figure below zero.

If a condition's shifts are exactly those of some other conditions taken together, `parts` names
those conditions. `predicted` is the nominal score times their retentions, which is what you would
expect if the shifts did not interact, and `gap` is the score found minus that. The three are absent
if a part's retention is negative.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.condition_result import FLAGS, nominal_of
from mjxshift.evaluation.results.counting import CountedCondition
from mjxshift.json_values import meaning

CVAR_SHARE = 0.1

Metrics = dict[str, Any]

_CONDITIONS_AT_ONCE = 500
_MAX_COMPOUND_SHIFTS = 8


def condition_metrics(results: Sequence[CountedCondition]) -> dict[str, Metrics]:
    """Returns the metrics by condition; `intervals` holds the 95% bounds of those that have any."""
    sound = [result for result in results if result.basis.is_sound]
    nominal, found = nominal_of(sound), dict[str, Metrics]()
    for first in range(0, len(sound), _CONDITIONS_AT_ONCE):
        some = sound[first : first + _CONDITIONS_AT_ONCE]
        found |= dict(zip((r.condition.name for r in some), _measure(some, nominal), strict=True))
    if nominal and can_be_retained(nominal):
        for compound, parts in compounds(sound):
            _add_prediction(found[compound.condition.name], compound, parts, nominal)
    return {r.condition.name: _marked(found.get(r.condition.name, {}), r) for r in results}


def can_be_retained(nominal: CountedCondition) -> bool:
    """A ratio to a figure below zero ranks backwards, and to one that may be zero has no bounds."""
    values = nominal.performance
    low, _ = bootstrap.interval(bootstrap.resampled_means(values), len(values))
    return bool(values.mean() > 0 and not low < 0)


def _marked(metrics: Metrics, result: CountedCondition) -> Metrics:
    if result.skipped:
        return {"skipped": result.skipped}
    marks: Metrics = {name: getattr(result.basis, name) for name in FLAGS}
    marks |= {"runaway": list(result.runaway)} if result.runaway else {}
    marks |= {"no_effect": True} if result.no_effect else {}
    return {"n_episodes": result.basis.episodes} | metrics | marks


def set_metric(metrics: Metrics, name: str, value: float, bounds: Any = None) -> None:
    """JSON has no NaN, so what is not finite is left out."""
    if math.isfinite(value):
        metrics[name] = float(value)
        if bounds is not None and all(map(math.isfinite, bounds)):
            metrics.setdefault("intervals", {})[name] = [float(bound) for bound in bounds]


def set_mean(metrics: Metrics, name: str, values: np.ndarray) -> None:
    """Sets the mean of one value for each episode, with its bounds."""
    bounds = bootstrap.interval(bootstrap.resampled_means(values), len(values))
    set_metric(metrics, name, values.mean(), bounds)


def _measure(
    results: Sequence[CountedCondition], nominal: CountedCondition | None
) -> list[Metrics]:
    returns = np.stack([result.returns for result in results])
    n, ordered = returns.shape[1], np.sort(returns)
    metrics: list[Metrics] = [{} for _ in results]

    def add(name: str, statistic: Callable[[np.ndarray], np.ndarray], rows: Any = None) -> None:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = statistic(np.ones((n, 1)))[:, 0]
            bounds = bootstrap.interval(bootstrap.resampled(statistic, n), n)
        rows = rows or range(len(results))
        for row, value, pair in zip(rows, values, bounds.tolist(), strict=True):
            set_metric(metrics[row], name, value, pair)

    def add_mean(name: str, values: Sequence[Any], is_share: bool = False) -> None:
        rows = [row for row, column in enumerate(values) if column is not None and column.ndim == 1]
        stacked = np.array([values[row] for row in rows], float).reshape(-1, n)
        if is_share:
            for row, share in zip(rows, stacked.mean(1), strict=True):
                set_metric(metrics[row], name, share, bootstrap.share_interval(share, n))
        elif rows:
            add(name, lambda counts: stacked @ counts / n, rows)

    def add_own_metric(name: str) -> None:
        """Nothing says which way is worse, so it is the mean of the sound episodes."""
        columns = [result.columns.get(name) for result in results]
        add_mean(name, columns)
        for found, result, column in zip(metrics, results, columns, strict=True):
            if result.basis.diverged and column is not None and column.ndim == 1:
                set_mean(found, name, column[~result.diverged])

    centred = returns - returns.mean(1, keepdims=True)
    add_mean("return_mean", list(returns))
    add("return_std", lambda c: np.sqrt(np.abs(centred**2 @ c / n - (centred @ c / n) ** 2)))
    add("cvar", lambda c: ordered @ bootstrap.rank_weights(c, 0, math.ceil(CVAR_SHARE * n - 1e-9)))
    add("iqm", lambda c: ordered @ bootstrap.rank_weights(c, n // 4, n - n // 4))
    add_mean("episode_length_mean", [result.lengths for result in results])
    add_mean("success_rate", [result.successes for result in results], is_share=True)
    costs = [result.columns.get("cost") for result in results]
    add_mean("cost_mean", costs)
    violations = [
        r.diverged | (r.columns["cost"] > 0) if "cost" in r.columns else None for r in results
    ]
    add_mean("constraint_violation", violations, is_share=True)
    for name in dict.fromkeys(k for result in results for k in result.prefixed("metric/")):
        add_own_metric(f"metric/{name}")
    if nominal is not None:
        add_mean("difference", list(returns - nominal.returns))
        # Another task may have scores where the nominal one has returns.
        alike = [row for row, r in enumerate(results) if bool(r.scale) == bool(nominal.scale)]
        if alike and can_be_retained(nominal):
            performance = np.stack([results[row].performance for row in alike])
            add("retention", lambda c: performance @ c / (nominal.performance @ c), alike)

    for found, result, lowest in zip(metrics, results, ordered[:, 0], strict=True):
        set_metric(found, "return_min", lowest)
        if nominal is not None and nominal is not result and nominal.basis.diverged:
            found["nominal_diverged"] = nominal.basis.diverged
        if result.scale is not None:
            offset, factor = result.scale
            bounds = found.get("intervals", {}).get("return_mean", [math.nan])
            for name, unit in (("score", factor), ("normalized_return", factor / 100)):
                scaled = sorted((bound - offset) * unit for bound in bounds)
                set_metric(found, name, (found["return_mean"] - offset) * unit, scaled)
    return metrics


def compounds(
    results: Sequence[CountedCondition],
) -> Iterator[tuple[CountedCondition, list[CountedCondition]]]:
    """Yields each condition whose shifts are exactly those of some others, with these parts."""
    plain = [r for r in results if not r.condition.task_key]
    if len({len(r.condition.shifts) for r in plain} - {0}) < 2:
        return
    keys = [tuple(sorted(map(meaning, result.condition.shifts))) for result in plain]
    by_shifts = dict(zip(reversed(keys), reversed(plain), strict=True))

    def split(shifts: tuple[str, ...], most: int) -> list[CountedCondition] | None:
        """Takes the smallest parts that cover `shifts`."""
        if not shifts:
            return []
        for size in range(min(most, len(shifts))):
            for others in itertools.combinations(range(1, len(shifts)), size):
                part = tuple(shifts[i] for i in (0, *others))
                rest = tuple(s for i, s in enumerate(shifts) if i and i not in others)
                if part in by_shifts and (found := split(rest, most)) is not None:
                    return [by_shifts[part], *found]
        return None

    for result, shifts in zip(plain, keys, strict=True):
        if 2 <= len(shifts) <= _MAX_COMPOUND_SHIFTS and (parts := split(shifts, len(shifts) - 1)):
            yield result, parts


def _add_prediction(
    metrics: Metrics,
    compound: CountedCondition,
    parts: Sequence[CountedCondition],
    nominal: CountedCondition,
) -> None:
    """If shifts did not interact, the compound would keep the product of their retentions."""
    table = np.stack([result.performance for result in (compound, nominal, *parts)])
    n = table.shape[1]
    # Two retentions below zero would predict a gain.
    if (table[2:].mean(1) < 0).any():
        return

    def predict(means: np.ndarray) -> np.ndarray:
        prediction = means[1] * np.prod(means[2:] / means[1], 0)
        return np.stack([prediction, means[0] - prediction])

    with np.errstate(divide="ignore", invalid="ignore"):
        bounds = bootstrap.interval(predict(bootstrap.resampled_means(table)), n)
    metrics["parts"] = [part.condition.name for part in parts]
    for name, value, pair in zip(("predicted", "gap"), predict(table.mean(1)), bounds, strict=True):
        set_metric(metrics, name, value, pair)

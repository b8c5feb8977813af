"""The metrics of each condition, with their intervals."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.json_values import meaning

CVAR_SHARE = 0.1
FLAGS = ("diverged", "unphysical", "unconverged")

Metrics = dict[str, Any]

_CONDITIONS_AT_ONCE = 500
_MAX_COMPOUND_SHIFTS = 8


def nominal_of(results: Sequence[ConditionResult]) -> ConditionResult | None:
    return next((r for r in results if r.condition.is_nominal and not r.skipped), None)


def condition_metrics(results: Sequence[ConditionResult]) -> dict[str, Metrics]:
    """Returns the metrics by condition; `intervals` holds the 95% bounds of those that have any."""
    ran = [result for result in results if not result.skipped]
    nominal, found = nominal_of(ran), dict[str, Metrics]()
    for first in range(0, len(ran), _CONDITIONS_AT_ONCE):
        some = ran[first : first + _CONDITIONS_AT_ONCE]
        found |= dict(zip((r.condition.name for r in some), _measure(some, nominal), strict=True))
    if nominal and nominal.performance.mean() > 0:
        for compound, parts in compounds(ran):
            _add_prediction(found[compound.condition.name], compound, parts, nominal)
    return {r.condition.name: found.get(r.condition.name, {"skipped": r.skipped}) for r in results}


def set_metric(metrics: Metrics, name: str, value: float, bounds: Any = None) -> None:
    """JSON has no NaN, so what is not finite is left out."""
    if math.isfinite(value):
        metrics[name] = float(value)
        if bounds is not None and all(map(math.isfinite, bounds)):
            metrics.setdefault("intervals", {})[name] = [float(bound) for bound in bounds]


def _measure(results: Sequence[ConditionResult], nominal: ConditionResult | None) -> list[Metrics]:
    returns = np.stack([result.returns for result in results])
    n, ordered = returns.shape[1], np.sort(returns)
    metrics: list[Metrics] = [{"n_episodes": n} for _ in results]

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

    centred = returns - returns.mean(1, keepdims=True)
    add_mean("return_mean", list(returns))
    add("return_std", lambda c: np.sqrt(np.abs(centred**2 @ c / n - (centred @ c / n) ** 2)))
    add("cvar", lambda c: ordered @ bootstrap.rank_weights(c, 0, math.ceil(CVAR_SHARE * n - 1e-9)))
    add("iqm", lambda c: ordered @ bootstrap.rank_weights(c, n // 4, n - n // 4))
    add_mean("episode_length_mean", [result.lengths for result in results])
    add_mean("success_rate", [result.successes for result in results], is_share=True)
    costs = [result.columns.get("cost") for result in results]
    add_mean("cost_mean", costs)
    add_mean("constraint_violation", [None if c is None else c > 0 for c in costs], is_share=True)
    for name in dict.fromkeys(k for result in results for k in result.prefixed("metric/")):
        add_mean(f"metric/{name}", [result.columns.get(f"metric/{name}") for result in results])
    if nominal is not None:
        add_mean("difference", list(returns - nominal.returns))
        # A ratio to a nominal figure that is not positive would rank the conditions backwards.
        if nominal.performance.mean() > 0:
            performance = np.stack([result.performance for result in results])
            add("retention", lambda counts: performance @ counts / (nominal.performance @ counts))

    for found, result, lowest in zip(metrics, results, ordered[:, 0], strict=True):
        set_metric(found, "return_min", lowest)
        for name in FLAGS:
            found[name] = int(np.count_nonzero(result.columns[name]))
        if result.scale is not None:
            offset, factor = result.scale
            bounds = found.get("intervals", {}).get("return_mean", [math.nan])
            for name, unit in (("score", factor), ("normalized_return", factor / 100)):
                scaled = sorted((bound - offset) * unit for bound in bounds)
                set_metric(found, name, (found["return_mean"] - offset) * unit, scaled)
    return metrics


def compounds(
    results: Sequence[ConditionResult],
) -> Iterator[tuple[ConditionResult, list[ConditionResult]]]:
    """Yields each condition whose shifts are exactly those of some others, with these parts."""
    plain = [r for r in results if not r.condition.task_key]
    if len({len(r.condition.shifts) for r in plain} - {0}) < 2:
        return
    keys = [tuple(sorted(map(meaning, result.condition.shifts))) for result in plain]
    by_shifts = dict(zip(reversed(keys), reversed(plain), strict=True))

    def split(shifts: tuple[str, ...], most: int) -> list[ConditionResult] | None:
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
    compound: ConditionResult,
    parts: Sequence[ConditionResult],
    nominal: ConditionResult,
) -> None:
    """If shifts did not interact, the compound would keep the product of their retentions."""
    table = np.stack([result.performance for result in (compound, nominal, *parts)])
    n = table.shape[1]

    def predict(means: np.ndarray) -> np.ndarray:
        prediction = means[1] * np.prod(means[2:] / means[1], 0)
        return np.stack([prediction, means[0] - prediction])

    with np.errstate(divide="ignore", invalid="ignore"):
        bounds = bootstrap.interval(predict(bootstrap.resampled_means(table)), n)
    metrics["parts"] = [part.condition.name for part in parts]
    for name, value, pair in zip(("predicted", "gap"), predict(table.mean(1)), bounds, strict=True):
        set_metric(metrics, name, value, pair)

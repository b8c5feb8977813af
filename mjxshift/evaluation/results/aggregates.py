"""Metrics across the conditions of a run."""

from collections.abc import Sequence

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.metrics import Metrics, set_metric

UNLABELLED = "other"


def by_axis(results: Sequence[ConditionResult]) -> dict[str, list[ConditionResult]]:
    """Groups the shifted conditions that ran; those without an axis or a channel go together."""
    axes: dict[str, list[ConditionResult]] = {}
    for result in results:
        if not (result.skipped or result.condition.is_nominal):
            axes.setdefault(result.axis or UNLABELLED, []).append(result)
    return axes


def axis_means(
    results: Sequence[ConditionResult], what: str = "performance"
) -> dict[str, np.ndarray]:
    """Returns, for each axis, every episode seed's mean over the conditions of that axis."""
    return {
        axis: np.mean([getattr(result, what) for result in members], 0)
        for axis, members in by_axis(results).items()
    }


def summary_metrics(results: Sequence[ConditionResult]) -> Metrics:
    """`shifted_return` and `shifted_score` average within each axis, and then over the axes."""
    ran = [result for result in results if not result.skipped]
    metrics: Metrics = {}
    if not ran:
        return metrics
    scored = all(result.scale for result in ran)
    _average(metrics, "return_mean_avg", [result.returns for result in ran])
    _worst(metrics, "worst_case_return", [result.returns for result in ran])
    _average(metrics, "shifted_return", list(axis_means(ran, "returns").values()))
    _area(metrics, ran)
    if scored:
        normalized = [result.performance / 100 for result in ran]
        _average(metrics, "normalized_return_avg", normalized)
        _worst(metrics, "worst_case_normalized", normalized)
        _average(metrics, "shifted_score", list(axis_means(ran).values()))
    metrics["worst_condition"] = min(ran, key=lambda result: result.returns.mean()).condition.name
    metrics["diverged"] = sum(int(result.diverged.sum()) for result in ran)
    return metrics


def axis_metrics(results: Sequence[ConditionResult]) -> dict[str, Metrics]:
    axes = {}
    for axis, members in by_axis(results).items():
        metrics: Metrics = {"n_conditions": len(members)}
        _average(metrics, "return_mean", [member.returns for member in members])
        _worst(metrics, "worst_case_return", [member.returns for member in members])
        _area(metrics, members)
        if all(member.scale for member in members):
            _average(metrics, "score", [member.performance for member in members])
        axes[axis] = metrics
    return axes


def _average(metrics: Metrics, name: str, rows: Sequence[np.ndarray]) -> None:
    if len(rows):
        values = np.mean(rows, 0)
        bounds = bootstrap.interval(bootstrap.resampled_means(values), len(values))
        set_metric(metrics, name, values.mean(), bounds)


def _worst(metrics: Metrics, name: str, rows: Sequence[np.ndarray]) -> None:
    table = np.stack(rows)
    n, parts = table.shape[1], np.array_split(table, 1 + len(table) // 1000)
    lowest = np.min([bootstrap.resampled_means(part).min(0) for part in parts], 0)
    set_metric(metrics, name, table.mean(1).min(), bootstrap.interval(lowest, n))


def _area(metrics: Metrics, results: Sequence[ConditionResult]) -> None:
    """The trapezoid integral of the return over the severity, divided by the severity's span."""
    graded = [(r.severity, r.returns) for r in results if r.severity is not None]
    graded.sort(key=lambda pair: pair[0])
    if graded and (span := graded[-1][0] - graded[0][0]):
        severities, returns = zip(*graded, strict=True)
        _average(metrics, "auc", [np.trapezoid(returns, severities, axis=0) / span])

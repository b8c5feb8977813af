"""These metrics are taken across conditions.

`result.axes[axis]` has those of one axis. Shifted conditions without an axis form the axis `other`.

- `return_mean` and `score` are means over the axis's `n_conditions` conditions, and
  `worst_case_return` is the mean return of the lowest.
- `auc` is the area under the curve of `return_mean` against `severity`, by the trapezoid rule,
  divided by the span of the severities. Without an `axis` label, only conditions with the same
  kinds of shifts form a curve, and an axis of several curves has no `auc`.

`result.summary` has those of the whole run.

- `shifted_return` and `shifted_score` are means over the axes' means, as in RobustRLlib's tables.
- `return_mean_avg` and `normalized_return_avg` are means over all conditions, nominal included.
- `worst_condition`, `worst_case_return` and `worst_case_normalized` describe the lowest condition.
  One in which every episode diverged is lower than any other. Of equals, a shifted one is named.
- `auc` is the mean over the curves. If there is only one curve, a nominal condition with a
  `severity` lies on it too.

Both also have the summed counts of `diverged`, `unphysical` and `unconverged` episodes. `skipped`
and `no_effect` list the names of such conditions, if there are any.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.condition_result import AnyResult, ConditionResult
from mjxshift.evaluation.results.counting import CountedCondition, basis_of
from mjxshift.evaluation.results.metrics import Metrics, set_mean, set_metric

UNLABELLED = "other"


def by_axis(results: Iterable[AnyResult]) -> dict[str, list[AnyResult]]:
    """Groups the shifted conditions; those without an axis or a channel go together."""
    axes: dict[str, list[AnyResult]] = {}
    for result in results:
        if not result.condition.is_nominal:
            axes.setdefault(result.axis or UNLABELLED, []).append(result)
    return axes


def by_curve(results: Iterable[AnyResult]) -> dict[str, list[AnyResult]]:
    """Groups the shifted conditions whose severities lie on one scale.

    An `axis` label says that they do. Without one, they must have the same kinds of shifts.
    """
    curves = {}
    for axis, members in by_axis(r for r in results if r.severity is not None).items():
        kinds: dict[str, list[AnyResult]] = {}
        for member in members:
            kinds.setdefault(_kind(member), []).append(member)
        for kind, curve in kinds.items():
            curves[f"{axis}: {kind}" if kind and len(kinds) > 1 else axis] = curve
    return curves


def _kind(result: ConditionResult) -> str:
    if "axis" in result.condition.labels:
        return ""
    parts = (
        (shift.get("target"), shift.get("mode"), (shift.get("params") or {}).get("param"))
        for shift in result.condition.shifts
    )
    return " + ".join("/".join(str(name) for name in names if name) for names in parts)


def ranked(results: Iterable[CountedCondition]) -> list[CountedCondition]:
    """Returns those that ran, weakest first. Of equals, the nominal one comes last."""
    ran = [result for result in results if not result.skipped]
    scored = all(result.scale for result in ran)
    return sorted(ran, key=lambda r: (_level(r, scored), r.condition.is_nominal, r.no_effect))


def are_level(results: Iterable[CountedCondition]) -> bool:
    """Whether several conditions ran, and none did worse than another."""
    ran = [result for result in results if not result.skipped]
    scored = all(result.scale for result in ran)
    return len(ran) > 1 and len({_level(result, scored) for result in ran}) == 1


def _level(result: CountedCondition, scored: bool) -> tuple[bool, float, int]:
    basis, values = result.basis, result.performance if scored else result.returns
    return basis.is_sound, values.mean() if basis.is_sound else 0, -basis.diverged


def summary_metrics(results: Sequence[CountedCondition]) -> Metrics:
    """`shifted_return`, `shifted_score` and `auc` are means over the axes."""
    ran = [result for result in results if not result.skipped]
    if not ran:
        return {}
    metrics: Metrics = {}
    scored, axes = all(result.scale for result in ran), by_axis(ran).values()
    if any(result.basis.is_sound for result in ran):
        _average(metrics, "return_mean_avg", [result.returns for result in ran])
        _worst(metrics, "worst_case_return", [result.returns for result in ran], ran)
        if scored:
            normalized = [result.performance / 100 for result in ran]
            _average(metrics, "normalized_return_avg", normalized)
            _worst(metrics, "worst_case_normalized", normalized, ran)
    if any(member.basis.is_sound for members in axes for member in members):
        _average(metrics, "shifted_return", [np.mean([m.returns for m in a], 0) for a in axes])
        if scored:
            scores = [np.mean([member.performance for member in members], 0) for members in axes]
            _average(metrics, "shifted_score", scores)
    curves = list(by_curve(ran).values())
    if len(curves) == 1:
        curves[0] += [r for r in ran if r.condition.is_nominal and r.severity is not None]
    _area(metrics, curves)
    metrics["worst_condition"] = ranked(ran)[0].condition.name
    return metrics | basis_of(results).marks


def axis_metrics(results: Sequence[CountedCondition]) -> dict[str, Metrics]:
    """Has the axes of which some condition ran."""
    axes = {}
    for axis, members in by_axis(results).items():
        ran, basis = [member for member in members if not member.skipped], basis_of(members)
        metrics: Metrics = {"n_conditions": len(ran)}
        if basis.is_sound:
            _average(metrics, "return_mean", [member.returns for member in ran])
            _worst(metrics, "worst_case_return", [member.returns for member in ran], ran)
            if len(curves := list(by_curve(ran).values())) == 1:
                _area(metrics, curves)
            if all(member.scale for member in ran):
                _average(metrics, "score", [member.performance for member in ran])
        if ran:
            axes[axis] = metrics | basis.marks
    return axes


def _average(metrics: Metrics, name: str, rows: Sequence[np.ndarray]) -> None:
    set_mean(metrics, name, np.mean(rows, 0))


def _worst(
    metrics: Metrics, name: str, rows: Sequence[np.ndarray], ran: Sequence[CountedCondition]
) -> None:
    """A condition without a sound episode gives the lowest sound return, which has no bounds."""
    table = np.stack(rows)
    n, parts = table.shape[1], np.array_split(table, 1 + len(table) // 1000)
    lowest = np.min([bootstrap.resampled_means(part).min(0) for part in parts], 0)
    bounds = bootstrap.interval(lowest, n) if all(one.basis.is_sound for one in ran) else None
    set_metric(metrics, name, table.mean(1).min(), bounds)


def _area(metrics: Metrics, curves: Sequence[Sequence[CountedCondition]]) -> None:
    """The mean over the curves of the return's trapezoid integral, over the severity's span."""
    areas, is_sound = [], False
    for curve in curves:
        levels: dict[float, list[np.ndarray]] = {}
        for result in curve:
            levels.setdefault(result.severity or 0, []).append(result.returns)
        if len(severities := sorted(levels)) > 1:
            returns = [sum(levels[severity]) / len(levels[severity]) for severity in severities]
            areas.append(np.trapezoid(np.array(returns), severities, axis=0) / np.ptp(severities))
            is_sound |= any(result.basis.is_sound for result in curve)
    if is_sound:
        _average(metrics, "auc", areas)

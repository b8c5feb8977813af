"""Results that are written down, not simulated."""

import numpy as np

from mjxshift.evaluation.results.condition_result import FLAGS, ConditionResult
from mjxshift.evaluation.results.result import Result, RunInfo
from mjxshift.grids.conditions import Condition
from tests.toys import scale


def condition(name, returns=None, labels=None, shifts=None, anchors=None, warnings=(), **columns):
    """It is shifted unless it is called nominal, and skipped without returns."""
    shifts = shifts or (() if name == "nominal" else (scale(name, 2),))
    defined = Condition(name, tuple(shifts), labels={"axis": name} if labels is None else labels)
    if returns is None:
        return ConditionResult(defined, {}, anchors, "no gradients")
    given = {"return": np.array(returns, float), "length": np.ones(len(returns), int)}
    given |= {flag: np.array(columns.pop(flag, [0] * len(returns)), bool) for flag in FLAGS}
    given |= {name: np.array(values) for name, values in columns.items()}
    return ConditionResult(defined, given, anchors, warnings=warnings)


def result(*conditions, task="toy", policy="policy", engine="analytic"):
    episodes = max(len(one.returns) for one in conditions)
    run = RunInfo(task, {}, engine, policy, policy, "", 0, episodes)
    return Result(run, {one.condition.name: one for one in conditions})

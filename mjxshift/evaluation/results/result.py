"""What `evaluate` returns."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.evaluation.results.aggregates import axis_metrics, summary_metrics
from mjxshift.evaluation.results.condition_result import FLAGS, ConditionResult, nominal_of
from mjxshift.evaluation.results.counting import CountedCondition, counted
from mjxshift.evaluation.results.metrics import Metrics, condition_metrics
from mjxshift.grids.conditions import Grid
from mjxshift.json_values import meaning
from mjxshift.terminal import printable


@dataclasses.dataclass(frozen=True)
class RunInfo:
    """What is needed to run an evaluation again.

    Attributes:
        policy, policy_digest: where the policy came from, and a fingerprint of it.
        grid: the grid's name; the conditions themselves are part of the result.
        device, physics_device: where the policy and the task's code ran, and where the physics did.
        task_digests: fingerprints of the task's `model`, `code` and `sampler`, as far as known.
        policy_transforms: those that the policy was trained with and ran with, in words.
        observation: the entry of a dict observation that the policy read, if it read just one.
    """

    task: str
    task_args: Mapping[str, Any]
    engine: str
    policy: str
    policy_digest: str
    grid: str
    seed: int
    episodes: int
    device: str = ""
    versions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    command: str = ""
    task_digests: Mapping[str, str] = dataclasses.field(default_factory=dict)
    policy_transforms: list[str] = dataclasses.field(default_factory=list)
    observation: str = ""
    physics_device: str = ""

    @property
    def where(self) -> str:
        """The devices in words."""
        is_apart = self.physics_device not in ("", self.device)
        return self.device + f", with the physics on {self.physics_device}" * is_apart

    @property
    def bare_task_args(self) -> dict[str, Any]:
        """`task_args` without transforms that were given only because the policy needs them."""
        left_out = "transforms" if self.policy_transforms else None
        return {name: value for name, value in self.task_args.items() if name != left_out}

    def has_arguments_of(self, other: "RunInfo") -> bool:
        pairs = (self.task_args, other.task_args), (self.bare_task_args, other.bare_task_args)
        return any(meaning(ours) == meaning(theirs) for ours, theirs in pairs)


def policy_words(policy: str, observation: str) -> str:
    return f"{policy} (reads {observation})" if observation else policy


class Result(Mapping[str, ConditionResult]):
    """What `evaluate` returns: a mapping from each condition's name to its episodes.

    The conditions are in the grid's order. `result.run` records what is needed to repeat the
    evaluation, such as the `task`, `engine`, `policy`, `seed` and package `versions`.
    """

    def __init__(self, run: RunInfo, conditions: Mapping[str, ConditionResult]) -> None:
        self.run, self._conditions = run, dict(conditions)

    def __getitem__(self, name: str) -> ConditionResult:
        if name not in self._conditions:
            raise KeyError(unknown_name("condition", name, self._conditions))
        return self._conditions[name]

    def __contains__(self, name: object) -> bool:
        return name in self._conditions

    def __iter__(self) -> Iterator[str]:
        return iter(self._conditions)

    def __len__(self) -> int:
        return len(self._conditions)

    # A mapping would compare its arrays, which have no single truth value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        run = self.run
        return f"<Result of {run.task} on {run.engine}: {len(self)} x {run.episodes} episodes>"

    @property
    def engine(self) -> str:
        return self.run.engine

    @functools.cached_property
    def ran(self) -> list[ConditionResult]:
        """The conditions that were not skipped."""
        return [result for result in self._conditions.values() if not result.skipped]

    @functools.cached_property
    def nominal(self) -> ConditionResult | None:
        return nominal_of(self.ran)

    @functools.cached_property
    def is_scored(self) -> bool:
        return bool(self.ran) and all(result.scale for result in self.ran)

    @functools.cached_property
    def counted(self) -> dict[str, CountedCondition]:
        """The episodes as the metrics count them, with the lowest sound return if they diverged."""
        return dict(zip(self, counted(list(self._conditions.values())), strict=True))

    @functools.cached_property
    def metrics(self) -> dict[str, Metrics]:
        """A dict of metrics for each condition's name, with 95% bounds under `intervals`."""
        return condition_metrics(list(self.counted.values()))

    @functools.cached_property
    def axes(self) -> dict[str, Metrics]:
        """A dict of metrics for each axis of the grid."""
        return axis_metrics(list(self.counted.values()))

    @functools.cached_property
    def summary(self) -> Metrics:
        """The metrics of the whole run."""
        return summary_metrics(list(self.counted.values()))

    @functools.cached_property
    def warnings(self) -> dict[str, list[str]]:
        """Each warning, with the conditions that it is about."""
        return grouped_warnings({name: result.warnings for name, result in self.items()})

    def table(self, condition: str) -> dict[str, np.ndarray]:
        """Returns a condition's episodes as flat columns; an array drawn takes one per element."""
        result, flat = self[condition], {}
        first = ("return", "length", "success", "cost", *FLAGS)
        ordered = {name: result.columns[name] for name in first if name in result.columns}
        for name, values in {**ordered, **result.columns}.items():
            for index in itertools.product(*map(range, values.shape[1:])):
                suffix = f"[{','.join(map(str, index))}]" if index else ""
                flat[name.removeprefix("drawn/") + suffix] = values.T[index[::-1]]
        episodes = np.arange(len(result.returns))
        return {"episode": episodes, "seed": self.run.seed + episodes, **flat}

    def frame(self) -> Any:
        """Returns a pandas data frame with a row for each episode."""
        try:
            import pandas
        except ImportError as error:
            raise UsageError("A data frame needs pandas: pip install pandas") from error
        frames = []
        for c in (result.condition for result in self.ran):
            # A swept value may be a list, which pandas would deal out among the episodes.
            shared = {"condition": c.name, **c.labels, **c.point}
            repeated = {name: [value] * self.run.episodes for name, value in shared.items()}
            frames.append(pandas.DataFrame(repeated | self.table(c.name)))
        frames = frames or [pandas.DataFrame({"return": []})]
        return pandas.concat(frames, ignore_index=True).astype({"return": float})


def grid_of(result: Result) -> Grid:
    conditions = tuple(one.condition for one in result.values())
    return Grid(conditions, result.run.episodes, result.run.seed, result.run.grid)


def grouped_warnings(by_condition: Mapping[str, Any]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name, texts in by_condition.items():
        for text in texts:
            grouped.setdefault(text, []).append(name)
    return grouped


def some_names(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + more

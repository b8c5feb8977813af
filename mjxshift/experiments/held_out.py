"""With `eval_grid` or `eval_every`, a run evaluates its policy on a grid as it trains.

The grid is checked before the training starts, and on a native task it is compiled once. Unless the
run names a device, each evaluation chooses its own, as `evaluate` does.

`evaluations.csv` and `TrainingRun.evaluations` have a row for each condition of each evaluation.
The columns are `steps`, `condition`, `nominal` (1 or 0), `episodes`, `mean_return`, `std_return`,
`score`, `mean_length`, `success_rate`, `mean_cost` and `diverged`. The figures are those of
`evaluate`. One that does not exist is empty in the file, and NaN in Python.
"""

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.evaluation.evaluate import Evaluation, grid_for
from mjxshift.evaluation.results.files import csv_text
from mjxshift.evaluation.results.result import Result
from mjxshift.evaluation.run.groups import Group
from mjxshift.evaluation.run.processes import gather
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.files import write_atomically
from mjxshift.fingerprints import digest_of
from mjxshift.grids.read import GridLike
from mjxshift.job import from_first_process, together
from mjxshift.json_values import canonical
from mjxshift.learning.run_folder import EVALUATED, EVALUATIONS
from mjxshift.learning.train import MAX_ROWS, Training
from mjxshift.learning.watching import LiveRun, Watcher
from mjxshift.policies.policy import FunctionPolicy, KeyedPolicy, MemoryPolicy
from mjxshift.wrappers.auto_reset import AutoReset
from mjxshift.wrappers.filter import actor_inside
from mjxshift.wrappers.fixed_start import FixedStart
from shifts import Stack
from shifts.modes.attack import Attack, ChangingActor
from shifts.pytree import ByIdentity
from shifts.spec import as_spec

# The checkpoint's header holds them all.
MAX_EVALUATION_ROWS = 100_000
_HOLDS_WEIGHTS_IN_CODE = (FunctionPolicy, KeyedPolicy, MemoryPolicy)
_FIGURES = {
    "mean_return": "return_mean",
    "std_return": "return_std",
    "score": "score",
    "mean_length": "episode_length_mean",
    "success_rate": "success_rate",
    "mean_cost": "cost_mean",
}


class HeldOut(Watcher):
    """Without `every` it evaluates nothing, and only keeps the file of a resumed run in order."""

    def __init__(
        self, training: Training, grid: GridLike | None, every: int | None, episodes: int | None
    ) -> None:
        self._every, self._written = every, 0
        self.facts: dict[str, Any] = {"eval_every": every, "eval_grid": None}
        if every is None:
            return
        self._evaluator, self.files = _Evaluator(training, grid, episodes), [EVALUATIONS]
        planned, learner = self._evaluator.grid, training.learner
        self.facts["eval_grid"] = digest_of(canonical(planned.as_mapping()))
        times = min(learner.steps // every + 1, learner.num_updates, MAX_ROWS)
        if times * len(planned.conditions) > MAX_EVALUATION_ROWS:
            raise UsageError(
                f"{times:,} evaluations of {len(planned.conditions):,} conditions make more than "
                f"{MAX_EVALUATION_ROWS:,} rows. Raise 'eval_every', or give a smaller grid."
            )

    def see(self, run: LiveRun) -> None:
        rows = run.notes.setdefault(EVALUATED, []) if self._every else run.notes.get(EVALUATED, [])
        is_done = bool(rows) and rows[-1]["steps"] == run.steps
        if self._every and run.is_due(self._every) and not is_done:
            self._note_grid(run.notes)
            rows = run.notes[EVALUATED] = rows + _rows(self._evaluator(run), run.steps)
        if len(rows) > self._written:
            self._written = len(rows)
            with together():
                if run.folder is not None:
                    write_atomically(run.folder.path / EVALUATIONS, _as_csv(rows))

    end = see

    def _note_grid(self, notes: dict[str, Any]) -> None:
        if notes.setdefault("eval_grid", self.facts["eval_grid"]) != self.facts["eval_grid"]:
            notes["eval_grid"] = self.facts["eval_grid"]
            warnings.warn(
                f"Up to step {notes[EVALUATED][-1]['steps']:,} this run was evaluated on another "
                f"grid. Those rows stay in {EVALUATIONS}.",
                stacklevel=2,
            )


class _Evaluator:
    """Making one checks the grid against the task and the learner's kind of policy."""

    def __init__(self, training: Training, grid: GridLike | None, episodes: int | None) -> None:
        spec = training.spec
        if spec.recipe.borrowed:
            raise UsageError(
                "An evaluation would disturb the one environment that the run trains in. Give the "
                "task as its id, or as a function that makes it."
            )
        transforms = [FixedStart(training.start)] if training.start else []
        transforms += [one for one in spec.transforms if one is not AutoReset]
        arguments = {**spec.arguments, "transforms": transforms}
        self._variants = TaskVariants(spec.card, arguments, spec.engine)
        self.grid = grid_for(self._variants, grid, episodes, None)
        self._info = Evaluation(self._variants, training.blank_policy(), self.grid).info
        self._first: dict[tuple[str, ...], Group] = {}

    def __call__(self, live: LiveRun) -> Result:
        """The processes of a job share the episodes, and all get the result."""
        policy = live.compiled.own_policy(live.leaves)
        if isinstance(policy, _HOLDS_WEIGHTS_IN_CODE):
            policy = live.compiled.policy(live.leaves, checked=False)
        # Where each process trains by itself, unlike machines round their way to unlike policies.
        policy = jax.device_put(from_first_process(jax.device_get(policy)))
        with together():
            run = Run(self._variants, self.grid, policy)
            if not isinstance(policy, _HOLDS_WEIGHTS_IN_CODE):
                run.groups = list(map(self._reusing_programs, run.groups))
            run.execute()
        gather(run.table)
        return Result(self._info, run.results())

    def _reusing_programs(self, group: Group) -> Group:
        """Within a run only the weights change, so a user's own task needs no new trace either."""
        if any(_has_own_actor(shift) for one in group.conditions for shift in one.shifts):
            return group
        names = tuple(condition.name for condition in group.conditions)
        if names not in self._first:
            numbers = _following(group.numbers, self._variants.of(group.conditions[0]))
            self._first[names] = dataclasses.replace(
                group, numbers=numbers, key=group.key or object()
            )
        return dataclasses.replace(self._first[names], policy=group.policy)


def _has_own_actor(shift: Mapping[str, Any]) -> bool:
    return as_spec(shift).params.get("actor") is not None


def _following(numbers: Stack, spec: TaskSpec) -> Stack:
    """Has the attacks aim at the policy that the programs are given, not at a copy within them."""
    actor = ByIdentity(ChangingActor(lambda now: actor_inside(now.actor, spec.all_transforms)))

    def is_attack(node: Any) -> bool:
        return isinstance(node, Attack)

    return jax.tree.map(
        lambda node: node.replace(actor=actor) if is_attack(node) else node,
        numbers,
        is_leaf=is_attack,
    )


def _rows(result: Result, steps: int) -> list[dict[str, Any]]:
    return [
        {
            "steps": steps,
            "condition": name,
            "nominal": int(result[name].condition.is_nominal),
            "episodes": int(metrics.get("n_episodes", 0)),
            **{column: metrics.get(figure, math.nan) for column, figure in _FIGURES.items()},
            "diverged": int(metrics.get("diverged", 0)),
        }
        for name, metrics in result.metrics.items()
    ]


def _as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return None if math.isnan(value) else float(f"{value:.7g}")

    return csv_text([list(rows[0]), *(list(map(cell, row.values())) for row in rows)])

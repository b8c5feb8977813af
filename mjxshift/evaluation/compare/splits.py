"""The train and test splits show how methods do inside and outside the range that they trained on.

All methods are scored on the same two sets of conditions, so that their columns can be compared. A
condition with `split: train` or `split: test` goes where its label says. Any other shifted
condition is held against each run's training shifts:

- It is *inside* if it edits a parameter within the bounds of a training shift with the same
  `param`, `index` and `operation`, or if it is that very shift.
- It is *outside* if it edits the parameter wholly beyond those bounds, or changes something that no
  training shift changes.
- Anything else is *not known*. Examples are a partial overlap, a `gauss` edit or a schedule in
  training, another `index`, a related parameter such as `body_mass` beside `body_density`, noise of
  another size, and the target of the method's own adversary.

The range of an `adr` run is that of its shifts, which it never passes and may not reach. With `adr`
or a `ramp`, what lies between no edit and the bounds is not known. Nothing is known for a run with
a task sampler, a warm start, or another task or task arguments. A learner of your own is taken to
train under its `shifts` alone.

The train split has the conditions that are inside for every run that has any inside. The test split
has those that are outside for every run that has any outside. The rest are in neither, and a note
names them. Without labels, there are splits only if some run has a condition inside. So beside a
method that trains from 0.9 to 1.1, plain PPO's train score is also that at 0.9 and 1.1.

A method that trained on conditions of the test split is marked, and is never bold there. One whose
range is not known is marked too, unless labels made the split.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mjxshift.evaluation.compare.ranges import is_inside
from mjxshift.evaluation.compare.trainings import TrainingRecord
from mjxshift.evaluation.results.result import Result, some_names

TRAIN, TEST = "train split", "test split"
SEEN, UNTOLD = "trained inside the test range", "training range unknown"


class Groups:
    """Groups the conditions across their axes.

    Attributes:
        quartiles, splits: the names of the conditions, by row of the table.
        notes: sentences on conditions that were left out.
    """

    def __init__(
        self, runs: Mapping[str, Sequence[Result]], trainings: Mapping[Result, TrainingRecord]
    ) -> None:
        self._runs = runs
        self._all = [run for results in runs.values() for run in results]
        self._conditions = {name: one.condition for run in self._all for name, one in run.items()}
        self._shifted = [name for name, one in self._conditions.items() if not one.is_nominal]
        self._inside = {
            run: {n: is_inside(trainings.get(run), self._conditions[n]) for n in self._shifted}
            for run in self._all
        }
        self.notes: list[str] = []
        self._derived: set[str] = set()
        self.quartiles = self._quartiles()
        self.splits = self._splits()

    def test_mark(self, method: str) -> str:
        """Says if the test split is not, or may not be, outside the method's training."""
        verdicts = [
            (self._inside[run].get(name), name in self._derived)
            for run in self._runs[method]
            for name in self.splits.get(TEST, ())
        ]
        if any(inside for inside, _ in verdicts):
            return SEEN
        return UNTOLD if (None, True) in verdicts else ""

    def _labels(self, key: str) -> dict[str, Any]:
        """A run whose grid lacked a label takes that of the others."""
        found: dict[str, set[Any]] = {}
        for run in self._all:
            for name, one in run.items():
                if key in one.condition.labels:
                    found.setdefault(name, set()).add(one.condition.labels[key])
        if unlike := [name for name, labels in found.items() if len(labels) > 1]:
            self.notes.append(
                f"The runs' grids disagree on the {key} of {some_names(unlike)}, so it has none."
            )
        return {name: labels.pop() if len(labels) == 1 else None for name, labels in found.items()}

    def _quartiles(self) -> dict[str, list[str]]:
        labels, rows = self._labels("quartile"), dict[str, list[str]]()
        for name in self._shifted:
            if (label := labels.get(name)) is not None:
                text = f"{label:g}" if isinstance(label, float) else str(label)
                number = text.upper().removeprefix("Q")
                row = f"Q{number}" if number.isdecimal() else f"quartile {text}"
                rows.setdefault(row, []).append(name)
        return {row: rows[row] for row in sorted(rows, key=lambda row: (len(row), row))}

    def _splits(self) -> dict[str, list[str]]:
        """A run with no condition inside its range has no say in the train split, and one with
        none outside has none in the test split: either would leave that split empty."""
        labels, verdicts = self._labels("split"), list(self._inside.values())
        rows = {
            row: [name for name in self._conditions if labels.get(name) == label]
            for row, label in ((TRAIN, "train"), (TEST, "test"))
        }
        if any(True in one.values() for one in verdicts):
            for row, wanted in ((TRAIN, True), (TEST, False)):
                voters = [one for one in verdicts if wanted in one.values()]
                for name in self._shifted if voters else ():
                    is_free = name not in labels and name not in self._derived
                    if is_free and all(one[name] is wanted for one in voters):
                        rows[row].append(name)
                        self._derived.add(name)
        placed = {name for names in rows.values() for name in names}
        if placed and (left := [name for name in self._shifted if name not in placed]):
            self.notes.append(
                f"In neither split: {some_names(left)}. They have no label, and lie inside only "
                "some of the training ranges, or that cannot be told."
            )
        return {row: names for row, names in rows.items() if names}

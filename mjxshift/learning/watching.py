"""The one way of watching a `Training`: after each row of progress, and at its end."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mjxshift.learning.compiled import CompiledLearner
from mjxshift.learning.progress import Row
from mjxshift.learning.run_folder import RunFolder
from mjxshift.policies.policy import Policy


@dataclasses.dataclass
class LiveRun:
    """A run between two updates.

    Attributes:
        marked: gives a policy its provenance.
        notes: JSON values that the watchers keep. They are saved and restored with the checkpoint.
        folder: None without one, and in all processes of a job but the first.
        stopped: set by a watcher, in all processes, to end the run here as a finished one.
        error: set by a watcher, in all processes, to have the run saved and this raised.
    """

    compiled: CompiledLearner
    config: Mapping[str, Any]
    marked: Callable[[Policy], Policy]
    leaves: list[Any]
    rows: list[Row]
    notes: dict[str, Any]
    folder: RunFolder | None
    stopped: bool = False
    error: BaseException | None = None

    @property
    def steps(self) -> int:
        return int(self.rows[-1]["steps"])

    def is_due(self, every: int) -> bool:
        """Whether the last row is the first to reach a multiple of `every` steps, or ends it."""
        before = self.rows[-2]["steps"] if len(self.rows) > 1 else 0
        is_last = self.stopped or self.steps == self.config["steps"]
        return is_last or self.steps // every > before // every

    def policy(self, checked: bool = True) -> Policy:
        """As `CompiledLearner.policy`, with its provenance."""
        return self.marked(self.compiled.policy(self.leaves, checked))


class Watcher:
    """Every process of a job has the same watchers, and calls their methods in the same order.

    Attributes:
        files: patterns of those that it will write in the run's folder.
        facts: its settings, on which the processes of a job must agree.
    """

    files: Sequence[str] = ()
    facts: Mapping[str, Any] = {}

    def see(self, run: LiveRun) -> None:
        """Called once for each new row, before the checkpoint that holds it."""

    def end(self, run: LiveRun) -> None:
        """Called before the policy is written. A resumed run may have had no row left to `see`."""

    def close(self) -> None:
        """Called however the run ends."""

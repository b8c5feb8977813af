"""The options for watching a run, and the user's callback."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from mjxshift.errors import UsageError
from mjxshift.experiments.held_out import HeldOut
from mjxshift.experiments.tensorboard import TensorBoard
from mjxshift.files import PathLike
from mjxshift.grids.read import GridLike
from mjxshift.job import from_every_process
from mjxshift.learning.kept import Keeper
from mjxshift.learning.run_folder import EVALUATED
from mjxshift.learning.train import Training
from mjxshift.learning.watching import LiveRun, Watcher
from mjxshift.policies.policy import Policy
from mjxshift.references import import_reference, is_reference
from shifts.arguments import convert

_DEFAULT_EVALUATIONS = 10


class TrainingSnapshot:
    """The state of a run, as a `callback` of `train` gets it after each row of progress.

    What the callback returns is ignored. If it raises an exception, the run first saves its
    checkpoint, so the same command goes on from that row. The exception's attribute `training_run`
    holds the run so far, even if the run has no folder.

    In a job of several processes, each calls its own callback, and any of them can stop the run.
    Check `jax.process_index() == 0` before you write a file.

    Attributes:
        row: The newest row of `progress.csv`, by column.
        steps: The steps taken so far.
        total_steps: The steps of the whole run.
        evaluations: The rows of `evaluations.csv` for this very step. The list is empty if there
            was no evaluation at this step.
    """

    def __init__(self, run: LiveRun) -> None:
        self.row, self.steps, self.total_steps = dict(run.rows[-1]), run.steps, run.config["steps"]
        self.evaluations = [
            dict(row) for row in run.notes.get(EVALUATED, ()) if row["steps"] == run.steps
        ]
        self._run: LiveRun | None = run
        self._policy: Policy | None = None
        self._stops = False

    @property
    def policy(self) -> Policy:
        """The current policy, without exploration. It must first be read inside the callback."""
        if self._policy is None:
            if self._run is None:
                raise UsageError("The run has moved on. Read `policy` inside the callback.")
            self._policy = self._run.policy(checked=False)
        return self._policy

    def stop(self) -> None:
        """Ends the run when the callback returns, as a finished one with the current policy.

        `config.json` keeps the planned `steps`, and gains the entry `stopped_at`.
        """
        self._stops = True


Callback = Callable[[TrainingSnapshot], Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Watching:
    """The arguments of `train` that leave its numbers alone, and are no part of its identity."""

    tensorboard: bool = False
    callback: Callback | str | None = None
    eval_grid: GridLike | None = None
    eval_every: int | str | None = None
    eval_episodes: int | None = None
    keep_every: int | str | None = None

    def checked_files(self, out: PathLike | None) -> tuple[bool, int | None]:
        """Returns `tensorboard` and `keep_every`, whose files need a folder that stays."""
        logs = convert("tensorboard", self.tensorboard, bool)
        keep = _steps("keep_every", self.keep_every)
        if out is None and (logs or keep):
            name = "tensorboard" if logs else "keep_every"
            raise UsageError(f"{name!r} writes to the run's folder; give one as `out`.")
        return logs, keep

    def watchers(self, training: Training, out: PathLike | None) -> list[Watcher]:
        """Checks all the options. What it returns serves one call of `training.finish`."""
        (logs, keep), every = self.checked_files(out), _steps("eval_every", self.eval_every)
        caller = _Caller(_checked_callback(self.callback))
        if self.eval_grid is not None and every is None:
            every = max(training.learner.steps // _DEFAULT_EVALUATIONS, 1)
        if self.eval_episodes is not None and every is None:
            raise UsageError(
                "'eval_episodes' needs something to evaluate: give 'eval_grid' (--eval-grid) or "
                "'eval_every' (--eval-every)."
            )
        held_out = HeldOut(training, self.eval_grid, every, self.eval_episodes)
        # The callback comes last, so that it finds this row's evaluation and files.
        return [held_out, Keeper(keep), TensorBoard(logs), caller]


class _Caller(Watcher):
    """Each process of a job calls its own callback, which may so call `evaluate` too."""

    def __init__(self, callback: Callback | None) -> None:
        self._callback = callback

    def see(self, run: LiveRun) -> None:
        outcome = b""
        if self._callback is not None:
            snapshot = TrainingSnapshot(run)
            try:
                self._callback(snapshot)
                outcome = b"stops" if snapshot._stops else b""
            except BaseException as error:
                run.error, outcome = error, b"fails"
            snapshot._run = None
        outcomes = from_every_process(outcome)
        if run.error is None and b"fails" in outcomes:
            run.error = UsageError(f"The callback failed in process {outcomes.index(b'fails')}.")
        run.stopped = run.error is None and b"stops" in outcomes


def _steps(name: str, value: Any) -> int | None:
    steps: int | None = convert(name, value, int | None)
    if steps is not None and steps < 1:
        raise UsageError(f"{name!r} is a number of steps, and must be at least 1, not {steps}.")
    return steps


def _checked_callback(callback: Any) -> Callback | None:
    if isinstance(callback, str) and is_reference(callback):
        callback = import_reference(callback)
    if callback is not None and not (callable(callback) and _takes_one(callback)):
        raise UsageError(
            "'callback' must be a function of one argument, the snapshot, or name one as "
            f"module:function, not {callback!r}."
        )
    return callback


def _takes_one(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:
        # Some built-in functions, such as `print`, state no signature.
        return True
    return True

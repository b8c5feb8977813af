"""`Training` runs a learner to its end, from its checkpoint if any."""

import contextlib
import copy
import dataclasses
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.core.env import Start
from mjxshift.core.streams import seed_key
from mjxshift.devices import HOST, on_device
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.job import (
    check_agreement,
    from_every_process,
    from_first_process,
    is_first,
    together,
    writing_to,
)
from mjxshift.learning.algorithms.registry import AlgoLike
from mjxshift.learning.building import build_learner
from mjxshift.learning.compiled import CompiledLearner
from mjxshift.learning.config import config_of
from mjxshift.learning.kept import has_blown_up
from mjxshift.learning.progress import Row, columns_of, display, recent_return, row_of
from mjxshift.learning.run_folder import (
    CHECKPOINT,
    DATASET,
    EVALUATED,
    STOPPED_AT,
    WARM_START,
    RunFolder,
    choices_of,
    differences_from,
    shared_facts,
    stored_choices,
)
from mjxshift.learning.warm_start import WarmStart
from mjxshift.learning.watching import LiveRun, Watcher
from mjxshift.physics.selection import ENGINES, HOSTED
from mjxshift.policies.files import PYTHON_ORIGIN
from mjxshift.policies.policy import Policy
from mjxshift.policies.provenance import trained_on
from mjxshift.tasks.originals.ids import was_hosted

MAX_ROWS = 1000
CHECKPOINT_SECONDS = 5.0
# A large replay memory is saved less often, so that saving takes at most this share of the time.
_CHECKPOINT_SHARE = 0.03


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    """A finished training run, as `train` returns it.

    Attributes:
        policy: The last policy, without its exploration. It records its task and its transforms, so
            `evaluate` needs no option for them. A policy that was trained on a discretised task
            also runs on the continuous one.
        progress: The columns of `progress.csv`, by name.
        config: The content of `config.json`.
        recent_return: The mean return of about the last 100 episodes, which were played with
            exploration. For an offline learner it is the mean return of the last trials.
        folder: The run's folder, or None if it has none.
        evaluations: The columns of `evaluations.csv`. It is empty if the run was not evaluated.
    """

    policy: Policy
    progress: dict[str, np.ndarray] = dataclasses.field(repr=False)
    config: dict[str, Any]
    recent_return: float
    folder: Path | None
    evaluations: dict[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)


class Training:
    """Making one checks all its inputs and chooses its device; `finish` trains.

    `side_by_side` and `scaled` are as for `build_learner`.

    Attributes:
        prefers_host: whether it runs on the host although there is an accelerator.
    """

    def __init__(
        self,
        spec: TaskSpec,
        start: Start,
        algo: AlgoLike,
        steps: Any,
        seed: int,
        hyperparameters: Mapping[str, Any],
        warm_start: Any = None,
        side_by_side: float = 1,
        scaled: Mapping[str, int] | None = None,
    ) -> None:
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise UsageError(f"The seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
        built = build_learner(spec, start, algo, steps, hyperparameters, side_by_side, scaled)
        self.learner, self.prefers_host = built.learner, built.device == HOST
        self.spec, self.start = spec, start
        self._settings = type(self.learner), steps, seed, hyperparameters, warm_start, side_by_side
        self._as_begun: dict[bytes, Training] = {}
        with on_device(built.device):
            self.config = config_of(spec, start, built, int(seed))
            self._compiled = CompiledLearner(self.learner, built.env.observation_space)
        self._updates_per_row = -(-self.learner.num_updates // MAX_ROWS)
        self._warm_start = None
        if warm_start is not None:
            if isinstance(warm_start, TrainingRun):
                warm_start = warm_start.folder or warm_start.policy
            blank = self._marked(self.blank_policy())
            with on_device(built.device):
                self._warm_start = WarmStart(
                    warm_start, self._compiled, blank, built.env, self.config, hyperparameters
                )
            self.config[WARM_START] = self._warm_start.digest

    def with_seed(self, seed: int) -> "Training":
        """Returns the same training from another seed, with the same compiled programs."""
        other = copy.copy(self)
        other.config = self.config | {"seed": seed}
        other._settings = (*self._settings[:2], seed, *self._settings[3:])
        return other

    def as_begun(self, out: PathLike) -> "Training":
        """Returns it with the engine and the defaults that it has in `out`, if it is there.

        It may have begun on another device, or before the fused engine covered its task, or
        before that was native. Every process of a job must call this together.
        """
        stored = from_every_process(json.dumps(is_first() and stored_choices(out)).encode())[0]
        engine, scaled = json.loads(stored) or choices_of(self.config)
        if (engine, scaled) == choices_of(self.config):
            return self
        if stored not in self._as_begun:
            try:
                with together():
                    spec = self._on_engine(engine)
                    self._as_begun[stored] = Training(spec, self.start, *self._settings, scaled)
            except UsageError:
                # Those are another run's choices, and the folder's own refusal says more.
                return self
        other = self._as_begun[stored].with_seed(self.config["seed"])
        differs = is_first() and bool(differences_from(Path(out), other.config).certain)
        return self if from_first_process(np.bool_(differs)) else other

    def blank_policy(self) -> Policy:
        """Returns a policy of this run's kind, to check things against. Its weights are zeros."""
        return self._compiled.own_policy(self._compiled.zeros())

    def finish(
        self,
        out: PathLike | None = None,
        overwrite: bool = False,
        progress: bool = False,
        command: str = "",
        resume: bool = False,
        watchers: Sequence[Watcher] = (),
    ) -> TrainingRun:
        """In a job of several processes, the first alone reads, writes and shows anything."""
        facts = {name: fact for watcher in watchers for name, fact in watcher.facts.items()}
        check_agreement(shared_facts(self.config) | facts)
        looks = out is not None and is_first() and (resume or not overwrite)
        goes_on = from_first_process(np.bool_(looks and Path(out or "", CHECKPOINT).exists()))
        training = self.as_begun(out or "") if goes_on else self
        return training._finish(out, overwrite, progress, command, resume, watchers)

    def _finish(
        self,
        out: PathLike | None,
        overwrite: bool,
        progress: bool,
        command: str,
        resume: bool,
        watchers: Sequence[Watcher],
    ) -> TrainingRun:
        with writing_to(out), contextlib.ExitStack() as watching:
            for watcher in watchers:
                watching.callback(watcher.close)
            with together():
                folder, found = None, None
                if out is not None and is_first():
                    if self._warm_start is not None:
                        self._warm_start.check_outside(out)
                    watched = [name for watcher in watchers for name in watcher.files]
                    folder = RunFolder(out, self.config, overwrite, resume, watched)
                    found = folder.restore(self._compiled.shapes)
            run = self._restored(folder, found)
            self._compiled.check_policy(run.leaves, to_save=out is not None)
            with contextlib.ExitStack() as stack:
                show = None
                if progress and is_first():
                    title = f"{self.config['task']}, {self.config['algo']}"
                    done = run.steps if run.rows else 0
                    shown = display(title, done, self.learner.steps, DATASET in self.config)
                    show = stack.enter_context(shown)
                self._advance(run, watchers, show)
            result = self._result(run, out)
            if run.error is not None:
                vars(run.error)["training_run"] = result
                run.error.add_note(f"Its `training_run` is the run after {run.steps:,} steps.")
                raise run.error
            with together():
                if has_blown_up(result.policy):
                    raise UsageError(
                        "The policy's weights have blown up. Lower the 'learning_rate'."
                    )
            for watcher in watchers:
                watcher.end(run)
            # No process reports success before the files are there.
            with together():
                if folder is not None:
                    origin = command or PYTHON_ORIGIN + json.dumps(result.config)
                    folder.finish(result.policy, run.rows, origin, result.config)
        return dataclasses.replace(result, evaluations=columns_of(run.notes.get(EVALUATED, [])))

    def _marked(self, policy: Policy) -> Policy:
        return trained_on(policy, self.spec, self.start)

    def _result(self, run: LiveRun, out: PathLike | None) -> TrainingRun:
        config = self.config | ({STOPPED_AT: run.steps} if run.steps < self.learner.steps else {})
        return TrainingRun(
            run.policy(),
            columns_of(run.rows),
            config,
            recent_return(run.rows, DATASET in config),
            None if out is None else Path(out),
            columns_of(run.notes.get(EVALUATED, [])),
        )

    def _on_engine(self, engine: str) -> TaskSpec:
        spec = self.spec
        is_open = spec.engine == "auto" and self.config["engine"] != HOSTED
        exists = was_hosted(spec.card.env_id) if engine == HOSTED else engine in ENGINES
        return spec.on_engine(engine) if is_open and exists else spec

    def _restored(
        self, folder: RunFolder | None, found: tuple[list[np.ndarray], list[Row]] | None
    ) -> LiveRun:
        compiled, notes = self._compiled, folder.notes if folder else {}
        text, rows = json.dumps([found[1], notes]).encode() if found else b"", []
        if size := int(from_first_process(np.int32(len(text)))):
            leaves = found[0] if found else compiled.zeros()
            leaves, sent = from_first_process((leaves, np.frombuffer(text.ljust(size), np.uint8)))
            rows, restored = json.loads(sent.astype(np.uint8).tobytes())
            leaves = compiled.to_devices(leaves)
            notes.update(restored)
        else:
            leaves = compiled.init(seed_key(self.config["seed"]))
            if self._warm_start is not None:
                leaves = compiled.to_devices(self._warm_start.applied(compiled.to_host(leaves)))
        return LiveRun(compiled, self.config, self._marked, leaves, rows, notes, folder)

    def _advance(
        self,
        run: LiveRun,
        watchers: Sequence[Watcher],
        show: Callable[[Sequence[Row]], None] | None,
    ) -> None:
        """Runs the remaining updates, unless a watcher ends the run."""
        learner, every, folder, due = self.learner, self._updates_per_row, run.folder, 0.0
        for done in range(len(run.rows) * every, learner.num_updates, every):
            updates = []
            for _ in range(min(every, learner.num_updates - done)):
                run.leaves, progress = self._compiled.update(run.leaves)
                updates.append(progress)
            run.rows.append(row_of(updates, (done + len(updates)) * learner.steps_per_update))
            if not done:
                with together():
                    if folder is not None:
                        folder.begin()
            if show is not None:
                show(run.rows)
            for watcher in watchers:
                watcher.see(run)
            # Taken up from a checkpoint of this row, the run would go on beyond its stop.
            if run.stopped:
                return
            began, failed = time.monotonic(), run.error is not None
            if from_first_process(np.bool_(folder is not None and (failed or began >= due))):
                saved = self._compiled.to_host(run.leaves)
                with together():
                    if folder is not None:
                        folder.save(self._compiled.as_tree(saved), run.rows)
                took = time.monotonic() - began
                due = began + max(CHECKPOINT_SECONDS, took / _CHECKPOINT_SHARE)
            if failed:
                return

"""`Training` runs a learner to its end, from its checkpoint if any; `learner` returns it."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjxshift.core.env import Start
from mjxshift.core.spaces import zeros_like
from mjxshift.core.streams import seed_key
from mjxshift.envs.identity import task_digests, transforms_digest
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.job import check_agreement, from_first_process, is_first, together, writing_to
from mjxshift.json_values import to_json
from mjxshift.learning.algorithms.registry import AlgoLike
from mjxshift.learning.building import Built, build_learner
from mjxshift.learning.compiled import CompiledLearner
from mjxshift.learning.learner import Learner
from mjxshift.learning.progress import Row, display, recent_return, row_of
from mjxshift.learning.run_folder import CONFIG_VERSION, RunFolder, shared_facts, unfinished_engine
from mjxshift.physics.engine import model_digest
from mjxshift.physics.selection import HOSTED
from mjxshift.policies.files import PYTHON_ORIGIN
from mjxshift.policies.policy import Policy
from mjxshift.policies.provenance import trained_on
from mjxshift.tasks.originals.ids import was_hosted
from shifts.spec import as_spec

MAX_ROWS = 1000
CHECKPOINT_SECONDS = 5.0
# A large replay memory is saved less often, so that saving takes at most this share of the time.
_CHECKPOINT_SHARE = 0.03


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    """A finished training.

    Attributes:
        policy: the last one, without its exploration.
        progress: the columns of `progress.csv`.
        config: the content of `config.json`.
        recent_return: the mean return of about the last 100 episodes, with exploration.
        folder: where the files are, if any were written.
    """

    policy: Policy
    progress: dict[str, np.ndarray] = dataclasses.field(repr=False)
    config: dict[str, Any]
    recent_return: float
    folder: Path | None


def learner(
    task_id: TaskLike,
    algo: AlgoLike = "ppo",
    shifts: ShiftsLike = (),
    steps: int | None = None,
    *,
    transforms: Iterable[Any] = (),
    start: Mapping[str, Any] | None = None,
    task_kwargs: Mapping[str, Any] | None = None,
    engine: str = "auto",
    **hyperparameters: Any,
) -> Learner:
    """Returns the training of `train` as a pure function: `policy, progress = learner(key)`.

    It can be jitted, and vmapped over keys. `init`, `update` and `policy` are its parts.
    """
    spec = TaskSpec.read(task_id, task_kwargs, shifts, transforms, engine)
    return build_learner(spec, start, algo, steps, hyperparameters).learner


class Training:
    """Making one checks all its inputs; `finish` trains."""

    def __init__(
        self,
        spec: TaskSpec,
        start: Start,
        algo: AlgoLike,
        steps: Any,
        seed: int,
        hyperparameters: Mapping[str, Any],
    ) -> None:
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise UsageError(f"The seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
        built = build_learner(spec, start, algo, steps, hyperparameters)
        self.learner = built.learner
        self.config = {
            "version": CONFIG_VERSION,
            "algo": built.algo,
            "steps": self.learner.steps,
            "seed": int(seed),
            **to_json(_description(spec, start, built)),
            "hyperparameters": built.hyperparameters,
        }
        self._spec, self._start = spec, start
        self._settings = (type(self.learner), steps, seed, hyperparameters)
        self._compiled = CompiledLearner(self.learner, built.env.observation_space)
        self._updates_per_row = -(-self.learner.num_updates // MAX_ROWS)

    def finish(
        self,
        out: PathLike | None = None,
        overwrite: bool = False,
        progress: bool = False,
        command: str = "",
        resume: bool = False,
    ) -> TrainingRun:
        """In a job of several processes, the first alone reads, writes and shows anything."""
        check_agreement(shared_facts(self.config))
        for engine in self._earlier_engines():
            looks = out is not None and is_first() and (resume or not overwrite)
            if from_first_process(np.bool_(looks and unfinished_engine(out or "") == engine)):
                as_begun = Training(self._spec.on_engine(engine), self._start, *self._settings)
                return as_begun.finish(out, overwrite, progress, command, resume)
        with writing_to(out):
            with together():
                folder, found = None, None
                if out is not None and is_first():
                    folder = RunFolder(out, self.config, overwrite, resume)
                    found = folder.restore(self._compiled.shapes)
            leaves, rows = self._restored(found)
            self._compiled.check_policy(leaves, to_save=out is not None)
            with contextlib.ExitStack() as stack:
                show = None
                if progress and is_first():
                    title = f"{self.config['task']}, {self.config['algo']}"
                    done = int(rows[-1]["steps"]) if rows else 0
                    show = stack.enter_context(display(title, done, self.learner.steps))
                leaves = self._advance(leaves, rows, folder, show)
            policy = trained_on(self._compiled.policy(leaves), self._spec, self._start)
            # No process reports success before the files are there.
            with together():
                if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(policy)):
                    raise UsageError(
                        "The policy's weights have blown up. Lower the 'learning_rate'."
                    )
                if folder is not None:
                    folder.finish(policy, rows, command or PYTHON_ORIGIN + json.dumps(self.config))
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        place = None if out is None else Path(out)
        return TrainingRun(policy, columns, self.config, recent_return(rows), place)

    def _earlier_engines(self) -> list[str]:
        """A run may have begun before the fused engine covered its task, or that was native."""
        spec, engine = self._spec, self.config["engine"]
        if spec.engine != "auto" or engine == HOSTED:
            return []
        return ["mujoco"] * (engine == "fused") + [HOSTED] * was_hosted(spec.card.env_id)

    def _restored(
        self, found: tuple[list[np.ndarray], list[Row]] | None
    ) -> tuple[list[Any], list[Row]]:
        compiled = self._compiled
        text = json.dumps(found[1]).encode() if found else b""
        size = int(from_first_process(np.int32(len(text))))
        if not size:
            return compiled.init(seed_key(self.config["seed"])), []
        leaves = found[0] if found else jax.tree.leaves(zeros_like(compiled.shapes))
        leaves, rows = from_first_process((leaves, np.frombuffer(text.ljust(size), np.uint8)))
        return compiled.to_devices(leaves), json.loads(rows.astype(np.uint8).tobytes())

    def _advance(
        self,
        leaves: list[Any],
        rows: list[Row],
        folder: RunFolder | None,
        show: Callable[[Sequence[Row]], None] | None,
    ) -> list[Any]:
        """Runs the remaining updates, and appends to `rows`."""
        learner, every, due = self.learner, self._updates_per_row, 0.0
        for done in range(len(rows) * every, learner.num_updates, every):
            updates = []
            for _ in range(min(every, learner.num_updates - done)):
                leaves, progress = self._compiled.update(leaves)
                updates.append(progress)
            rows.append(row_of(updates, (done + len(updates)) * learner.steps_per_update))
            if not done:
                with together():
                    if folder is not None:
                        folder.begin()
            began = time.monotonic()
            if from_first_process(np.bool_(folder is not None and began >= due)):
                saved = self._compiled.to_host(leaves)
                with together():
                    if folder is not None:
                        folder.save(self._compiled.as_tree(saved), rows)
                took = time.monotonic() - began
                due = began + max(CHECKPOINT_SECONDS, took / _CHECKPOINT_SHARE)
            if show is not None:
                show(rows)
        return leaves


def _description(spec: TaskSpec, start: Start, built: Built) -> dict[str, Any]:
    """All that defines what is trained on. A run goes on only where this is unchanged."""
    recipe = spec.recipe
    mj_model = None if recipe.hosted else spec.info().mj_model
    sampled = recipe.sampler.conditions if recipe.sampler else ()
    digests = task_digests([spec], [*spec.shifts, *(one for c in sampled for one in c.shifts)])
    if spec.card.filters:
        digests["card"] = transforms_digest(spec.card.filters)
    return {
        "task": recipe.name,
        "task_args": spec.arguments,
        "task_settings": None if recipe.hosted else recipe.task,
        "model": None if mj_model is None else model_digest(mj_model),
        "start": start or {},
        **({"sampler": recipe.sampler.digest()} if recipe.sampler else {}),
        "shifts": [dataclasses.asdict(as_spec(shift)) for shift in spec.shifts],
        "transforms": spec.transforms,
        "engine": HOSTED if recipe.hosted else built.env.engine,
        "task_digests": digests | built.code_digests,
    }

"""A source of tasks for training, validation and testing."""

import copy
import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from mjxshift.core.episode_keys import checked_seed
from mjxshift.core.recipe import Recipe, Sampler
from mjxshift.core.streams import seed_key
from mjxshift.devices import host_if, on_device
from mjxshift.envs.cards import as_card
from mjxshift.envs.resolve import TaskLike, resolve
from mjxshift.envs.shifted import Use
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError, unknown_name
from mjxshift.grids.conditions import Condition, Grid
from mjxshift.grids.read import GridLike, read_grid
from mjxshift.json_values import canonical
from mjxshift.samplers.sampled_env import NUMBER, Draw, Sampling
from mjxshift.samplers.sampled_task import CompiledEnv, SampledTask
from mjxshift.samplers.starts import Starts, StartsLike, check_count, deal

_CONDITION = "condition"


class TaskSampler(Sampler):
    """Ranges over every combination of a start and a condition of one native task.

    It can list up to 10 million such tasks. What a start leaves open, the task draws from the
    episode's key. Iterating over a sampler calls `next_task`, and `len()` gives a finite one's
    `length`.

    `load`, `make`, `make_vec`, `train` and `evaluate` take a sampler in place of a task. Every
    reset then draws a task, and `info` holds its `task_number`, its `start/<name>` values and the
    position of its `condition` in the list. The number is the key modulo the number of tasks, so
    random keys draw uniformly, and consecutive seeds go through all tasks in turn.
    `start={"task_number": n}` chooses one.

    All conditions run in one compiled program. Those that differ only in numbers cost as much as
    one, and every other adds its shifts' cost to each step. Shifts that you give besides come after
    the condition's. Conditions that differ in `env_id` or `env_kwargs` work only in `next_task` and
    `evaluate`.

    Args:
        task_id: a native task or its id.
        starts: values for the `start` of the task's `reset`. A mapping gives each start key a list
            of values, and the lists are combined, or a function that draws a value from a JAX key.
            You can also give a list of whole starts, or a function from a key to a whole start.
        conditions: a grid, as `evaluate` takes it, or the list of its conditions.
        endless: whether to draw tasks at random for ever. A sampler that lists nothing always does.
            Otherwise it is finite, and gives each task once.
        shuffle: whether a finite sampler's order follows from `seed`, or is the order listed.
        seed: fixes the order of the tasks, and all that is random within each.
        engine: the one that `next_task` uses.
        task_kwargs: the task's arguments.

    Attributes:
        last_sampled_task: what `next_task` last returned; None before the first call.
    """

    last_sampled_task: SampledTask | None
    _order: np.ndarray | None

    def __init__(
        self,
        task_id: TaskLike,
        starts: StartsLike = None,
        conditions: GridLike | Sequence[Mapping[str, Any]] | None = None,
        *,
        endless: bool = False,
        shuffle: bool = True,
        seed: int = 0,
        engine: str = "auto",
        **task_kwargs: Any,
    ) -> None:
        self._card, self.task_kwargs, self._engine = as_card(task_id), task_kwargs, engine
        base = resolve(self._card, task_kwargs)
        if base.sampler is not None:
            raise UsageError("A sampler ranges over a task, not over another sampler.")
        self.starts = Starts.read(starts, base.native_task)
        grid: Any = {"grid": conditions} if isinstance(conditions, list | tuple) else conditions
        self.grid: Grid | None = None if grid is None else read_grid(grid)
        check_count(self._count)
        self.endless = endless or not (self.starts.tables or self.grid)
        self._shuffle, self._envs = shuffle, dict[str, CompiledEnv]()
        self.set_seed(seed)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.grid.conditions if self.grid else ()

    @property
    def length(self) -> int | float:
        """How many tasks are left; infinity for an endless sampler."""
        return math.inf if self.endless else self._count - self._given

    @property
    def total_unique(self) -> int | None:
        """How many tasks a finite sampler has in all; None for an endless one."""
        return None if self.endless else self._count

    @property
    def all_observation_spaces_equal(self) -> bool:
        """Only conditions that name another task, or other arguments, can make it false."""
        first, *others = (self._env(kin).env.observation_space for kin in self._kinds.values())
        return all(space == first for space in others)

    def next_task(self) -> SampledTask | None:
        """Returns the next task, begun; None once a finite sampler has given them all."""
        if not self.length:
            return None
        if self.endless:
            number = int(self._random.integers(self._count))
        elif self._shuffle:
            if self._order is None:
                self._order = self._random.permutation(self._count)
            number = int(self._order[self._given])
        else:
            number = self._given
        place, start = divmod(number, self.starts.count)
        condition = self.conditions[place] if self.grid else Condition("")
        kin = self._kinds[condition.task_key]
        env, key = self._env(kin), seed_key(self._random.integers(2**64, dtype=np.uint64))
        state = env.reset(key, {NUMBER: start + kin.index(place) * self.starts.count})
        drawn = {
            k.removeprefix("start/"): v for k, v in state.info.items() if k.startswith("start/")
        }
        task_info: dict[str, Any] = {name: np.asarray(value)[()] for name, value in drawn.items()}
        task_info |= {_CONDITION: condition.name} if self.grid else {}
        self._given += 1
        self.last_sampled_task = SampledTask(env, state, task_info)
        return self.last_sampled_task

    def reset(self) -> None:
        """Begins again, with the same tasks in the same order."""
        self._random, self._given = np.random.default_rng(self.seed), 0
        self._order = self.last_sampled_task = None

    def set_seed(self, seed: int) -> None:
        """Begins again. The seed fixes the order, and all that is random within each task."""
        self.seed = checked_seed(seed)
        self.reset()

    def close(self) -> None:
        """Frees what its tasks hold, such as an OpenGL context."""
        while self._envs:
            self._envs.popitem()[1].close()

    def sample(self, key: jax.Array) -> Draw:
        """Returns the task that `load(sampler).reset(key)` would begin, without beginning it.

        The result has the task's `number`, its `start`, and the position of its `condition`. The
        method is pure, so `vmap` it for a batch.
        """
        return self._sampling(self.conditions).draw(key)

    def split(self, shares: Sequence[float], by: str | None = None, seed: int = 0) -> list[Self]:
        """Returns a sampler for each share, no two of which have a value of `by` in common.

        Args:
            shares: the relative sizes of the parts, such as `[6, 2, 2]`.
            by: a listed start key, or `condition`; by default the first that is listed.
            seed: decides the split, which does not depend on the sampler's own seed.
        """
        names = self.starts.names + [_CONDITION] * bool(self.grid)
        if not names:
            raise UsageError("Only what a sampler lists can be split, and this one lists nothing.")
        by, seed = by or names[0], checked_seed(seed)
        if by not in names:
            raise UsageError(unknown_name("listed start key", by, names))
        if by in self.starts.names:
            return [self._with(starts, self.grid) for starts in self.starts.split(by, shares, seed)]
        assert self.grid is not None
        parts = deal(len(self.conditions), shares, seed, by)
        kept = [tuple(self.conditions[place] for place in part) for part in parts]
        return [self._with(self.starts, dataclasses.replace(self.grid, conditions=c)) for c in kept]

    def recipe(self, kwargs: Mapping[str, Any]) -> Recipe:
        """Conditions of several tasks cannot run in one program, which building it will say."""
        own = self._with(self.starts, self.grid)
        own.task_kwargs = {**self.task_kwargs, **kwargs}
        if len(self._kinds) == 1:
            return own._recipe(self.conditions)
        return dataclasses.replace(own.unshifted(None, {}), transforms=(_Refusal(),))

    def unshifted(self, env_id: str | None, kwargs: Mapping[str, Any]) -> Recipe:
        """Returns the task, or `env_id` in its place, with the starts and without conditions."""
        base = resolve(self._card.with_task(env_id), {**self.task_kwargs, **kwargs})
        transforms = (Sampling(self.starts, {}), *base.transforms)
        return dataclasses.replace(base, task=base.native_task, transforms=transforms, sampler=self)

    def digest(self) -> str:
        """Returns a text that tells this sampler's tasks from another's, for a run that resumes."""
        drawn = [drawing(jax.random.key(0)) for drawing in self.starts.drawings]
        digest = hashlib.sha256(
            canonical([drawn, [c.as_mapping() for c in self.conditions]]).encode()
        )
        for table in self.starts.tables:
            for name, column in table.items():
                digest.update(name.encode() + column.tobytes())
        return digest.hexdigest()[:16]

    def __iter__(self) -> Iterator[SampledTask]:
        return iter(self.next_task, None)

    def __len__(self) -> int:
        if self.endless:
            raise TypeError("An endless sampler has no len(); its `length` is infinity.")
        return int(self.length)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        size = "endless" if self.endless else f"{self._count:,} tasks"
        return f"<TaskSampler of {self.unshifted(None, {}).name}: {size}>"

    @property
    def _count(self) -> int:
        return self.starts.count * max(len(self.conditions), 1)

    @functools.cached_property
    def _kinds(self) -> dict[str, list[int]]:
        """The places of the conditions that share a task and its arguments."""
        kinds: dict[str, list[int]] = {}
        for place, condition in enumerate(self.conditions or [Condition("")]):
            kinds.setdefault(condition.task_key, []).append(place)
        return kinds

    def _sampling(self, conditions: Sequence[Condition]) -> Sampling:
        return Sampling(self.starts, {condition.name: condition.shifts for condition in conditions})

    def _recipe(self, conditions: Sequence[Condition]) -> Recipe:
        first = conditions[0] if conditions else Condition("")
        base = self.unshifted(first.env_id, first.env_kwargs)
        transforms = (self._sampling(conditions), *base.transforms[1:])
        return dataclasses.replace(base, transforms=transforms)

    def _env(self, kin: list[int]) -> CompiledEnv:
        conditions = [self.conditions[place] for place in kin] if self.grid else []
        name = conditions[0].name if conditions else ""
        if name not in self._envs:
            spec = TaskSpec.read(self._recipe(conditions), engine=self._engine)
            with on_device(host_if(True)):
                self._envs[name] = CompiledEnv(spec.native(use=Use(episodes=1)))
        return self._envs[name]

    def _with(self, starts: Starts, grid: Grid | None) -> Self:
        part = copy.copy(self)
        part.__dict__.pop("_kinds", None)
        part.starts, part.grid, part._envs = starts, grid, {}
        part.reset()
        return part


class _Refusal:
    def wrap(self, env: Any) -> Any:
        raise UsageError(
            "This sampler's conditions differ in 'env_id' or 'env_kwargs', so no one environment "
            "runs them all. `evaluate` and `next_task` take it; otherwise split it by condition."
        )

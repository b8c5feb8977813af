"""The one route from a task, its shifts and its transforms to an environment."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import gymnasium

from mjxshift.core.env import Env
from mjxshift.core.recipe import Recipe
from mjxshift.core.task import Task
from mjxshift.envs.cards import Card, as_card
from mjxshift.envs.originals import Standing, native_or_original
from mjxshift.envs.resolve import TaskLike, resolve, with_types
from mjxshift.envs.shift_files import ShiftsLike, read_shifts
from mjxshift.envs.shifted import ShiftedEnv, Use
from mjxshift.envs.task_info import TaskInfo
from mjxshift.envs.transform_texts import read_transform
from mjxshift.errors import UsageError
from mjxshift.forks import refuse_in_fork
from mjxshift.hosted.shifted import HostedShifts
from mjxshift.physics.selection import HOSTED, check_engine_name
from mjxshift.references import is_instance
from mjxshift.wrappers.filter import actor_inside
from shifts import Context, Stack, Writes, build_stack
from shifts.model.parameters import PARAMETERS
from shifts.spec import SpecLike, as_spec
from shifts.stack_builder import Warn, warn_user

# Importing it would slow the start of every other task.
_BLACK_BOX = "mjxshift.wrappers.black_box.transform:BlackBox"


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """What defines an environment. `load`, `make`, `evaluate`, `search` and `train` all read one.

    Attributes:
        card, arguments: the task as it was named, and what it was given.
        recipe: what those two stand for.
        transforms: go outside the shifts and outside the recipe's own, innermost first.
        view: the arguments for drawing a native task. A hosted task takes them as its own.
        info: returns the facts about a native task. It is traced once, for all copies of the spec.
    """

    card: Card
    arguments: Mapping[str, Any]
    recipe: Recipe
    shifts: Sequence[SpecLike]
    transforms: tuple[Any, ...]
    engine: str
    view: Mapping[str, Any]
    info: Callable[[], TaskInfo]

    @classmethod
    def read(
        cls,
        task: TaskLike,
        arguments: Mapping[str, Any] | None = None,
        shifts: ShiftsLike = (),
        transforms: Iterable[Any] | None = (),
        engine: str = "auto",
        draws: bool = False,
        original: Standing = "if needed",
    ) -> Self:
        """Takes every form of a task and of shifts, and the library's transforms also as text.

        With `draws`, `arguments` may hold a view. `original` says when an id that was once
        hosted runs as its original.
        """
        card, arguments = with_types(as_card(task), arguments or {})
        transforms, engine = _listed(transforms), card.engine if engine == "auto" else engine
        recipe, view = native_or_original(card, arguments, transforms, engine, draws, original)
        engine = recipe.engine if engine == "auto" else engine
        _check_engine(recipe, engine)
        info = functools.cache(lambda: TaskInfo(recipe.native_task))
        spec = cls(card, arguments, recipe, read_shifts(shifts), transforms, engine, view, info)
        # Only the makers of Gymnasium environments draw, and only they can do without JAX.
        if spec.needs_jax or not draws:
            refuse_in_fork()
        return spec

    def replace(self, **changes: Any) -> Self:
        """For other `shifts` or `transforms`; another task needs `read`."""
        return dataclasses.replace(self, **changes)

    def on_engine(self, engine: str) -> Self:
        if engine == HOSTED:
            return self.read(self.card, self.arguments, self.shifts, self.transforms, engine)
        return self.replace(engine=engine)

    def with_arguments(self, changes: Mapping[str, Any]) -> Self:
        """Returns the spec of a native task, some of whose fields have other values."""
        task = resolve(self.recipe.native_task, changes).native_task
        return self.replace(
            arguments={**self.arguments, **changes},
            recipe=dataclasses.replace(self.recipe, task=task),
            info=functools.cache(lambda: TaskInfo(task)),
        )

    @property
    def needs_jax(self) -> bool:
        return bool(not self.recipe.hosted or self.shifts or self.all_transforms)

    @property
    def all_transforms(self) -> tuple[Any, ...]:
        return *self.recipe.transforms, *self.transforms

    def warn_of_unused_shifts(self) -> None:
        """For training: a card gives only its task, though its name may promise randomisation."""
        if self.card.names_training_shifts and not self.shifts:
            warnings.warn(
                "This experiment card lists shifts to train under, but as the task it gives only "
                "its task. To train under them, give the card as `shifts` (--shifts) too.",
                stacklevel=3,
            )

    def warn_of_clock(self, shifts: Sequence[SpecLike], warn: Warn) -> None:
        """A movement primitive is laid out in control steps before any shift is drawn."""
        if not any(is_instance(transform, _BLACK_BOX) for transform in self.all_transforms):
            return
        names = [str(as_spec(shift).params.get("param")) for shift in shifts]
        if any(name in PARAMETERS and PARAMETERS[name].field == "opt.timestep" for name in names):
            warn(
                "The movement primitive keeps the nominal timestep, so under another its plan "
                "runs faster or slower than it was made for."
            )

    def context(self) -> Context:
        """What shifts are resolved against. A hosted task's lacks its inert parameters."""
        if not self.recipe.hosted:
            return self.info().context()
        with self.closing(HostedShifts(self.recipe.task())) as env:  # type: ignore[operator]
            context, inert = env.simulator.context(env), env.simulator.inert()
        acting = {name: one for name, one in context.parameters.items() if name not in inert}
        return dataclasses.replace(context, parameters=acting)

    def stack(self, actor: Callable[[Any], Any] | None = None, warn: Warn = warn_user) -> Stack:
        """Returns a native task's shifts. `actor` acts on the observation inside the transforms."""
        self.warn_of_clock(self.shifts, warn)
        return build_stack(self.shifts, self.info().context(actor), warn)

    def native(
        self, stack: Stack | None = None, also_varying: Writes | None = None, use: Use | None = None
    ) -> Env:
        """Returns the pure environment, under `stack` in place of the spec's own shifts."""
        stack = self.stack() if stack is None else stack
        if use is not None and not all(map(_passes_shifts_on, self.all_transforms)):
            use = dataclasses.replace(use, known_numbers=False)
        env: Env = ShiftedEnv(self.info(), stack, self.engine, also_varying, use)
        for transform in self.all_transforms:
            env = env.append_transform(transform)
        return env

    def hosted(
        self,
        actor: Callable[[Any], Any] | None = None,
        warn: Warn = warn_user,
        seed: int | None = None,
        wait_for_actor: bool = False,
    ) -> gymnasium.Env:
        """Returns the Gymnasium environment of a hosted task. `actor` acts outside the transforms.

        `seed` begins the shifts' random streams, for as long as `reset` is given none. An attack
        without an actor raises `NeedsActor`: at once or, with `wait_for_actor`, at the first reset.
        """
        assert not isinstance(self.recipe.task, Task), "a native task has a pure environment"
        self.warn_of_clock(self.shifts, warn)
        actor = actor_inside(actor, self.all_transforms)
        env: Any = HostedShifts(self.recipe.task(), self.shifts, seed, actor, warn, wait_for_actor)
        for transform in self.all_transforms:
            if not hasattr(transform, "wrap_hosted"):
                name = getattr(transform, "__name__", type(transform).__name__)
                raise UsageError(
                    f"{name} works on pure environments only, and this task is hosted. A transform "
                    "for both derives from mjxshift.Filter, or defines wrap_hosted."
                )
            env = transform.wrap_hosted(env)
        return env

    def bare_hosted(self) -> contextlib.AbstractContextManager[Any]:
        """Gives a hosted task's own environment to look at. One that a user has lent stays open."""
        env = self.recipe.task()  # type: ignore[operator]
        return contextlib.nullcontext(env) if self.recipe.borrowed else contextlib.closing(env)

    @contextlib.contextmanager
    def closing(self, env: Any) -> Iterator[Any]:
        """Closes a hosted `env` afterwards. One that a user has lent stays open, without edits."""
        try:
            yield env
        finally:
            if self.recipe.borrowed:
                env.get_wrapper_attr("undo_edits")()
            else:
                env.close()


def _check_engine(recipe: Recipe, engine: str) -> None:
    if engine != HOSTED:
        check_engine_name(engine)
    elif not recipe.hosted:
        raise UsageError(
            f"The engine {HOSTED!r} runs the originals of Meta-World, DeepMind Control and Adroit, "
            f"and {recipe.name} is none of them. Gymnasium's are named as gymnasium:Hopper-v5."
        )
    if recipe.hosted and engine not in ("auto", HOSTED):
        raise UsageError(f"{recipe.name} is hosted: its own code runs it, not an engine.")


def _passes_shifts_on(transform: Any) -> bool:
    """A user's own wrapper, such as a curriculum, may reset with numbers of its own."""
    return str(getattr(transform.wrap, "__module__", "")).startswith("mjxshift.")


def _listed(transforms: Any) -> tuple[Any, ...]:
    is_list = isinstance(transforms, Iterable | None)
    given = [transforms] if isinstance(transforms, str) else transforms if is_list else ()
    listed = tuple(read_transform(one) if isinstance(one, str) else one for one in given or ())
    if not (is_list and all(hasattr(t, "wrap") or hasattr(t, "wrap_hosted") for t in listed)):
        raise UsageError(
            f"'transforms' is a list such as [mjxshift.RescaleAction()], not {transforms!r}."
        )
    return listed

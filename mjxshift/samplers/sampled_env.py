"""An environment whose every reset takes its start and its shifts from a sampler."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.state import State
from mjxshift.envs.shifted import ShiftedEnv
from mjxshift.errors import UsageError
from mjxshift.samplers.starts import Starts, task_number
from shifts import Frame, ShiftError, Stack, Writes, build_stack
from shifts.base import Shift
from shifts.model.fields import changed_fields, get_fields, set_fields
from shifts.spec import SpecLike

NUMBER = "task_number"


class Draw(NamedTuple):
    """One of a sampler's tasks: its number, the place of its condition, and its start."""

    number: jax.Array
    condition: jax.Array
    start: dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Task n has the start `n % starts.count` and the condition `n // starts.count`.

    It must be an environment's first transform. `conditions` holds each one's shifts by name.
    """

    starts: Starts
    conditions: Mapping[str, Sequence[SpecLike]]

    @property
    def count(self) -> int:
        return self.starts.count * max(len(self.conditions), 1)

    def draw(self, key: jax.Array, number: Any = None) -> Draw:
        number = task_number(key, self.count) if number is None else jnp.int32(number) % self.count
        condition, place = jnp.divmod(number, self.starts.count)
        return Draw(number, condition, self.starts.at(place, key))

    def wrap(self, env: Env) -> Env:
        assert isinstance(env, ShiftedEnv), "a sampler is the innermost transform"
        return _SampledEnv(env, self)

    def adapt_actor(self, actor: Any) -> Any:
        return actor


class _SampledEnv(Wrapper):
    """The conditions' shifts go nearer the task than those that the environment has already.

    `info` gains `task_number`, `start/<name>` and, with conditions, `condition`.
    """

    def __init__(self, env: ShiftedEnv, sampling: Sampling) -> None:
        self._sampling, self._families = sampling, _families(env, sampling.conditions)
        own = env.shifts
        if self._families:
            # Compile-time evaluation keeps the template free of tracers if this runs under `jit`.
            with jax.ensure_compile_time_eval():
                template = self._joined(0, own)
            env = ShiftedEnv(env.survey, template, env.engine.replace("analytic", "auto"))
        super().__init__(env)
        self.shifts = own

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        given = dict(start or {})
        draw = self._sampling.draw(key, given.pop(NUMBER, None))
        stack = self._joined(draw.condition, self.shifts if shifts is None else shifts)
        state = self.env.reset(key, draw.start | given, stack)
        shown = {NUMBER: draw.number}
        for name, value in draw.start.items():
            shown[f"start/{name}"] = jnp.asarray(given.get(name, value), value.dtype)
        if self._sampling.conditions:
            shown["condition"] = draw.condition
        return self.remember(state.replace(info=state.info | shown), shown)

    def step(self, state: State, action: Any) -> State:
        after = self.env.step(state, action)
        return after.replace(info=after.info | self.recall(state))

    def _joined(self, condition: Any, others: Stack) -> Stack:
        layers, taken = [], {layer.label for layer in others.layers}
        for members, numbers in self._families:
            matches = members == jnp.asarray(condition)
            stack = _row(numbers, matches.argmax())
            for layer in stack.layers:
                label = f"{layer.label}@{members[0]}" if layer.label in taken else layer.label
                taken.add(label)
                layers.append(layer.replace(shift=_OnlyIf(layer.shift, matches.any()), label=label))
        return Stack((*layers, *others.layers))

    def __repr__(self) -> str:
        return f"<Sampled{self.env!r}>"


def _families(
    env: ShiftedEnv, conditions: Mapping[str, Sequence[SpecLike]]
) -> list[tuple[np.ndarray, Stack]]:
    """Conditions that differ only in numbers share layers: their places, and a row for each."""
    alike: dict[Any, dict[int, Stack]] = {}
    for place, (name, specs) in enumerate(conditions.items()):
        try:
            stack = build_stack(specs, env.survey.context())
        except ShiftError as error:
            raise UsageError(f"The sampler's condition {name!r}: {error}") from None
        leaves, structure = jax.tree.flatten(stack)
        if stack.layers:
            alike.setdefault((structure, *((x.shape, x.dtype) for x in leaves)), {})[place] = stack
    return [
        (np.array(list(stacks)), jax.tree.map(lambda *rows: np.stack(rows), *stacks.values()))
        for stacks in alike.values()
    ]


def _row(tree: Any, row: jax.Array) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[row], tree)


class _OnlyIf(Shift):
    """Is `shift` in the episodes where `acts` is true. In the others it reports zeros."""

    shift: Shift
    acts: Any

    def edit_model(self, model: Any, strength: ArrayLike, key: jax.Array) -> Any:
        return self._either(model, self.shift.edit_model(model, strength, key))

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        return self._gated(frame, *self.shift.reset(frame, key))

    def release(self, frame: Frame) -> Frame:
        return self._either(frame, self.shift.release(frame))

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._gated(frame, *self.shift.before_step(frame, memory, key))

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._gated(frame, *self.shift.after_step(frame, memory, key))

    def report(self, memory: Any) -> Mapping[str, jax.Array]:
        return {
            name: jnp.where(self.acts, value, jnp.zeros_like(value))
            for name, value in self.shift.report(memory).items()
        }

    def writes(self) -> Writes | None:
        return self.shift.writes()

    def overrides(self, hook: str) -> bool:
        return self.shift.overrides(hook)

    def _gated(self, before: Frame, after: Frame, memory: Any) -> tuple[Frame, Any]:
        # `changed_fields` passes over Python numbers, and over entries that are new.
        numbers = {
            name: jnp.asarray(getattr(before, name))
            for name in ("substeps", "dt", "reward", "done", "unphysical")
            if getattr(before, name) is not getattr(after, name)
        }
        info = {name: before.info.get(name, jnp.zeros_like(v)) for name, v in after.info.items()}
        return self._either(before.replace(info=info, **numbers), after), memory

    def _either(self, before: Any, after: Any) -> Any:
        if not isinstance(before, Frame):
            return _selected(self.acts, before, after)
        # The names in `info` and in an observation may hold dots, which paths cannot.
        loose = {
            name: jax.tree.map(
                lambda old, new: new if old is new else jnp.where(self.acts, new, old),
                getattr(before, name),
                getattr(after, name),
            )
            for name in ("obs", "info")
        }
        return _selected(self.acts, before.replace(**loose), after.replace(**loose))


def _selected(second: Any, before: Any, after: Any) -> Any:
    paths = changed_fields(before, after)
    old, new = get_fields(before, paths), get_fields(after, paths)
    return set_fields(after, {path: jnp.where(second, new[path], old[path]) for path in paths})

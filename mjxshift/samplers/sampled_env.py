"""An environment whose every reset takes its start and its shifts from a sampler."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.state import State
from mjxshift.envs.shifted import ShiftedEnv
from mjxshift.errors import located
from mjxshift.samplers.starts import Starts, task_number
from shifts import Stack, Writes, build_stack
from shifts.bounds import edit_writes
from shifts.merging import merge_stacks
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
        stacks = _stacks(env, sampling.conditions)
        self._sampling, self._families = sampling, _families(stacks)
        own = env.shifts
        if self._families:
            # Compile-time evaluation keeps the template free of tracers if this runs under `jit`.
            with jax.ensure_compile_time_eval():
                template = self._joined(0, own)
            writes, model = Writes(), env.task_info.nominal.model
            for stack in stacks.values():
                writes |= edit_writes(Stack((*stack.layers, *own.layers)), model)
            env = env.under(template, writes)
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
                layers.append(layer.replace(severity=matches.any(), label=label))
        return Stack((*layers, *others.layers))

    def __repr__(self) -> str:
        return f"<Sampled{self.env!r}>"


def _stacks(env: ShiftedEnv, conditions: Mapping[str, Sequence[SpecLike]]) -> dict[int, Stack]:
    stacks = {}
    for place, (name, specs) in enumerate(conditions.items()):
        with located(f"The sampler's condition {name!r}"):
            stacks[place] = build_stack(specs, env.task_info.context())
    return stacks


def _families(stacks: Mapping[int, Stack]) -> list[tuple[np.ndarray, Stack]]:
    """Conditions that differ only in numbers share layers: their places, and a row for each."""
    alike = merge_stacks(stacks, can_switch_off=lambda layer: False)
    return [
        (np.array(list(shared.places)), shared.numbers(stacks)) for shared in alike if shared.layers
    ]


def _row(tree: Any, row: jax.Array) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[row], tree)

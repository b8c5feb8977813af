"""What an adapter needs to build its pure environment again, with more in it."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax

from mjxshift.core.env import Env, Start
from mjxshift.core.state import State
from mjxshift.envs.load import transformed
from mjxshift.envs.shifted import ShiftedEnv
from mjxshift.envs.task_info import Survey
from mjxshift.wrappers.filter import actor_inside
from shifts import NeedsActor, Stack, Writes, build_stack
from shifts.model.fields import get_fields
from shifts.spaces import flatten
from shifts.stack_builder import Warn, warn_user

PINNED = "pinned model"
"""The entry of `start` that holds model fields to use in place of the nominal ones."""


class EditableEnv(ShiftedEnv):
    """Takes edits from outside the stack, to elements that it was told may vary."""

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        start, env = dict(start or {}), self
        if pinned := start.pop(PINNED, None):
            env = copy.copy(self)
            env._nominal = self._physics.refresh(self._nominal.with_model(**pinned))
        return ShiftedEnv.reset(env, key, start, shifts)

    @property
    def varying(self) -> tuple[tuple[str, bytes], ...]:
        """Which elements may differ from the nominal ones, in a form that can be hashed."""
        masks = (*self._carried.model.items(), *self._carried.data.items())
        return tuple((path, mask.tobytes()) for path, mask in masks)

    def edited(self, state: State, model: Mapping[str, Any], data: Mapping[str, Any]) -> State:
        """Returns the episode with these fields written. It may come from an earlier build."""
        scene = self._physics.refresh(self.scene(state).with_model(**model).with_data(**data))
        if model or {"qpos", "qvel"}.intersection(data):
            scene = self._physics.forward(scene)
        episode = state.episode.replace(
            model=get_fields(scene.model, self._carried.model),
            data=get_fields(scene.data, self._carried.data),
        )
        return state.replace(episode=episode)


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """`actor` acts on what the transforms give, and `editable` is what may be written by hand."""

    survey: Survey
    specs: Any
    transforms: tuple[Any, ...] = ()
    engine: str = "auto"
    actor: Callable[[Any], Any] | None = None
    editable: Writes = dataclasses.field(default_factory=Writes)

    def build(self, warn: Warn = warn_user) -> tuple[Env, NeedsActor | None]:
        """Returns the environment, and why it must not run if an attack still lacks its actor."""
        refusal, actor = None, actor_inside(self.actor, self.transforms)
        try:
            stack = build_stack(self.specs, self.survey.context(actor), warn)
        except NeedsActor as error:
            if self.actor is not None:
                raise
            refusal, stack = error, build_stack(self.specs, self.survey.context(flatten), warn)
        base = EditableEnv(self.survey, stack, self.engine, self.editable)
        return transformed(base, self.transforms), refusal

"""The engine as a Playground environment sees it: data in, data out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.physics.pytrees import STATE_FIELDS
from mjxshift.tasks.playground.survey import GIVEN_FIELDS, Survey, kept_of
from shifts.model.fields import get_fields, set_fields

_FORCES = ("qfrc_applied", "xfrc_applied")


class EnvMemory(NamedTuple):
    """What a scene keeps for the environment.

    Attributes:
        state: all of its `State` but the `data`, by name.
        forces: those that it applies itself. The scene's data has only the shifts', and the physics
            gets the sum, so that an environment's own pushes do not erase a shift's.
    """

    state: dict[str, Any]
    forces: dict[str, jax.Array]


class ScenePhysics:
    """Serves one `reset` or `step` of the environment. `scene` follows its physics steps.

    With `is_one_call`, its only call takes the control step's physics steps, which shifts can set.
    """

    def __init__(self, survey: Survey, scene: Scene, physics: Physics, is_one_call: bool) -> None:
        self._survey, self._physics, self._is_one_call = survey, physics, is_one_call
        self._forces = [name for name in _FORCES if name in survey.writes]
        self._given = sorted({*STATE_FIELDS, "ctrl", *survey.writes}.difference(_FORCES))
        self._pushes = get_fields(scene.data, self._forces)
        self.scene = scene

    def blank(self) -> Any:
        return self._survey.blank

    def step(self, data: Any, steps: Any) -> Any:
        self.scene = self._physics.step(self._pushed(data), None if self._is_one_call else steps)
        return self._shown(self.scene, get_fields(data, self._forces))

    def forward(self, data: Any) -> Any:
        scene = self._physics.forward(self._pushed(data))
        return self._shown(scene, get_fields(data, self._forces))

    def state(self) -> Any:
        """Returns the environment's `State`, with new dicts, which it may change in place."""
        kept, forces = self.scene.memory
        kept = jax.tree.map(_as_given, kept, self._survey.kept)
        return self._survey.kind(data=self._shown(self.scene, forces), **kept)

    def ended(self, state: Any) -> Scene:
        """Returns the scene in which the environment has left off."""
        kept = jax.tree.map(_as_kept, kept_of(state), self._survey.kept)
        memory = EnvMemory(kept, get_fields(state.data, self._forces))
        fields = get_fields(state.data, [*self._given, *self._survey.reads])
        return self.scene.with_data(**fields, **self._pushes).replace(memory=memory)

    def _shown(self, scene: Scene, forces: dict[str, Any]) -> Any:
        """The fields that nothing comes of are zero, where a scene's NaN could still spread."""
        fields = get_fields(scene.data, [*GIVEN_FIELDS, *self._survey.reads])
        return set_fields(self._survey.blank, fields | forces)

    def _pushed(self, data: Any) -> Scene:
        sums = {name: push + getattr(data, name) for name, push in self._pushes.items()}
        return self.scene.with_data(**get_fields(data, self._given), **sums)


def _as_kept(leaf: Any, like: jax.ShapeDtypeStruct) -> jax.Array:
    """A typed key is kept as its numbers, which convert to NumPy like any other leaf."""
    return jax.random.key_data(leaf) if _is_key(like) else jnp.asarray(leaf, like.dtype)


def _as_given(leaf: Any, like: jax.ShapeDtypeStruct) -> jax.Array:
    return jax.random.wrap_key_data(leaf, dtype=like.dtype) if _is_key(like) else jnp.asarray(leaf)


def _is_key(like: jax.ShapeDtypeStruct) -> bool:
    return jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key)

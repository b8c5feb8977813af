"""What the classic control tasks share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError
from shifts import Parameter


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassicTask(Task):
    """A system of a few equations, whose one variable `state` is Gymnasium's attribute.

    `start` takes that `state`, or the options of Gymnasium's `reset` that bound its draw.

    Attributes:
        size: the length of `state`.
        positive: the constants for which zero or less is unphysical.
    """

    start_keys: ClassVar[tuple[str, ...]] = ("state", "low", "high")
    size: ClassVar[int]
    positive: ClassVar[tuple[str, ...]] = ()

    def draw(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        raise NotImplementedError

    def advance(self, constants: Mapping[str, Any], state: jax.Array, action: Any) -> jax.Array:
        """Returns the state one integration step later."""
        raise NotImplementedError

    def variables(self) -> Mapping[str, Any]:
        return {"state": np.zeros(self.size)}

    def parameters(self) -> Mapping[str, Parameter]:
        return {name: Parameter(name, positive=name in self.positive) for name in self.constants()}

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        return scene.with_data(state=start.get("state", self.draw(key, start)))

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        def advance(_: Any, state: jax.Array) -> jax.Array:
            return self.advance(scene.model, state, action)

        after = scene.with_data(
            state=jax.lax.fori_loop(0, physics.substeps, advance, scene.data["state"])
        )
        return after, self.judge(scene, action, after, physics.dt)

    def observe(self, scene: Scene) -> jax.Array:
        return scene.data["state"]


def uniform_start(
    key: jax.Array, size: int, start: Mapping[str, Any], low: float, high: float
) -> jax.Array:
    """Draws between `low` and `high`, unless `start` gives other bounds."""
    low, high = start.get("low", low), start.get("high", high)
    is_traced = isinstance(low, jax.core.Tracer) or isinstance(high, jax.core.Tracer)
    if not is_traced and np.greater(low, high).any():
        raise UsageError(f"start: 'low' ({low}) is above 'high' ({high}).")
    # Traced bounds cannot be refused, so reversed ones make the episode diverge.
    return jnp.where(low > high, jnp.nan, jax.random.uniform(key, (size,), minval=low, maxval=high))


def box(low: Any, high: Any) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def symmetric_box(*high: float) -> gymnasium.spaces.Box:
    return box(np.negative(high), high)


def wrap_angle(angle: jax.Array) -> jax.Array:
    """Returns the same direction within [-pi, pi]. Small angles keep all their digits."""
    return angle - 2 * jnp.pi * jnp.round(angle / (2 * jnp.pi))

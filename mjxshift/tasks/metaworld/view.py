"""What a Meta-World reward looks at, and what it returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class View(NamedTuple):
    """The first five fields are as observed. Positions are (3,), in metres.

    Attributes:
        gap: between the fingers, from 0 to 1.
        quat, second: the object's quaternion, and the position of a second object.
        tcp, tcp_start: the point between the fingertips, now and at the reset.
        pads: (2,) the y of the left and of the right pad.
        placed: where the reset put the loose object or the fixture.
        effort: the action's last entry, which closes the fingers.
        notes: what the task has kept from earlier in the episode.
    """

    hand: jax.Array
    gap: jax.Array
    obj: jax.Array
    quat: jax.Array
    second: jax.Array
    data: Any
    tcp: jax.Array
    tcp_start: Any
    pads: jax.Array
    placed: jax.Array
    goal: jax.Array
    effort: jax.Array
    notes: Mapping[str, jax.Array]

    @property
    def to_obj(self) -> jax.Array:
        """How far the fingertips are from the object."""
        return jnp.linalg.norm(self.tcp - self.obj)

    @property
    def to_goal(self) -> jax.Array:
        """How far the object is from the goal."""
        return jnp.linalg.norm(self.obj - self.goal)

    def within(self, reach: float) -> jax.Array:
        """Whether the object is so near the fingertips, and the fingers are not shut."""
        return (self.to_obj < reach) & (self.gap > 0)

    def raised(self, height: float) -> jax.Array:
        """Whether the object is so far above the place where it began."""
        return self.obj[2] - height > self.placed[2]


class Score(NamedTuple):
    """The reward, and the entries of `info` under Meta-World's names."""

    unscaled_reward: Any
    success: Any
    near_object: Any
    grasp_success: Any
    grasp_reward: Any
    in_place_reward: Any
    obj_to_target: Any

"""The table and the puck, in metres. The table's frame has its origin at the centre spot."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.fancy.sampling import between

LENGTH, WIDTH, GOAL_WIDTH = 1.948, 1.038, 0.25
PUCK_RADIUS, MALLET_RADIUS = 0.03165, 0.04815
ROBOT_BASE = np.array([-1.51, 0.0, -0.1])
"""The origin of the robot's frame, whose axes are the table's."""

_WILD_SPEED = 100.0


class Puck(NamedTuple):
    """Both are (3,): along the table towards the far goal, across it, and about the vertical."""

    position: jax.Array
    velocity: jax.Array

    @classmethod
    def of(cls, scene: Scene) -> "Puck":
        return cls(scene.data.qpos[-3:], scene.data.qvel[-3:])

    @property
    def speed(self) -> jax.Array:
        return jnp.linalg.norm(self.velocity[:2])

    @property
    def is_off_table(self) -> jax.Array:
        return jnp.any(jnp.abs(self.position[:2]) > np.array([LENGTH, WIDTH]) / 2)

    @property
    def is_out_of_play(self) -> jax.Array:
        return self.is_off_table | (jnp.linalg.norm(self.velocity) > _WILD_SPEED)

    def seen_by_robot(self) -> jax.Array:
        """Returns the (6,) position and velocity in the robot's frame, the angle within ±π."""
        angle = (self.position[2:] + jnp.pi) % (2 * jnp.pi) - jnp.pi
        return jnp.concatenate([self.position[:2] - ROBOT_BASE[:2], angle, self.velocity])


class Serve(NamedTuple):
    """The ranges in which a puck's start is uniform. Heading 0 is straight at the robot's end."""

    x: tuple[float, float]
    y: tuple[float, float]
    speed: tuple[float, float] = (0.0, 0.0)
    heading: tuple[float, float] = (0.0, 0.0)
    spin: tuple[float, float] = (0.0, 0.0)

    def draw(self, key: Any) -> Puck:
        x, y, speed, heading, spin = between(key, *np.array(self).T)
        velocity = jnp.stack([-speed * jnp.cos(heading), speed * jnp.sin(heading), spin])
        return Puck(jnp.stack([x, y, jnp.zeros(())]), velocity)

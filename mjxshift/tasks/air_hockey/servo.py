"""The controllers that run at every physics step: the arm's, and that of the iiwa's mallet."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.air_hockey.feedforward import feedforward
from mjxshift.tasks.air_hockey.interpolation import SetPoint
from mjxshift.tasks.air_hockey.robots import Robot

# The weights of a new reading in the filters of the velocities.
_ARM_FILTER, _MALLET_FILTER = 0.274, 0.273
_BRAKING = 20.0
"""The speed towards a joint's limit may be this many times the distance to it, in 1/s."""
_MALLET_STIFFNESS, _MALLET_DAMPING, _MALLET_REACH = 4.0, 0.31, 0.95 * np.pi / 2


class Servo(NamedTuple):
    """What the controllers remember.

    Attributes:
        command: the angles last asked of the arm, after the safety limits.
        velocity: the arm's filtered velocity, which the controller and the observation get.
        filter_state: that of its filter. It differs only after `read_again`.
        mallet_angles, mallet_velocity: the universal joint's last reading, the velocity filtered.
    """

    command: jax.Array
    velocity: jax.Array
    filter_state: jax.Array
    mallet_angles: jax.Array
    mallet_velocity: jax.Array

    @classmethod
    def at_start(cls, robot: Robot, scene: Scene) -> "Servo":
        qpos, qvel, n = scene.data.qpos, scene.data.qvel, robot.joints
        return cls(qpos[:n], qvel[:n], qvel[:n], qpos[n:-3], qvel[n:-3])

    def drive(
        self, robot: Robot, scene: Scene, wanted: SetPoint, timestep: Any
    ) -> tuple["Servo", jax.Array]:
        """Returns `ctrl`: PD control, and the torques that the nominal arm would need."""
        qpos, qvel, n = scene.data.qpos, scene.data.qvel, robot.joints
        slowest, fastest = jnp.clip(
            _BRAKING * (robot.angle_limits - self.command), *robot.speed_limits
        )
        command = jnp.clip(
            wanted.position, self.command + slowest * timestep, self.command + fastest * timestep
        )
        torques, rod = feedforward(robot, jnp.stack([qpos[:n], self.velocity, wanted.acceleration]))
        torques += robot.stiffness * (command - qpos[:n])
        torques += robot.damping * (jnp.clip(wanted.velocity, slowest, fastest) - self.velocity)
        torques, servo = jnp.clip(torques, *robot.torque_limits), self._replace(command=command)
        if not robot.has_universal_joint:
            return servo, torques
        angles, level = qpos[n:-3], levelling_angles(rod, self.mallet_angles)
        velocity = _MALLET_FILTER * qvel[n:-3] + (1 - _MALLET_FILTER) * self.mallet_velocity
        levelling = _MALLET_STIFFNESS * (level - angles) - _MALLET_DAMPING * velocity
        servo = servo._replace(mallet_angles=angles, mallet_velocity=velocity)
        return servo, jnp.concatenate([torques, levelling])

    def read(self, scene: Scene) -> "Servo":
        """Takes in the arm's velocity after a physics step."""
        reading = scene.data.qvel[: len(self.velocity)]
        velocity = _ARM_FILTER * reading + (1 - _ARM_FILTER) * self.filter_state
        return self._replace(velocity=velocity, filter_state=velocity)

    def read_again(self, scene: Scene) -> "Servo":
        """Feeds the filter without handing on its result."""
        return self.read(scene)._replace(velocity=self.velocity)


def levelling_angles(rod: jax.Array, near: jax.Array) -> jax.Array:
    """Returns the universal joint's two angles that keep the mallet about level.

    `rod` holds the axes of the rod's end as columns. Each angle is taken within π of `near`.
    """
    x, y = rod[:, 0], rod[:, 1]
    pitch = _angle(x, _level_normal(y), y, near[0])
    # Rodrigues' formula squares the cross-product matrix. The original squares its entries, which
    # leaves the mallet tilted when the rod leans sideways. That is part of the robot's behaviour.
    squared = jnp.roll(y, 1) ** 2 * jnp.roll(x, -1) + jnp.roll(y, -1) ** 2 * jnp.roll(x, 1)
    pitched = x + jnp.cross(y, x) * jnp.sin(pitch) + squared * (1 - jnp.cos(pitch))
    roll = _angle(y, -_level_normal(pitched), pitched, near[1])
    return jnp.clip(jnp.stack([pitch, roll]), -_MALLET_REACH, _MALLET_REACH)


def _level_normal(vector: jax.Array) -> jax.Array:
    return jnp.stack([-vector[1], vector[0], jnp.zeros(())])


def _angle(start: jax.Array, end: jax.Array, axis: jax.Array, near: jax.Array) -> jax.Array:
    angle = jnp.arctan2(jnp.sum(jnp.cross(start, end) * axis), jnp.sum(start * end))
    return angle - 2 * jnp.pi * jnp.round((angle - near) / (2 * jnp.pi))

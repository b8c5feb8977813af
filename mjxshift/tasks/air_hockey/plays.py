"""Hitting and defending, with the iiwa or the planar arm."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from mjxshift.tasks.air_hockey import table
from mjxshift.tasks.air_hockey.base import AirHockey
from mjxshift.tasks.air_hockey.robots import PLANAR
from mjxshift.tasks.air_hockey.table import Puck, Serve

AT_REST = 0.1
"""A puck that is slower than this, in m/s, counts as stopped."""

_SIDEWAYS = table.WIDTH / 2 - table.PUCK_RADIUS - 2 * table.MALLET_RADIUS
_WIDEST_HEADING = math.pi / 2 + 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hit(AirHockey):
    """Score with a puck from the robot's half. It is over when the puck rebounds in the far one."""

    moving_init: bool = True

    mode = "7dof-hit"

    def serve(self) -> Serve:
        still = Serve(x=(-0.7, -0.2), y=(-_SIDEWAYS, _SIDEWAYS))
        headings = -_WIDEST_HEADING, _WIDEST_HEADING
        moving = still._replace(speed=(0.0, 0.5), heading=headings, spin=(-2.0, 2.0))
        return moving if self.moving_init else still

    def is_decided(self, puck: Puck) -> jax.Array:
        return (puck.position[0] > 0) & (puck.velocity[0] < 0)

    def succeeds(self, puck: Puck, is_last_step: jax.Array) -> jax.Array:
        x, y, _ = puck.position
        return (x > table.LENGTH / 2) & (jnp.abs(y) < table.GOAL_WIDTH / 2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Defend(AirHockey):
    """Stop a shot in the robot's half. It is over when the puck rests or goes back."""

    mode = "7dof-defend"

    def serve(self) -> Serve:
        return Serve((0.29, 0.65), (-0.4, 0.4), (1.0, 3.0), (-0.5, 0.5), (-10.0, 10.0))

    def is_decided(self, puck: Puck) -> jax.Array:
        return ((puck.position[0] > 0) & (puck.velocity[0] > 0)) | (puck.speed < AT_REST)

    def succeeds(self, puck: Puck, is_last_step: jax.Array) -> jax.Array:
        """The original's flag is also up while a shot flies past the robot towards its goal."""
        x, is_slow = puck.position[0], jnp.abs(puck.velocity[0]) < AT_REST
        return is_last_step & (x > -0.8) & (x <= -0.2) & is_slow


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlanarHit(Hit):
    moving_init: bool = False

    robot = PLANAR
    mode = "3dof-hit"


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlanarDefend(Defend):
    robot = PLANAR
    mode = "3dof-defend"

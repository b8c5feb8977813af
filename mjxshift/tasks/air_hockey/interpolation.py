"""From a set-point for the end of a control step to one for each physics step in it."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

GIVEN_DERIVATIVES = {1: 1, 2: 1, -1: 2, 3: 2, 4: 2, 5: 3, None: 3}
"""For each order, how many of position, velocity and acceleration an action gives."""

_STANDSTILL = 1e-3


class SetPoint(NamedTuple):
    """Each has an entry for each joint."""

    position: jax.Array
    velocity: jax.Array
    acceleration: jax.Array


class Course(Protocol):
    def after(self, steps: Any, of: Any) -> SetPoint:
        """Returns the set-point for the end of the `steps`-th physics step `of` so many."""

    def jerk(self, before: SetPoint, timestep: Any) -> jax.Array:
        """Returns the (joints,) figure that `info["jerk"]` reports, in rad/s³."""


@dataclasses.dataclass(frozen=True)
class _Listed:
    """`rows` is (steps, 3, joints), and is spread over a control step of any length."""

    rows: jax.Array

    def after(self, steps: Any, of: Any) -> SetPoint:
        return SetPoint(*self.rows[(steps * len(self.rows) - 1) // of])

    def jerk(self, before: SetPoint, timestep: Any) -> jax.Array:
        return jnp.zeros_like(before.position)


@dataclasses.dataclass(frozen=True)
class _Polynomials:
    """Coefficients, from the constant up, in the share of the `period` that has passed."""

    positions: list[jax.Array]
    velocities: list[jax.Array]
    period: Any

    @property
    def accelerations(self) -> list[jax.Array]:
        return _derivative(self.velocities, self.period)

    def after(self, steps: Any, of: Any) -> SetPoint:
        share = steps / of
        parts = self.positions, self.velocities, self.accelerations
        return SetPoint(*(_value(terms, share) for terms in parts))

    def jerk(self, before: SetPoint, timestep: Any) -> jax.Array:
        """At the start: the polynomial's own, and its jump of acceleration within one timestep."""
        if len(self.accelerations) < 2:
            return jnp.full_like(before.position, jnp.inf)
        first, slope = self.accelerations[:2]
        return jnp.abs(slope) / self.period + jnp.abs(first - before.acceleration) / timestep


def course(order: int | None, start: SetPoint, action: jax.Array, period: Any) -> Course:
    """Returns the way from `start` to the action's set-point, `period` seconds later.

    Orders 1 to 5 are the degree of a polynomial, -1 takes position and velocity each along a
    line, and with None the action lists the whole course.
    """
    if order is None:
        return _Listed(action)
    target = jnp.atleast_2d(action)
    distance = target[0] - start.position
    if order == -1:
        velocities = [start.velocity, target[1] - start.velocity]
        return _Polynomials([start.position, distance], velocities, period)
    positions = [start.position, *_terms(order, start, target, period)]
    return _Polynomials(positions, _derivative(positions, period), period)


def _terms(order: int, start: SetPoint, target: jax.Array, period: Any) -> list[jax.Array]:
    """The low terms continue `start`, and the high ones make up what those miss at the end."""
    distance, linear = target[0] - start.position, start.velocity * period
    if order == 1:
        return [distance]
    if order == 2:
        linear = jnp.where(jnp.linalg.norm(distance) < _STANDSTILL, 0.0, linear)
        return [linear, distance - linear]
    gap, slope = distance - linear, target[1] * period - linear
    if order == 3:
        return [linear, 3 * gap - slope, slope - 2 * gap]
    square = start.acceleration * period**2 / 2
    gap, slope = gap - square, slope - 2 * square
    if order == 4:
        return [linear, square, 4 * gap - slope, slope - 3 * gap]
    bend = target[2] * period**2 / 2 - square
    cubic, quartic = 10 * gap - 4 * slope + bend, 7 * slope - 15 * gap - 2 * bend
    return [linear, square, cubic, quartic, gap - cubic - quartic]


def _derivative(terms: list[jax.Array], period: Any) -> list[jax.Array]:
    slopes = [term * (power / period) for power, term in enumerate(terms) if power]
    return slopes or [jnp.zeros_like(terms[0])]


def _value(terms: list[jax.Array], share: Any) -> jax.Array:
    return terms[0] + share * _value(terms[1:], share) if terms[1:] else terms[0]

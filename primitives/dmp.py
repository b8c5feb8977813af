"""Dynamic movement primitives (Ijspeert et al., 2013): a forced spring drawn to a goal."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from primitives.arrays import AnyArray, matmul
from primitives.basis import RadialBasis
from primitives.generator import Cursor, Generator
from primitives.phase import Timing

# Semi-implicit Euler on this spring is stable while x = alpha * step satisfies x² + 8x < 16.
_STABILITY_LIMIT = 4 * (math.sqrt(2) - 1)


class _Spring(NamedTuple):
    weights: jax.Array  # (D, K)
    goal: jax.Array  # (D,)
    position: jax.Array  # (D,)
    scaled_velocity: jax.Array  # (D,), per unit of scaled time


@dataclass(frozen=True, eq=False)
class DMP(Generator):
    """A dynamic movement primitive: a forced spring drawn to a goal (Ijspeert et al., 2013).

    A block holds one weight for each basis function, and then the goal. Each row is one
    semi-implicit Euler step from `init_pos` and `init_vel`.
    """

    basis: RadialBasis
    weights_scale: np.ndarray
    goal_scale: float
    relative_goal: bool
    alpha: float

    @property
    def shortest_stable_tau(self) -> float:
        """The tau in seconds, about `0.6 * alpha * dt`, below which the integration diverges.

        A fixed tau that short gives a warning. A learned one does not, so raise the lower end of
        `tau_bound` above this.
        """
        return self.alpha * self.row_period / _STABILITY_LIMIT

    def _features(
        self, xp: ModuleType, timing: Timing, init_time: AnyArray, time: AnyArray
    ) -> AnyArray:
        """(..., K + 1): the forcing basis, then the scaled time that the next period covers."""
        phase = self.phase.at(xp, timing, time)
        forcing = self.weights_scale * phase[..., None] * self.basis.at(xp, phase)
        # Subtracting two scaled times would lose digits late in a long episode.
        moving = xp.clip(time + self.row_period - timing.delay, 0.0, self.row_period)
        return xp.concatenate([forcing, (moving / timing.tau)[..., None]], axis=-1)

    def _initial_state(
        self, cursor: Cursor, blocks: jax.Array, init_pos: jax.Array, init_vel: jax.Array
    ) -> _Spring:
        goal = self.goal_scale * blocks[:, -1]
        if self.relative_goal:
            goal = goal + init_pos
        tau = self.phase.timing(cursor.timing).tau
        return _Spring(blocks[:, :-1], goal, init_pos, tau * init_vel)

    def _row(self, cursor: Cursor) -> tuple[_Spring, jax.Array, jax.Array]:
        weights, goal, position, velocity = cursor.state
        features = self._features_after(cursor, jnp.minimum(cursor.row, cursor.num_steps))
        step = jnp.where(cursor.done, 0.0, features[-1])
        pull = self.alpha * (self.alpha / 4 * (goal - position) - velocity)
        velocity = velocity + step * (pull + matmul(weights, features[:-1]))
        position = position + step * velocity
        tau = self.phase.timing(cursor.timing).tau
        return _Spring(weights, goal, position, velocity), position, velocity / tau

    def _all_rows(self, cursor: Cursor) -> tuple[jax.Array, jax.Array]:
        def advance(cursor: Cursor, _: None) -> tuple[Cursor, tuple[jax.Array, jax.Array]]:
            cursor, position, velocity = self.next(cursor)
            return cursor, (position, velocity)

        return jax.lax.scan(advance, cursor, length=self.num_steps)[1]

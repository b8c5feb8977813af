"""Probabilistic dynamic movement primitives (Li et al., 2023): a DMP solved in closed form."""

from dataclasses import dataclass
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from primitives.arrays import AnyArray, position_and_velocity
from primitives.generator import Cursor, Generator
from primitives.phase import Timing
from primitives.prodmp_basis import ProDMPBasis


@dataclass(frozen=True, eq=False)
class ProDMP(Generator):
    """A probabilistic dynamic movement primitive: a DMP solved in closed form (Li et al., 2023).

    A block holds one weight for each basis function, and then the goal, less whichever is disabled.
    The plan starts from `init_pos` and `init_vel`, and is stable at any tau.
    """

    basis: ProDMPBasis
    scale: np.ndarray  # (K + 1,), the factor on each weight and on the goal
    relative_goal: bool
    disable_weights: bool
    disable_goal: bool

    def _features(
        self, xp: ModuleType, timing: Timing, init_time: AnyArray, time: AnyArray
    ) -> AnyArray:
        """(..., 2, K + 3): each solution's position, and its velocity per second."""
        scaled_start, scaled_time = timing.scaled_time(xp, init_time), timing.scaled_time(xp, time)
        solutions = self.basis.at(xp, scaled_start, scaled_time)
        return solutions / xp.asarray([[1.0], [timing.tau]])

    def _initial_state(
        self, cursor: Cursor, blocks: jax.Array, init_pos: jax.Array, init_vel: jax.Array
    ) -> jax.Array:
        """(D, K + 3): the coefficients of the basis's forced and free solutions."""
        missing = (self.scale.size - 1 if self.disable_weights else 0, int(self.disable_goal))
        forced = jnp.pad(blocks, ((0, 0), missing)) * self.scale
        if self.relative_goal:
            forced = forced.at[:, -1].add(init_pos)

        # The free solutions make up what the forced ones lack of the starting state.
        features = self._features_after(cursor, 0)
        position, velocity = position_and_velocity(forced, features[:, :-2])
        position_gap, velocity_gap = init_pos - position, init_vel - velocity
        (first, second), (first_slope, second_slope) = features[:, -2:]
        wronskian = first * second_slope - second * first_slope
        first_weight = (second_slope * position_gap - second * velocity_gap) / wronskian
        second_weight = (first * velocity_gap - first_slope * position_gap) / wronskian
        return jnp.column_stack([forced, first_weight, second_weight])

    def _row(self, cursor: Cursor) -> tuple[jax.Array, jax.Array, jax.Array]:
        features = self._features_after(cursor, jnp.minimum(cursor.row + 1, cursor.num_steps))
        position, velocity = position_and_velocity(cursor.state, features)
        return cursor.state, position, velocity

"""Probabilistic movement primitives (Paraschos et al., 2013): a weighted sum of Gaussians."""

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from primitives.arrays import AnyArray, position_and_velocity
from primitives.basis import RadialBasis
from primitives.generator import Cursor, Generator
from primitives.phase import Timing


class _Curve(NamedTuple):
    weights: jax.Array  # (D, K)
    offset: jax.Array  # (D,)


@dataclass(frozen=True, eq=False)
class ProMP(Generator):
    """A probabilistic movement primitive: a weighted sum of Gaussians (Paraschos et al., 2013).

    A block holds one weight for each basis function. With the basis `zero_rbf` the plan starts near
    `init_pos`, and with `rbf` the weights alone set it. Velocities are forward differences, and
    `init_vel` has no effect.
    """

    basis: RadialBasis
    weights_scale: np.ndarray
    adds_init_pos: bool

    def position_basis(self, xp: ModuleType, timing: Timing, time: AnyArray) -> AnyArray:
        """(..., K): what each weight of a block adds to the position at `time` seconds."""
        return self.weights_scale * self.basis.at(xp, self.phase.at(xp, timing, time))

    def position_offset(self, init_pos: jax.Array) -> jax.Array:
        """(D,): the position when all weights are zero."""
        return init_pos if self.adds_init_pos else jnp.zeros_like(init_pos)

    def _features(
        self, xp: ModuleType, timing: Timing, init_time: AnyArray, time: AnyArray
    ) -> AnyArray:
        """(..., 2, K): the position basis and its forward difference."""
        now = self.position_basis(xp, timing, time)
        ahead = self.position_basis(xp, timing, time + self.row_period)
        return xp.stack([now, (ahead - now) / self.dt], axis=-2)

    def _initial_state(
        self, cursor: Cursor, blocks: jax.Array, init_pos: jax.Array, init_vel: jax.Array
    ) -> _Curve:
        return _Curve(blocks, self.position_offset(init_pos))

    def _row(self, cursor: Cursor) -> tuple[_Curve, jax.Array, jax.Array]:
        curve = cursor.state
        periods = jnp.minimum(cursor.row + 1, cursor.num_steps)
        # The last row has no successor to take a difference with. It keeps the velocity of the
        # row before, and following that velocity for one period gives its position.
        is_last = periods == cursor.num_steps
        features = self._features_after(cursor, periods - is_last)
        position, velocity = position_and_velocity(curve.weights, features)
        position = jnp.where(is_last, position + self.dt * velocity, position)
        return curve, curve.offset + position, velocity

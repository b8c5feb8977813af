"""How well the fingers are placed around an object, from 0 to 1."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.rewards import approach, both, distance, long_tail
from mjxshift.tasks.metaworld.view import View

_XZ = slice(0, 3, 2)
_SLACK = 0.05


class Grasp(NamedTuple):
    """The usual terms, of the object at `view.obj` that began at `view.placed`.

    Attributes:
        radius, slack: each pad should be between these distances from the object.
        aim: how far the fingertips may be off, seen along the axis on which they close.
        effort: the action that counts as closing the fingers fully.
    """

    radius: float
    slack: float = _SLACK
    aim: float = 0.005
    effort: float = 1.0

    def sparse(self, view: View) -> jax.Array:
        """Counts only once the object is between the pads, and they close."""
        return _closed(view, self._caged(view), self.effort)

    def dense(self, view: View) -> jax.Array:
        """Half for having the object between the pads, half for then closing them."""
        return (self.sparse(view) + self._caged(view)) / 2

    def reaching(self, view: View, reach: float) -> jax.Array:
        """Half for coming within `reach` of the object, half for closing the pads on it."""
        near = approach(view.to_obj, reach, distance(view.placed, view.tcp_start))
        return (self.sparse(view) + near) / 2

    def _caged(self, view: View) -> jax.Array:
        margins = jnp.abs(jnp.abs(view.pads - view.placed[1]) - self.slack)
        beside = long_tail(jnp.abs(view.pads - view.obj[1]), self.slack, margins, low=self.radius)
        return both(both(*beside), _aligned(view, self.aim))


def pick(view: View, radius: float) -> jax.Array:
    """As `Grasp.dense`, but each pad must be on its own side of the object."""
    caged = both(_either_side(view, radius, _SLACK), _aligned(view, 0.005))
    return (_closed(view, caged, 1.0) + caged) / 2


def pinch(view: View, radius: float, tight: float, aim: float) -> jax.Array:
    """Half for having the object between the pads, half for their then being within `tight`."""
    caged = both(_either_side(view, radius, _SLACK), _aligned(view, aim))
    return (caged + jnp.where(caged > 0.95, _either_side(view, radius, tight), 0.0)) / 2


def along_handle(view: View, length: float) -> View:
    """Moves the object to the hand's x, if that lies on a handle of this length."""
    on_handle = jnp.abs(view.obj[0] - view.hand[0]) < length / 2
    return view._replace(obj=view.obj.at[0].set(jnp.where(on_handle, view.hand[0], view.obj[0])))


def _either_side(view: View, low: float, high: float) -> jax.Array:
    # The original means to measure its margins from where the pads began, but keeps a view of
    # their live positions.
    gaps = (view.pads - view.obj[1]) * np.array([1.0, -1.0])
    return both(*long_tail(gaps, high, jnp.abs(jnp.abs(gaps) - _SLACK), low=low))


def _aligned(view: View, aim: float) -> jax.Array:
    margin = distance(view.placed[_XZ], view.tcp_start[_XZ]) - aim
    return long_tail(distance(view.tcp[_XZ], view.obj[_XZ]), aim, margin)


def _closed(view: View, caged: Any, effort: float) -> jax.Array:
    return both(caged, jnp.where(caged > 0.97, jnp.clip(view.effort, 0.0, effort) / effort, 0.0))

"""How far convex geoms reach, and whether two of them are apart.

Each shape is the Minkowski sum of up to three ellipsoids, some of them flat: a capsule is a ball
and a segment, and a box three segments. One formula then serves all pairs. Geoms lie along the
last axis of every array, which is the one that XLA vectorises.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Scene

_GEOM = mujoco.mjtGeom
# For each part and axis, the entry of `geom_size` that is its half length; 3 stands for none.
_PARTS = np.full((int(_GEOM.mjNGEOMTYPES), 3, 3), 3)
_PARTS[int(_GEOM.mjGEOM_SPHERE), 0] = 0, 0, 0
_PARTS[int(_GEOM.mjGEOM_CAPSULE), :2] = (0, 0, 0), (3, 3, 1)
_PARTS[int(_GEOM.mjGEOM_ELLIPSOID), 0] = 0, 1, 2
_PARTS[int(_GEOM.mjGEOM_CYLINDER), :2] = (0, 0, 3), (3, 3, 1)
_PARTS[int(_GEOM.mjGEOM_BOX)] = (0, 3, 3), (3, 1, 3), (3, 3, 2)

_PASSES = 24
# In metres. It keeps the weight of a part finite when the part is seen edge on.
_LEAST_EXTENT = 1e-5


class Solids(NamedTuple):
    """n geoms in the world.

    Attributes:
        centre: (3, n).
        axes: (3, 3, n), each of a geom's own axes in turn.
        parts: (3, 3, n), the half lengths of each part along those axes.
    """

    centre: jax.Array
    axes: jax.Array
    parts: jax.Array

    @classmethod
    def of(cls, scene: Scene) -> Self:
        """Reads the bodies' frames, not the geoms', since tasks need those at every step anyway."""
        model, data = scene.model, scene.data
        origin, frame = data.xpos[model.geom_bodyid].T, data.xmat[model.geom_bodyid].T
        w, vector = model.geom_quat[:, None, :1], model.geom_quat[:, None, 1:]
        turned = jnp.cross(vector, jnp.eye(3))
        in_body = (jnp.eye(3) + 2 * (w * turned + jnp.cross(vector, turned))).transpose(1, 2, 0)
        sizes = jnp.pad(model.geom_size, ((0, 0), (0, 1)))
        parts = sizes[np.arange(model.ngeom), _PARTS[model.geom_type].transpose(1, 2, 0)]
        axes = jnp.stack([dot(frame, axis) for axis in in_body])
        return cls(origin + dot(frame, model.geom_pos.T), axes, parts)

    def take(self, geoms: Any) -> "Solids":
        return Solids(*(field[..., geoms] for field in self))

    def extent(self, direction: Any) -> jax.Array:
        """Returns how far each reaches from its centre along a unit vector."""
        first, second, third = self._extents(direction)
        return first + second + third

    def envelope(self, direction: Any) -> list[list[jax.Array]]:
        """Returns, but for a factor, the matrix of the ellipsoid that holds it tightly there."""
        weights = [1 / jnp.maximum(one, _LEAST_EXTENT) for one in self._extents(direction)]
        squares = [dot(weights, self.parts[:, axis] ** 2) for axis in range(3)]
        columns = [self.axes[:, row] for row in range(3)]
        return [[dot(squares, first * second) for second in columns] for first in columns]

    def _extents(self, direction: Any) -> list[jax.Array]:
        squares = [dot(axis, direction) ** 2 for axis in self.axes]
        return [jnp.sqrt(dot(part**2, squares)) for part in self.parts]


def clearance(first: Solids, second: Solids) -> jax.Array:
    """Returns for each pair a lower bound of its distance, which is positive if they are apart.

    It is the gap along a direction that reweighted least squares turns towards the separating one.
    """
    offset = second.centre - first.centre

    def improve(_: Any, direction: list[jax.Array]) -> list[jax.Array]:
        both = zip(first.envelope(direction), second.envelope(direction), strict=True)
        rows = [list(map(jnp.add, *pair)) for pair in both]
        return _unit([dot(_cross(rows[i - 2], rows[i - 1]), offset) for i in range(3)])

    direction = jax.lax.fori_loop(0, _PASSES, improve, _unit(offset))
    return dot(direction, offset) - first.extent(direction) - second.extent(direction)


def dot(a: Any, b: Any) -> jax.Array:
    """Sums over the first axis, of length 3. Written out, it is far faster than a reduction."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]  # type: ignore[no-any-return]


def _cross(a: Any, b: Any) -> list[jax.Array]:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]


def _unit(vector: Any) -> list[jax.Array]:
    scale = jax.lax.rsqrt(dot(vector, vector))
    return [part * scale for part in vector]

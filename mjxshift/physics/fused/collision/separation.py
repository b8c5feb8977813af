"""Finds a plane between two shapes of which one is a cylinder, whose box says little.

A call of MuJoCo's collider that finds no contact costs more than this does for all lanes.
"""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import TINY, Array, array, norm
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, clip, maximum, minimum
from mjxshift.physics.fused.collision.bounds import SLACK, outline
from mjxshift.physics.fused.collision.colliders import CYLINDER, PLANE
from mjxshift.physics.fused.collision.shapes import Geom
from mjxshift.physics.fused.model import Model

_ROUNDS = 3


class Hull(NamedTuple):
    """A box about `centre`, widened by a disc across its z axis and then by a ball."""

    centre: Array
    half: Array
    disc: Scalar
    rounding: Scalar

    def nearest(self, geom: Geom, point: Array) -> Array:
        """Returns the point nearest to `point`, leaving out the ball."""
        local = (point - geom.position) @ geom.rotation - self.centre
        inside = array(*map(clip, local, -self.half, self.half))
        beyond = (local - inside)[:2]
        inside[:2] += beyond * minimum(1.0, self.disc / maximum(TINY, norm(beyond)))
        return geom.position + geom.rotation @ (inside + self.centre)

    def reach(self, geom: Geom, direction: Array) -> Scalar:
        """Returns the most that a point of it has along a unit vector."""
        local = direction @ geom.rotation
        own = local @ self.centre + abs(local) @ self.half + norm(local[:2]) * self.disc
        return direction @ geom.position + own + self.rounding


def hull(model: Model, geom: int) -> Hull:
    centre, half, rounding, _ = outline(model, geom)
    if model.mj.geom_type[geom] == CYLINDER:
        return Hull(centre, array(0.0, 0.0, half[2]), half[0], 0.0)
    return Hull(centre, half, 0.0, rounding)


def is_worth_trying(shapes: tuple[int, int]) -> bool:
    return CYLINDER in shapes and PLANE not in shapes


def are_apart(hulls: tuple[Hull, Hull], geoms: tuple[Geom, Geom], margin: Scalar) -> Mask:
    """Projects back and forth between the two, and tries the direction that this ends on."""
    far = geoms[1].position
    for _ in range(_ROUNDS):
        near = hulls[0].nearest(geoms[0], far)
        far = hulls[1].nearest(geoms[1], near)
    across = (far - near) * (1.0 / maximum(TINY, norm(far - near)))
    overlap = hulls[0].reach(geoms[0], across) + hulls[1].reach(geoms[1], -across)
    return (overlap < -(margin + SLACK)) & (across @ across > 0.5)

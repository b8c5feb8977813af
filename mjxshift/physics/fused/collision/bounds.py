"""Spheres and boxes around geoms, which rule out most pairs before any collider runs."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, array, identity, norm, snapped, zeros
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum, minimum, sqrt
from mjxshift.physics.fused.collision.colliders import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    SPHERE,
    has_varying_height,
)
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import Pose

# Rounding must not rule out a pair that its collider would find a contact for.
SLACK = 1e-5
_SLACK_PER_RADIUS = 1e-6
# Below this squared sine two edges are parallel, and say nothing that the faces do not.
_PARALLEL = 1e-3


class Ball(NamedTuple):
    centre: Array
    radius: Scalar

    def meets(self, other: "Ball", margin: Scalar) -> Mask:
        between, reach = other.centre - self.centre, self.radius + other.radius + margin
        return between @ between < reach * reach


class Box(NamedTuple):
    """All points within `rounding` of a box, which itself lies within `ball`."""

    ball: Ball
    rotation: Array
    half: Array
    rounding: Scalar

    def extent(self, direction: Array) -> Scalar:
        """Returns how far it reaches from its centre along a unit vector."""
        return abs(direction @ self.rotation) @ self.half + self.rounding

    def meets_ball_of(self, other: "Box", margin: Scalar) -> Mask:
        """False where one of its faces has the other's whole ball outside."""
        gaps = abs((other.ball.centre - self.ball.centre) @ self.rotation) - self.half
        reach = self.rounding + other.ball.radius + margin
        return reduce(maximum, gaps) < reach + self._slack(other)

    def meets_on_faces(self, other: "Box", margin: Scalar) -> Mask:
        """False where the normal of a face separates the two."""
        between, lean = other.ball.centre - self.ball.centre, abs(self.rotation.T @ other.rotation)
        gaps = [
            *(abs(between @ self.rotation) - self.half - lean @ other.half),
            *(abs(between @ other.rotation) - other.half - self.half @ lean),
        ]
        return reduce(maximum, gaps) < self.rounding + other.rounding + margin + self._slack(other)

    def meets_on_edges(self, other: "Box", margin: Scalar) -> Mask:
        """False where the direction across an edge of each separates the two."""
        between = (other.ball.centre - self.ball.centre) @ self.rotation
        turn, reach, gaps = (
            self.rotation.T @ other.rotation,
            self.rounding + other.rounding + margin,
            [],
        )
        for i, j in itertools.product(range(3), repeat=2):
            apart = abs(between[i - 1] * turn[i - 2, j] - between[i - 2] * turn[i - 1, j])
            own = self.half[i - 2] * abs(turn[i - 1, j]) + self.half[i - 1] * abs(turn[i - 2, j])
            its = other.half[j - 2] * abs(turn[i, j - 1]) + other.half[j - 1] * abs(turn[i, j - 2])
            sine = sqrt(maximum(_PARALLEL, 1.0 - turn[i, j] * turn[i, j]))
            gaps.append(apart - own - its - reach * sine)
        return reduce(maximum, gaps) < self._slack(other)

    def _slack(self, other: "Box") -> Scalar:
        """Rounding grows with the boxes, and a floor may be a box of any size."""
        return (self.ball.radius + other.ball.radius) * _SLACK_PER_RADIUS


def outline(model: Model, geom: int) -> tuple[Array, Array, Scalar, Scalar]:
    """Returns the centre of a geom's box in its frame, its half sizes, rounding and radius."""
    size, shape = model["geom_size"][geom], model.mj.geom_type[geom]
    if shape in (SPHERE, CAPSULE):
        length = size[1] if shape == CAPSULE else 0.0
        return zeros(3), array(0.0, 0.0, length), size[0], size[0] + length
    if shape == CYLINDER:
        return zeros(3), size[[0, 0, 1]], 0.0, norm(size[:2])
    if shape in (ELLIPSOID, BOX):
        return zeros(3), size, 0.0, norm(size) if shape == BOX else reduce(maximum, size)
    if has_varying_height(model, geom):
        x, y, top, base = model["hfield_size"][model.mj.geom_dataid[geom]]
        half = array(x, y, (top + base) * 0.5)
        return array(0.0, 0.0, (top - base) * 0.5), half, 0.0, norm(half)
    if not model.mj.geom_rbound[geom]:
        return zeros(3), zeros(3), 0.0, 0.0
    centre, half = model.mj.geom_aabb[geom].reshape(2, 3)
    radius = minimum(np.linalg.norm(half), model.mj.geom_rbound[geom] + np.linalg.norm(centre))
    return snapped(centre), snapped(half), 0.0, radius


def box_around(pose: Pose, geoms: Sequence[int], origin: Array) -> Box:
    """For geoms of one body. It has the axes of the largest; a plane's is a point on the plane."""
    frames, boxes = {}, {}
    for geom in geoms:
        centre, half, rounding, radius = outline(pose.model, geom)
        frames[geom] = frame = pose.fixture("geom", geom).moved(centre)
        boxes[geom] = Box(Ball(frame.offset, radius), frame.turn, half, rounding)
    largest = max(geoms, key=lambda geom: pose.model.mj.geom_rbound[geom])
    frame, box = frames[largest], boxes[largest]
    if len(geoms) > 1:
        ends = []
        for axis in frame.turn.T:
            spans = [(axis @ one.ball.centre, one.extent(axis)) for one in boxes.values()]
            ends.append([reduce(maximum, (s * at + r for at, r in spans)) for s in (-1.0, 1.0)])
        below, above = array(*ends).T
        frame = frame._replace(offset=frame.turn @ ((above - below) * 0.5))
        reaches = (norm(one.ball.centre - frame.offset) + one.ball.radius for one in boxes.values())
        box = Box(
            Ball(frame.offset, reduce(maximum, reaches)), frame.turn, (above + below) * 0.5, 0.0
        )
    ball = Ball(pose.position(frame, origin), box.ball.radius)
    return box._replace(ball=ball, rotation=frame.rotation)


def upright_box_around(boxes: Sequence[Box]) -> Box:
    """Returns a box with the world's axes."""
    ends = [
        [
            reduce(maximum, (side * (axis @ box.ball.centre) + box.extent(axis) for box in boxes))
            for side in (-1.0, 1.0)
        ]
        for axis in identity()
    ]
    below, above = array(*ends).T
    half = (above + below) * 0.5
    return Box(Ball((above - below) * 0.5, norm(half)), identity(), half, 0.0)

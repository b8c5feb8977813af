"""What MuJoCo makes of an overlap with one prism, whose walls are not part of the ground.

It keeps a normal that the true surface has at that place. It moves any other contact to the top of
the prism, or else rejects it.
"""

from functools import reduce
from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, cross, direction, norm, unit_vector, zeros
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    any_of,
    maximum,
    minimum,
    negate,
    select,
)
from mjxshift.physics.fused.collision.terrain.grid import Prism, RoundedBox

# MuJoCo's thresholds: for lengths and for cosines near 0 and 1, and the growth of a moved depth.
ALLOWANCE = 1e-5
_MOST_DEEPENING = 7.0
_TILT = 0.25


class Hit(NamedTuple):
    """`surface` is a point of the solid, which is free when moved by `depth` along `normal`."""

    depth: Scalar
    normal: Array
    surface: Array


NO_HIT = Hit(0.0, unit_vector(3, 2), zeros(3))


class Overlap(NamedTuple):
    """The least overlap of a prism and a solid.

    `corners` has a mask for each corner of the top: whether it is part of the face, edge or corner
    that is hit. None is set where a wall or an upright edge is.
    """

    exists: Mask
    hit: Hit
    corners: list[Mask]
    is_unsure: Mask


class Verdict(NamedTuple):
    """Where neither mask is set, the contact is rejected."""

    hit: Hit
    is_kept: Mask
    is_moved: Mask


def judge(
    prism: Prism, across: Array, solid: RoundedBox, overlap: Overlap, least: float
) -> Verdict:
    """`across` is `Ground.across`. A normal counts as upward if its cosine is above `least`."""
    normal, corners = overlap.hit.normal, overlap.corners
    leans = is_wrong = is_flat = False
    for i in range(3):
        is_hit = (corners[i] | corners[i - 2]) & negate(corners[i - 1])
        outward = prism.outward(i)
        is_over = is_hit & (normal @ outward > ALLOWANCE)
        other = direction(cross(across[i] - prism.corners[i], prism.edges[i]), prism.normal)
        is_ridge = other @ outward > ALLOWANCE
        is_past = normal @ cross(prism.edges[i], other) > ALLOWANCE * norm(prism.edges[i])
        leans |= is_over
        is_wrong |= is_over & (negate(is_ridge) | is_past)
        is_flat |= is_over & negate(is_ridge) & _agree(other, prism.normal)
    is_upward = any_of(corners) & (normal @ prism.normal > least)
    is_kept = is_upward & (_agree(normal, prism.normal) | (leans & negate(is_wrong)))
    is_moved, moved = _on_top(prism, solid, overlap.hit, is_upward & is_flat)
    is_moved &= negate(is_kept)
    return Verdict(select(is_moved, moved, overlap.hit), is_kept, is_moved)


def _on_top(prism: Prism, solid: RoundedBox, hit: Hit, on_flat_seam: Mask) -> tuple[Mask, Hit]:
    """Returns the lanes that have a point of the solid under the top, and the contact there."""
    up = prism.normal

    def is_over_top(point: Array) -> Mask:
        return reduce(maximum, prism.beyond_edges(point)) < ALLOWANCE

    def is_underside(point: Array) -> Mask:
        return (point @ up < ALLOWANCE) & (prism.height_of(point) < 0.0)

    lowest, centre = solid.farthest(-up), zeros(3)
    depth = -prism.height_of(lowest)
    emerges = prism.height_of(-lowest) > -ALLOWANCE
    is_lowest = is_over_top(lowest) & ((lowest - hit.surface) @ hit.normal < hit.depth + ALLOWANCE)
    may_move = emerges & negate(is_lowest | on_flat_seam)
    may_move &= depth < _MOST_DEEPENING * hit.depth + ALLOWANCE

    # Where the first point is not under the top, it takes the underside below the top's middle.
    middle = prism.corners.sum(0) / 3.0
    aside = middle - lowest - up * ((middle - lowest) @ up)
    towards = direction(aside, centre)
    slope = solid.farthest((towards * _TILT - up) / (1.0 + _TILT**2) ** 0.5) - lowest
    run, needed = slope @ towards, aside @ towards
    between = lowest + slope * minimum(1.0, needed / maximum(1e-15, run))
    reaches = (run > 1e-15) & (needed < run + ALLOWANCE) & is_underside(between)
    under_middle = middle + up * prism.height_of(between)

    is_first = is_over_top(hit.surface)
    is_other = may_move & select(is_first, is_underside(hit.surface), reaches)
    point = select(is_other, select(is_first, hit.surface, under_middle), lowest)
    is_sunk = select(on_flat_seam, negate(emerges), prism.height_of(centre) < ALLOWANCE)
    exists = (depth > 0.0) & ((emerges & is_lowest) | is_other | (is_sunk & is_over_top(centre)))
    return exists, Hit(-prism.height_of(point), up, point)


def _agree(first: Array, second: Array) -> Mask:
    """Whether the cosine of two unit vectors is all but 1, which float32 could not tell."""
    return (first - second) @ (first - second) < 2.0 * ALLOWANCE

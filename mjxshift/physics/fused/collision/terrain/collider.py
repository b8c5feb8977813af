"""Collides a geom with the prisms under it, and says in which lanes MuJoCo must do that."""

from collections.abc import Callable, Sequence

import mujoco

from mjxshift.physics.fused.algebra import Array, identity, norm, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Place, Table
from mjxshift.physics.fused.codegen.runtime_list import PackedList
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, Scalar, minimum, negate
from mjxshift.physics.fused.collision.bounds import SLACK, outline
from mjxshift.physics.fused.collision.colliders import BOX, SPHERE, bounding_radius, collider_size
from mjxshift.physics.fused.collision.shapes import Contact, Geom
from mjxshift.physics.fused.collision.terrain.box import box_overlap
from mjxshift.physics.fused.collision.terrain.distinct import DistinctHits
from mjxshift.physics.fused.collision.terrain.grid import (
    MOST_HEIGHTS,
    Field,
    Ground,
    RoundedBox,
    Site,
)
from mjxshift.physics.fused.collision.terrain.patches import Patch
from mjxshift.physics.fused.collision.terrain.seams import ALLOWANCE, Hit, judge
from mjxshift.physics.fused.collision.terrain.sphere import sphere_overlap
from mjxshift.physics.fused.model import Model

_MOST_PRISMS = 96
_OVERLAPS = {SPHERE: sphere_overlap, BOX: box_overlap}
# With fewer or looser iterations MuJoCo may stop short of the least overlap.
_LEAST_ITERATIONS = {SPHERE: 10, BOX: 35}
_LOOSEST_TOLERANCE = 1e-6


class Terrain:
    """For `pairs` of a height field and a geom of one shape."""

    def __init__(self, model: Model, pairs: Sequence[tuple[int, int]]) -> None:
        self._graph, self._mj = model.graph, model.mj
        self._shape = int(self._mj.geom_type[pairs[0][1]])
        self._fields = Table(self._graph, {f: field_of(model, f) for f, _ in pairs})
        self._outlines = Table(self._graph, {g: outline(model, g) for _, g in pairs})

    def collide(
        self,
        lanes: Mask,
        numbers: tuple[Place, Place],
        geoms: tuple[Geom, Geom],
        margin: Scalar,
        visit: Callable[[Contact], None],
    ) -> Mask:
        """Calls `visit` on the contacts that it is sure of.

        Returns those of `lanes` for which it gave none, but in which MuJoCo may find some.
        """
        if self._mj.nhfielddata > MOST_HEIGHTS:
            return lanes
        (frame, geom), field = geoms, self._fields[numbers[0]]
        offset, half, rounding, _ = self._outlines[numbers[1]]
        centre = geom.position + geom.rotation @ offset
        rotation = identity() if self._shape == SPHERE else frame.rotation.T @ geom.rotation
        position = (centre - frame.position) @ frame.rotation

        def give(hit: Hit, exists: Mask) -> None:
            surface = centre + frame.rotation @ hit.surface
            visit(Contact(-hit.depth, frame.rotation @ hit.normal, surface, zeros(3), exists))

        placed = (position, RoundedBox(rotation, half, rounding))
        return for_hits(self._graph, self._mj.opt, self._shape, field, placed, margin, lanes, give)


def field_of(model: Model, geom: int) -> Field:
    height, radius = collider_size(model, geom)[2], bounding_radius(model, geom)
    return Field.of(model.mj, geom)._replace(height=height, radius=radius, address=model.terrain)


def for_hits(
    graph: Graph,
    options: mujoco.MjOption,
    shape: int,
    field: Field,
    placed: tuple[Array, RoundedBox],
    margin: Scalar,
    lanes: Mask,
    visit: Callable[[Hit, Mask], None],
) -> Mask:
    """`Terrain.collide` in the field's frame, for a geom within a solid at a position."""
    position, solid = placed
    slack = 2.0 * (SLACK + abs(margin) + graph.epsilon * (field.cells @ field.spacing))
    ground = Ground(graph, field, position, solid._replace(rounding=solid.rounding + slack))
    near = PackedList(graph, (Site(zeros(2), 1.0), False), _MOST_PRISMS)
    is_wide = ground.for_prisms_in_reach(
        lanes, lambda site, may_touch: near.push(may_touch, lambda: (site, True))
    )
    may_touch = is_wide | (near.count > 0.5)
    if not _has_collider(options, shape):
        return may_touch

    is_plain = negate(is_wide | (near.count > _MOST_PRISMS) | (abs(margin) > 0.0))
    is_plain &= may_touch & ground.is_clear_of_rim_and_base()
    hits = DistinctHits(graph, minimum(field.radius, norm(solid.half) + solid.rounding))
    least = max(ALLOWANCE, options.ccd_tolerance**0.5)

    def meet(entry: tuple[Site, Mask], is_sure: Mask) -> Mask:
        site, is_listed = entry
        prism = ground.prism(site)
        overlap = _OVERLAPS[shape](prism, solid)
        is_sure &= negate(is_listed & overlap.is_unsure)
        exists = is_sure & is_listed & overlap.exists

        def settle() -> Mask:
            verdict = judge(prism, ground.across(site), solid, overlap, least)
            stands = verdict.is_kept | verdict.is_moved
            hits.reject(exists & negate(stands), verdict.hit)
            stands &= exists
            if shape == SPHERE or options.disableflags & mujoco.mjtDisableBit.mjDSBL_MULTICCD:
                hits.add(stands, verdict.hit, site)
                return True
            corners = [corner | verdict.is_moved for corner in overlap.corners]
            patch = Patch(graph, stands, prism, solid, verdict.hit, corners)
            patch.hits.for_each(lambda entry: hits.add(entry[1], entry[0], site))
            return negate(patch.is_unsure)

        return when(exists, settle, is_sure)

    is_sure = near.fold(meet, is_plain) & negate(hits.overflowed)
    hits.for_each(is_sure, visit)
    return may_touch & negate(is_sure)


def _has_collider(options: mujoco.MjOption, shape: int) -> bool:
    return (
        shape in _OVERLAPS
        and not options.disableflags & mujoco.mjtDisableBit.mjDSBL_NATIVECCD
        and options.ccd_iterations >= _LEAST_ITERATIONS[shape]
        and options.ccd_tolerance <= _LOOSEST_TOLERANCE
    )

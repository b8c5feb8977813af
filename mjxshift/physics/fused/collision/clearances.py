"""Remembers the plane between two geoms that are near and do not touch, from step to step.

Neighbouring links of a robot pass every test of boxes, and MuJoCo's collider would be called for
them at each step to find nothing. Their distance, asked once, spares those calls while it lasts.
"""

from collections.abc import Sequence

from mjxshift.physics.fused.algebra import TINY, array, norm
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import (
    Buffer,
    Foreign,
    Index,
    Place,
    Table,
    for_range,
    spread,
)
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum, negate, select
from mjxshift.physics.fused.codegen.transfers import STEPS
from mjxshift.physics.fused.collision.borrowing import (
    GEOM,
    LaneText,
    ask,
    geom_arguments,
)
from mjxshift.physics.fused.collision.bounds import SLACK, outline
from mjxshift.physics.fused.collision.colliders import HFIELD, MESH, PLANE, shapes_of
from mjxshift.physics.fused.collision.shapes import Geom
from mjxshift.physics.fused.collision.slides import planes_between_slides
from mjxshift.physics.fused.collision.surfaces import GeomPair
from mjxshift.physics.fused.collision.wrists import mapped_distances
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import Pose

# The share of a distance that is relied on, since MuJoCo finds it by an iteration.
_TRUSTED = 0.8
_LEAST_ITERATIONS, _LOOSEST_TOLERANCE = 35, 1e-6
# Asking costs about as much as so many calls of the collider.
_PRICE = 2.0
# A pair's memory: its credit, the plane's offset, and its normal in the axes of each geom.
_CREDIT, _OFFSET, _NORMALS, _SIZE = 0, 1, 2, 8
_NO_PLANE = -1e9
# The buffer holds whether the lane asks and both geoms, and then the distance and its two ends.
_ANSWER = 1 + 2 * GEOM


class Clearances:
    """The planes of one call of a kernel. They only rule out pairs, so no result rests on them.

    A pair has credit for one question, and earns more by the calls that the answer spares.
    """

    def __init__(self, pose: Pose, pairs: Sequence[GeomPair], geoms: Table[Geom]) -> None:
        model = pose.model
        self._graph, self._geoms = model.graph, geoms
        shapes = [shapes_of(model.mj, pair.geoms) for pair in pairs]
        kept = [b == MESH and a not in (PLANE, HFIELD) and _is_exact(model) for a, b in shapes]
        remembered = {n: pair.geoms for n, pair in enumerate(pairs) if kept[n]}
        mapped = mapped_distances(pose, remembered, _TRUSTED)
        self._mapped = Table(model.graph, [_NO_PLANE, *mapped.values()])
        places = {number: place for place, number in enumerate(mapped, 1)}
        self._pairs = Table(
            model.graph, [(p.geoms, float(kept[n]), places.get(n, 0)) for n, p in enumerate(pairs)]
        )
        seconds = {pair.geoms[1] for pair in pairs}
        self._boxes = Table(model.graph, {geom: outline(model, geom)[:2] for geom in seconds})
        self._memory = Buffer(model.graph, len(pairs) * _SIZE)
        with model.graph.before_all():
            credit = select(model.graph.input(STEPS, 0, False) > _PRICE + 0.5, _PRICE, 0.0)

            def forget(number: Index) -> None:
                self._memory[number * _SIZE + _CREDIT] = credit
                self._memory[number * _SIZE + _OFFSET] = _NO_PLANE

            for_range(model.graph, 0, len(pairs), forget)
            for number, plane in planes_between_slides(model, remembered).items():
                for place, value in enumerate(plane, number * _SIZE + _OFFSET):
                    self._memory[place] = value

    def may_touch(self, number: Index, lanes: Mask, margin: Scalar) -> Mask:
        """Returns the `lanes` in which the pair is not known to be more than `margin` apart."""
        both, is_kept, place = self._pairs[number]
        lanes &= negate(self._mapped[place] > margin + SLACK)
        return when(
            lanes & (is_kept > 0.5), lambda: self._test(number * _SIZE, both, lanes, margin), lanes
        )

    def _test(self, start: Index, both: tuple[Place, Place], lanes: Mask, margin: Scalar) -> Mask:
        memory, (first, second) = self._memory, (self._geoms[geom] for geom in both)
        centre, half = self._boxes[both[1]]
        between = second.position + second.rotation @ centre - first.position

        def gap() -> Scalar:
            # The plane is fixed to the first geom. The second's box bounds what its turning does.
            own, other = array(*(memory[start + _NORMALS + i] for i in range(6))).reshape(2, 3)
            normal = first.rotation @ own
            return offset + normal @ between - abs(normal @ second.rotation - other) @ half

        offset, credit = memory[start + _OFFSET], memory[start + _CREDIT]
        is_clear = when(offset > _NO_PLANE, gap, _NO_PLANE) > margin + SLACK
        asks = lanes & negate(is_clear) & (credit > _PRICE - 0.5)
        memory[start + _CREDIT] = credit + select(asks, -_PRICE, select(lanes & is_clear, 1.0, 0.0))

        def measure() -> Mask:
            buffer = Buffer(self._graph, _ANSWER + 7)
            buffer[_ANSWER] = 0.0
            arguments = map(geom_arguments, map(spread, both), (first, second))
            ask(
                buffer,
                Foreign("distance", _definition),
                asks,
                [a for one in arguments for a in one],
            )
            distance, *ends = (buffer[_ANSWER + i] for i in range(7))
            normal = array(*ends[3:]) - array(*ends[:3])
            normal *= 1.0 / maximum(TINY, norm(normal))
            is_found = asks & (distance * _TRUSTED > margin + SLACK) & (normal @ normal > 0.5)
            plane = (
                distance * _TRUSTED - normal @ between,
                *normal @ first.rotation,
                *normal @ second.rotation,
            )
            for place, value in enumerate(plane, _OFFSET):
                memory[start + place] = select(is_found, value, memory[start + place])
            return is_found

        return lanes & negate(when(asks, measure, is_clear))


def _is_exact(model: Model) -> bool:
    """A distance that MuJoCo stopped short of finding comes with a plane that may cut a geom."""
    options = model.mj.opt
    is_patient = options.ccd_iterations >= _LEAST_ITERATIONS
    return model.enabled("NATIVECCD") and is_patient and options.ccd_tolerance <= _LOOSEST_TOLERANCE


def _definition(width: int, bits: int) -> str:
    lane, newline = LaneText(width, bits), "\n  "
    answers = [
        f"""%end{i}.at = getelementptr double, ptr %local, i64 {i}
  %end{i} = load double, ptr %end{i}.at
  {lane.store(f"end{i}", _ANSWER + 1 + i)}"""
        for i in range(6)
    ]
    body = f"""
  {lane.place_geom(0, 1)}
  {lane.place_geom(1, 1 + GEOM)}
  %found = call double %geom_distance(
    ptr %model, ptr %data, i32 %geom0, i32 %geom1, double 1.0, ptr %local
  )
  {lane.store("found", _ANSWER)}
  {newline.join(answers)}
"""
    return lane.function("distance", 6, body)

"""Calls MuJoCo's own collider, lane by lane, for the pairs of shapes that have no vector collider.

The contacts of meshes and height fields are then MuJoCo's to the last detail.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco

from mjxshift.physics.fused.algebra import array, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Buffer, Foreign, Index, for_range, spread
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, Scalar, select
from mjxshift.physics.fused.codegen.transfers import ADDRESS_PARTS
from mjxshift.physics.fused.collision.borrowing import (
    GEOM,
    LaneText,
    ask,
    geom_arguments,
)
from mjxshift.physics.fused.collision.shapes import Contact, Geom

# The buffer holds: whether the lane asks, the margin, and for each geom its number, position,
# rotation and size. Then come their `geom_rbound`, the address of the episode's terrain if it has
# one, the number of contacts and each `mjPreContact`.
_CONTACT = 10
_SHAPES = int(mujoco.mjtGeom.mjNGEOMTYPES)
_RADII = 2 + 2 * GEOM
_TERRAIN = _RADII + 2
_COUNT = _TERRAIN + ADDRESS_PARTS


def for_mujoco_contacts(
    graph: Graph,
    wanted: Mask,
    numbers: tuple[Any, Any],
    geoms: tuple[Geom, Geom],
    radii: list[Scalar],
    margin: Scalar,
    terrain: tuple[Scalar, ...],
    visit: Callable[[Contact], None],
) -> None:
    """Calls `visit` on each contact of two geoms in the `wanted` lanes, in MuJoCo's order."""
    buffer = Buffer(graph, _COUNT + 1 + _CONTACT * mujoco.mjMAXCONPAIR)
    buffer[_COUNT] = 0.0
    first, second = map(geom_arguments, numbers, geoms)
    for place, part in enumerate(terrain, _TERRAIN):
        buffer[place] = part
    function = Foreign("narrow_phase", partial(_definition, bool(terrain)))
    ask(buffer, function, wanted, [margin, *first, *second, *radii])
    count = buffer[_COUNT]

    def one(number: Index) -> None:
        exists = spread(number) < count - 0.5

        def read() -> None:
            start = number * _CONTACT + _COUNT + 1
            values = array(*(buffer[start + part] for part in range(_CONTACT)))
            distance, (point, normal, hint) = values[0], values[1:].reshape(3, 3)
            usual = Contact(distance, normal, point + normal * (distance * 0.5), zeros(3), exists)
            visit(usual._replace(hint=select(hint @ hint < 0.25, usual.usual_hint(), hint)))

        when(exists, read)

    for_range(graph, 0, mujoco.mjMAXCONPAIR, one)


def _definition(own_terrain: bool, width: int, bits: int) -> str:
    lane = LaneText(width, bits)
    body = f"""
  {lane.load("margin", 1)}
  {lane.place_geom(0, 2)}
  {lane.place_geom(1, 2 + GEOM)}
  {lane.place_terrain(_TERRAIN) if own_terrain else ""}
  {lane.load("radius0", _RADII)}
  {lane.load("radius1", _RADII + 1)}
  %radius0.to = getelementptr double, ptr %radii, i32 %geom0
  %radius1.to = getelementptr double, ptr %radii, i32 %geom1
  store double %radius0, ptr %radius0.to
  store double %radius1, ptr %radius1.to
  %collider.at = getelementptr [{_SHAPES} x ptr], ptr %colliders, i32 %type0, i32 %type1
  %collider = load ptr, ptr %collider.at
  %found = call i32 %collider(
    ptr %model, ptr %data, ptr %local, i32 %geom0, i32 %geom1, double %margin
  )
  %numbers.short = mul i32 %found, {_CONTACT}
  %numbers = zext i32 %numbers.short to i64
  %none = icmp eq i32 %found, 0
  br i1 %none, label %counted, label %copy
copy:
  %part = phi i64 [0, %answer], [%next_part, %copy]
  %part.at = getelementptr double, ptr %local, i64 %part
  %value = load double, ptr %part.at
  %place = add i64 %part, {_COUNT + 1}
  {lane.store("value", "%place")}
  %next_part = add i64 %part, 1
  %copied = icmp eq i64 %next_part, %numbers
  br i1 %copied, label %counted, label %copy
counted:
  %total = sitofp i32 %found to double
  {lane.store("total", _COUNT)}
"""
    return lane.function("narrow_phase", _CONTACT * mujoco.mjMAXCONPAIR, body)

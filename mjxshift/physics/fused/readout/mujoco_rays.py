"""Calls MuJoCo's own ray casting, lane by lane, for meshes and height fields."""

from functools import partial

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.codegen.memory import Buffer, Foreign
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar
from mjxshift.physics.fused.collision.borrowing import (
    GEOM,
    LaneText,
    ask,
    geom_arguments,
)
from mjxshift.physics.fused.collision.colliders import MESH
from mjxshift.physics.fused.collision.shapes import Geom
from mjxshift.physics.fused.model import Model

# The buffer holds: whether the lane asks, the geom, the ray's start and heading. Then come the
# distance, the normal, and the address of the episode's terrain if it has one.
_RAY = 1 + GEOM
_DISTANCE = _RAY + 6
_TERRAIN = _DISTANCE + 4


def mujoco_ray(
    model: Model, wanted: Mask, number: Scalar, geom: Geom, start: Array, heading: Array
) -> tuple[Scalar, Array]:
    """Returns the distance to a geom, -1 for a miss and outside `wanted`, and the normal there."""
    buffer = Buffer(model.graph, _TERRAIN + len(model.terrain))
    for place, value in enumerate((-1.0, 0.0, 0.0, 0.0, *model.terrain), _DISTANCE):
        buffer[place] = value
    arguments = [*geom_arguments(number, geom), *start, *heading]
    ask(buffer, Foreign("cast_ray", partial(_definition, bool(model.terrain))), wanted, arguments)
    return buffer[_DISTANCE], array(*(buffer[_DISTANCE + 1 + axis] for axis in range(3)))


def _definition(own_terrain: bool, width: int, bits: int) -> str:
    lane, newline = LaneText(width, bits), "\n  "
    places = [f"%at{i} = getelementptr double, ptr %local, i64 {i}" for i in range(9)]
    aiming = [
        f"{lane.load(f'ray{i}', _RAY + i)}\n  store double %ray{i}, ptr %at{i}" for i in range(6)
    ]
    normal = [
        f"%normal{i} = load double, ptr %at{6 + i}\n  {lane.store(f'normal{i}', _DISTANCE + 1 + i)}"
        for i in range(3)
    ]
    body = f"""
  store [9 x double] zeroinitializer, ptr %local
  {newline.join(places)}
  {lane.place_geom("", 1)}
  {lane.place_terrain(_TERRAIN) if own_terrain else ""}
  {newline.join(aiming)}
  %is_mesh = icmp eq i32 %type, {MESH}
  %caster = select i1 %is_mesh, ptr %mesh_ray, ptr %hfield_ray
  %distance = call double %caster(ptr %model, ptr %data, i32 %geom, ptr %at0, ptr %at3, ptr %at6)
  {lane.store("distance", _DISTANCE)}
  {newline.join(normal)}
"""
    return lane.function("cast_ray", 9, body)

"""Rangefinders on sites. One loop over the rays holds a loop over the geoms of each shape."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array, array, direction, unit_vector, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Buffer, Index, Table, fold_range, for_range
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    equal,
    is_zero,
    leaves,
    maximum,
    minimum,
    negate,
    select,
)
from mjxshift.physics.fused.collision.bounds import SLACK, Box, box_around
from mjxshift.physics.fused.collision.colliders import BOX, HFIELD, MESH, PLANE, collider_size
from mjxshift.physics.fused.collision.shapes import Geom
from mjxshift.physics.fused.collision.terrain.collider import field_of
from mjxshift.physics.fused.collision.terrain.grid import MOST_HEIGHTS, Field
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.readout.mujoco_rays import mujoco_ray
from mjxshift.physics.fused.readout.solids import SOLIDS, Solid
from mjxshift.physics.fused.readout.terrain_rays import land
from mjxshift.physics.fused.smooth.kinematics import Pose

_RANGEFINDER = int(mujoco.mjtSensor.mjSENS_RANGEFINDER)


class _Ray(NamedTuple):
    body: Scalar
    start: Array
    heading: Array


class _Target(NamedTuple):
    """`visible` is 1 or 0."""

    number: Scalar
    body: Scalar
    visible: Scalar
    geom: Geom
    bounds: Box


class _Hit(NamedTuple):
    """The distance is negative for a miss."""

    distance: Scalar
    normal: Array

    def is_beyond(self, distance: Scalar) -> Mask:
        return (self.distance < 0.0) | (distance < self.distance)


_Cast = Callable[[_Target, _Ray, Mask, _Hit], _Hit]
"""Returns the hit on a target. It need be right only in the lanes given, and if it is nearer."""


def rays_call_mujoco(mj: mujoco.MjModel) -> bool:
    """Whether a kernel that returns `sensordata` may hand a ray to MuJoCo."""
    return _RANGEFINDER in mj.sensor_type and bool(np.isin(mj.geom_type, (MESH, HFIELD)).any())


def rangefinders(pose: Pose) -> dict[int, Array]:
    """Returns the readings of all rangefinders, by the sensor's number."""
    mj, graph, origin = pose.model.mj, pose.model.graph, pose.links[-1].origin
    sensors, rays = np.flatnonzero(mj.sensor_type == _RANGEFINDER).tolist(), []
    for site in mj.sensor_objid[sensors]:
        frame, body = pose.fixture("site", site), float(mj.site_bodyid[site])
        rays.append(_Ray(body, pose.position(frame, origin), frame.rotation[:, 2]))
    casts: dict[int, _Cast] = {shape: partial(_on_solid, s) for shape, s in SOLIDS.items()}
    casts |= {PLANE: _on_plane} | dict.fromkeys((MESH, HFIELD), partial(_on_triangles, pose.model))
    fields = {g: field_of(pose.model, g) for g in np.flatnonzero(mj.geom_type == HFIELD).tolist()}
    if fields and mj.nhfielddata <= MOST_HEIGHTS:
        casts[HFIELD] = partial(_on_terrain, pose.model, Table(graph, fields))
    searches = []
    for shape, cast in casts.items():
        geoms = np.flatnonzero(mj.geom_type == shape).tolist()
        targets = [_target(pose, geom, origin) for geom in geoms]
        if targets := [target for target in targets if not is_zero(target.visible)]:
            searches.append((len(targets), partial(_nearer, cast, Table(graph, targets))))
    table, distances, normals = (
        Table(graph, rays),
        Buffer(graph, len(rays)),
        Buffer(graph, 3 * len(rays)),
    )

    def follow(number: Index) -> None:
        ray, hit = table[number], _Hit(-1.0, zeros(3))
        for count, search in searches:
            hit = fold_range(graph, (0, count, 1), partial(search, ray), hit)
        distances[number] = hit.distance
        for axis, part in enumerate(hit.normal):
            normals[number * 3 + axis] = part

    for_range(graph, 0, len(rays), follow)
    readings = {}
    for number, (sensor, ray) in enumerate(zip(sensors, rays, strict=True)):
        hit = _Hit(distances[number], array(*(normals[3 * number + axis] for axis in range(3))))
        readings[sensor] = _fields(
            mj.sensor_intprm[sensor, 0], ray.start + origin, ray.heading, hit
        )
    return readings


def _fields(bits: int, start: Array, heading: Array, hit: _Hit) -> Array:
    point = start + heading * hit.distance
    heading, point = select(hit.distance < 0.0, (zeros(3), zeros(3)), (heading, point))
    fields = (hit.distance, heading, start, point, hit.normal, hit.distance)
    return array(*leaves([field for bit, field in enumerate(fields) if bits >> bit & 1]))


def _target(pose: Pose, geom: int, origin: Array) -> _Target:
    model, frame = pose.model, pose.fixture("geom", geom)
    return _Target(
        float(geom),
        float(model.mj.geom_bodyid[geom]),
        select(abs(_opacity(model, geom)) > 0.0, 1.0, 0.0),
        Geom(pose.position(frame, origin), frame.rotation, collider_size(model, geom)),
        box_around(pose, [geom], origin),
    )


def _opacity(model: Model, geom: int) -> Scalar:
    opacity = model["geom_rgba"][geom, 3]
    for material, own in enumerate(model["mat_rgba"][:, 3]):
        opacity = select(equal(model["geom_matid"][geom], material), own, opacity)
    return opacity


def _nearer(cast: _Cast, targets: Table[_Target], ray: _Ray, number: Index, best: _Hit) -> _Hit:
    target = targets[number]
    counts = (target.visible > 0.5) & negate(equal(target.body, ray.body))
    hit = cast(target, ray, counts, best)
    return select(counts & negate(hit.distance < 0.0) & best.is_beyond(hit.distance), hit, best)


def _seen_from(position: Array, rotation: Array, ray: _Ray) -> tuple[Array, Array]:
    return (ray.start - position) @ rotation, ray.heading @ rotation


def _on_plane(target: _Target, ray: _Ray, lanes: Mask, best: _Hit) -> _Hit:
    """A plane is seen only from above, and only as far as it is drawn."""
    plane = target.geom
    start, heading = _seen_from(plane.position, plane.rotation, ray)
    distance, meets = start[2] / maximum(TINY, -heading[2]), heading[2] < -mujoco.mjMINVAL
    for half, along in zip(plane.size[:2], (start + heading * distance)[:2], strict=True):
        meets &= negate((half > 0.0) & (abs(along) > half))
    return _Hit(select(meets, distance, -1.0), plane.axis)


def _on_solid(solid: Solid, target: _Target, ray: _Ray, lanes: Mask, best: _Hit) -> _Hit:
    position, rotation, size = target.geom
    start, heading = _seen_from(position, rotation, ray)
    chord = solid.chord(size, start, heading)
    distance = select(chord.exists, select(chord.enters < 0.0, chord.leaves, chord.enters), -1.0)
    outwards = solid.outwards(size, start + heading * distance)
    return _Hit(distance, rotation @ direction(outwards, unit_vector(3, 2)))


def _through_bounds(target: _Target, ray: _Ray, lanes: Mask, best: _Hit) -> tuple[Mask, Scalar]:
    """Returns the lanes whose ray gets into the target's box, and where it leaves the box."""
    box = target.bounds
    chord = SOLIDS[BOX].chord(box.half + SLACK, *_seen_from(box.ball.centre, box.rotation, ray))
    return lanes & chord.exists & (chord.leaves > 0.0) & best.is_beyond(chord.enters), chord.leaves


def _on_triangles(model: Model, target: _Target, ray: _Ray, lanes: Mask, best: _Hit) -> _Hit:
    lanes, _ = _through_bounds(target, ray, lanes, best)
    arguments = (target.number, target.geom, ray.start, ray.heading)
    return when(lanes, lambda: _Hit(*mujoco_ray(model, lanes, *arguments)), _Hit(-1.0, zeros(3)))


def _on_terrain(
    model: Model, fields: Table[Field], target: _Target, ray: _Ray, lanes: Mask, best: _Hit
) -> _Hit:
    """MuJoCo tries all triangles around a ray, so it gets only those from beside or below."""
    lanes, leaves_box = _through_bounds(target, ray, lanes, best)
    farthest = select(best.distance < 0.0, leaves_box, minimum(best.distance, leaves_box))
    position, rotation, _ = target.geom
    seen = _seen_from(position, rotation, ray)
    distance, normal, is_sure = land(model.graph, fields[target.number], *seen, farthest, lanes)
    otherwise = _on_triangles(model, target, ray, lanes & negate(is_sure), best)
    return select(is_sure, _Hit(distance, rotation @ normal), otherwise)

"""The pairs of shapes that have a vector collider. A new one is one entry of `COLLIDERS`."""

from collections.abc import Callable

import mujoco

from mjxshift.physics.fused.algebra import Array, array, norm
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum
from mjxshift.physics.fused.collision import box_colliders, plane_colliders, round_colliders
from mjxshift.physics.fused.collision.box_box import box_box
from mjxshift.physics.fused.collision.shapes import Contact, Geom
from mjxshift.physics.fused.model import Model

PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
HFIELD = int(mujoco.mjtGeom.mjGEOM_HFIELD)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
ELLIPSOID = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
CYLINDER = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
MESH = int(mujoco.mjtGeom.mjGEOM_MESH)

COLLIDERS: dict[tuple[int, int], Callable[[Geom, Geom], list[Contact]]] = {
    (PLANE, SPHERE): plane_colliders.plane_sphere,
    (PLANE, CAPSULE): plane_colliders.plane_capsule,
    (PLANE, ELLIPSOID): plane_colliders.plane_ellipsoid,
    (PLANE, CYLINDER): plane_colliders.plane_cylinder,
    (PLANE, BOX): plane_colliders.plane_box,
    (SPHERE, SPHERE): round_colliders.sphere_sphere,
    (SPHERE, CAPSULE): round_colliders.sphere_capsule,
    (SPHERE, CYLINDER): round_colliders.sphere_cylinder,
    (CAPSULE, CAPSULE): round_colliders.capsule_capsule,
    (SPHERE, BOX): box_colliders.sphere_box,
    (CAPSULE, BOX): box_colliders.capsule_box,
    (BOX, BOX): box_box,
}

_BOUNDING_RADII: dict[int, Callable[[Array], Scalar]] = {
    SPHERE: lambda size: size[0],
    CAPSULE: lambda size: size[0] + size[1],
    ELLIPSOID: lambda size: maximum(size[0], maximum(size[1], size[2])),
    CYLINDER: lambda size: norm(size[:2]),
    BOX: norm,
}
# A lane that is not near must find no contact even when a neighbour makes the collider run.
_ROOM_FOR_ROUNDING = 1.001


def shapes_of(mj_model: mujoco.MjModel, geoms: tuple[int, int]) -> tuple[int, int]:
    return int(mj_model.geom_type[geoms[0]]), int(mj_model.geom_type[geoms[1]])


def has_varying_height(model: Model, geom: int) -> bool:
    is_field = model.mj.geom_type[geom] == HFIELD
    return bool(is_field) and model.varies("hfield_size", model.mj.geom_dataid[geom])


def collider_size(model: Model, geom: int) -> Array:
    """Returns the three numbers by which MuJoCo's colliders and rays are told a geom's size."""
    if model.mj.geom_type[geom] == HFIELD:
        return model["hfield_size"][model.mj.geom_dataid[geom], :3]
    return model["geom_size"][geom]


def bounding_radius(model: Model, geom: int) -> Scalar:
    """Returns `geom_rbound` for the geom's size, which may vary."""
    if has_varying_height(model, geom):
        x, y, top, base = model["hfield_size"][model.mj.geom_dataid[geom]]
        return norm(array(x, y, maximum(top, base)))
    of_size = _BOUNDING_RADII.get(int(model.mj.geom_type[geom]))
    return of_size(model["geom_size"][geom]) if of_size else float(model.mj.geom_rbound[geom])


def near(types: tuple[int, int], first: Geom, second: Geom, margin: Scalar) -> Mask:
    """Returns the lanes in which the geoms' bounding spheres are within `margin`."""
    between = second.position - first.position
    reach = _BOUNDING_RADII[types[1]](second.size) + margin
    if types[0] == PLANE:
        return first.axis @ between < reach * _ROOM_FOR_ROUNDING
    reach = (reach + _BOUNDING_RADII[types[0]](first.size)) * _ROOM_FOR_ROUNDING
    return between @ between < reach * reach

"""What each contact sensor asks for, and what the search for contacts must do to answer it."""

from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, select
from mjxshift.physics.fused.model import ContactDetail

_OBJECT = mujoco.mjtObj
_FIELDS = ("found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel")
_REDUCTIONS = ("none", "mindist", "maxforce", "netforce")


class Query(NamedTuple):
    """A contact matches if it has one geom from each of `sides`, and lies in `site` if given."""

    sides: tuple[range, range]
    site: int | None
    fields: tuple[str, ...]
    reduction: str
    slots: int

    def side(self, first: Scalar, second: Scalar) -> Scalar:
        """Returns 1 if two geoms match in this order, -1 if only in the other, else 0."""
        start, end = self.sides
        backwards = select(_has(start, second) & _has(end, first), -1.0, 0.0)
        return select(_has(start, first) & _has(end, second), 1.0, backwards)

    @property
    def needs_order(self) -> bool:
        """Whether the order of a pair's contacts, or the sign of their tangent, can matter."""
        # Contacts of one pair that are equally deep differ in their place alone.
        harmless = {"found", "dist", "normal"} if self.reduction == "mindist" else {"found"}
        return self.reduction != "netforce" and not harmless.issuperset(self.fields)


def query(mj: mujoco.MjModel, sensor: int) -> Query:
    bits, reduction, slots = mj.sensor_intprm[sensor, :3].tolist()
    kind, target = int(mj.sensor_objtype[sensor]), int(mj.sensor_objid[sensor])
    other = _geoms(mj, int(mj.sensor_reftype[sensor]), mj.sensor_refid[sensor])
    return Query(
        (_geoms(mj, kind, target), other),
        target if kind == int(_OBJECT.mjOBJ_SITE) else None,
        tuple(field for bit, field in enumerate(_FIELDS) if bits >> bit & 1),
        _REDUCTIONS[reduction],
        slots,
    )


def queries(mj: mujoco.MjModel) -> list[Query]:
    sensors = np.flatnonzero(mj.sensor_type == int(mujoco.mjtSensor.mjSENS_CONTACT))
    return [query(mj, sensor) for sensor in sensors.tolist()]


def contact_detail(mj: mujoco.MjModel) -> ContactDetail:
    """For a kernel that returns `sensordata`."""
    asked = queries(mj)
    return ContactDetail(bool(asked), any(each.needs_order for each in asked))


def _geoms(mj: mujoco.MjModel, kind: int, target: int) -> range:
    """MuJoCo numbers the geoms of a body, and of a subtree, one after another."""
    if kind == int(_OBJECT.mjOBJ_GEOM):
        return range(target, target + 1)
    if kind not in (int(_OBJECT.mjOBJ_BODY), int(_OBJECT.mjOBJ_XBODY)):
        return range(mj.ngeom)
    end = target + 1
    while kind == int(_OBJECT.mjOBJ_XBODY) and end < mj.nbody and mj.body_parentid[end] >= target:
        end += 1
    return range(*np.searchsorted(mj.geom_bodyid, [target, end]).tolist())


def _has(geoms: range, geom: Scalar) -> Mask:
    return (geom > geoms.start - 0.5) & (geom < geoms.stop - 0.5)

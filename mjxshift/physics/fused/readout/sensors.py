"""`sensordata`. A new kind of sensor is one entry of `SENSORS`."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, cross, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar, clip, select
from mjxshift.physics.fused.readout.bodies import Bodies, subtree_centres
from mjxshift.physics.fused.readout.contact_sensors import ContactSensors
from mjxshift.physics.fused.readout.limit_sensors import Limit, limits
from mjxshift.physics.fused.readout.rangefinders import rangefinders
from mjxshift.physics.fused.readout.solids import in_site
from mjxshift.physics.fused.readout.touch import touch
from mjxshift.physics.fused.rotations import conjugate, product, unit_quaternion
from mjxshift.physics.fused.smooth.kinematics import Fixture
from mjxshift.physics.fused.smooth.motion import Motion
from mjxshift.physics.fused.smooth.transmissions import ON_TENDONS, actuators_on

_OBJECT = mujoco.mjtObj
FRAME_OBJECTS = {
    int(_OBJECT.mjOBJ_XBODY): "xbody",
    int(_OBJECT.mjOBJ_BODY): "body",
    int(_OBJECT.mjOBJ_GEOM): "geom",
    int(_OBJECT.mjOBJ_SITE): "site",
    int(_OBJECT.mjOBJ_CAMERA): "cam",
}
_CLIPPED = (int(mujoco.mjtDataType.mjDATATYPE_REAL), int(mujoco.mjtDataType.mjDATATYPE_POSITIVE))


class _Place(NamedTuple):
    """A frame that a sensor is on, or measures from."""

    body: int
    frame: Fixture
    quaternion: Array
    motion: Motion


class _Shared:
    """What is found for all sensors of a kind at once."""

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies

    @cached_property
    def contacts(self) -> ContactSensors:
        return ContactSensors(self._bodies)

    @cached_property
    def rays(self) -> dict[int, Array]:
        return rangefinders(self._bodies.pose)

    @cached_property
    def limits(self) -> dict[tuple[str, int], Limit]:
        return limits(self._bodies.result)


class _Sensor:
    def __init__(self, bodies: Bodies, shared: _Shared, number: int) -> None:
        self.bodies, self.result, self.mj = bodies, bodies.result, bodies.model.mj
        self.shared = shared
        self.number, self.target = number, self.mj.sensor_objid[number]

    @property
    def place(self) -> _Place:
        return self._place(FRAME_OBJECTS[self.mj.sensor_objtype[self.number]], self.target)

    @property
    def reference(self) -> _Place:
        kind, index = self.mj.sensor_reftype[self.number], self.mj.sensor_refid[self.number]
        return self._place("xbody", 0) if index < 0 else self._place(FRAME_OBJECTS[kind], index)

    def local(self, vector: Array) -> Array:
        return vector @ self.place.frame.rotation

    def referred(self, vector: Array) -> Array:
        return vector @ self.reference.frame.rotation

    def offset(self) -> Array:
        """Returns the vector from the reference to the sensor."""
        pose, start = self.result.pose, self.reference.frame
        origin = pose.link(start.link).origin
        return pose.position(self.place.frame, origin) - pose.position(start, origin)

    def relative_velocity(self) -> Array:
        return self.place.motion.velocity - self.reference.motion.at(self.offset()).velocity

    def load(self) -> tuple[Array, Array]:
        """Returns the force and torque that the site's body gets from its parent, at the site."""
        torque, force = self.bodies.cfrc_int[self.place.body].reshape(2, 3)
        return force, torque - cross(self.bodies.from_hub(self.place.body, self.place.frame), force)

    def qpos(self, size: int) -> Array:
        return self.result.pose.qpos[self.mj.jnt_qposadr[self.target] :][:size]

    def dofs(self, values: Array, size: int) -> Array:
        return values[self.mj.jnt_dofadr[self.target] :][:size]

    def limit(self, kind: str) -> Limit:
        return self.shared.limits.get((kind, self.target), Limit())

    def tendon_efforts(self) -> Array:
        return self.result.actuation.efforts[actuators_on(self.mj, ON_TENDONS, self.target)]

    def inside(self) -> Scalar:
        pose, frame = self.result.pose, self.place.frame
        origin = pose.link(frame.link).origin
        point = pose.position(frame, origin)
        if FRAME_OBJECTS[self.mj.sensor_objtype[self.number]] == "body" and self.target:
            # A body without mass stands for its subtree.
            is_massless = pose.model["body_mass"][self.target] < mujoco.mjMINVAL
            point = select(is_massless, subtree_centres(pose, origin)[self.target], point)
        return select(in_site(pose, self.mj.sensor_refid[self.number], point, origin), 1.0, 0.0)

    def _place(self, kind: str, index: int) -> _Place:
        pose, model = self.result.pose, self.bodies.model
        if kind == "xbody":
            body, frame, turn = index, pose.bodies[index], array(1.0, 0.0, 0.0, 0.0)
        elif kind == "body":
            body, frame, turn = index, pose.inertial(index), model["body_iquat"][index]
        else:
            body = getattr(self.mj, f"{kind}_bodyid")[index]
            frame, turn = pose.fixture(kind, index), model[f"{kind}_quat"][index]
        quaternion = product(self.bodies.quaternions[body], turn)
        return _Place(body, frame, quaternion, self.bodies.motion(frame))


SENSORS: dict[str, Callable[[_Sensor], Array | Scalar]] = {
    "TOUCH": lambda s: touch(s.result, s.target),
    "CONTACT": lambda s: s.shared.contacts.read(s.number),
    "RANGEFINDER": lambda s: s.shared.rays[s.number],
    "ACCELEROMETER": lambda s: s.local(s.place.motion.acceleration),
    "VELOCIMETER": lambda s: s.local(s.place.motion.velocity),
    "GYRO": lambda s: s.local(s.place.motion.spin),
    "MAGNETOMETER": lambda s: s.local(s.bodies.model["opt.magnetic"]),
    "FORCE": lambda s: s.local(s.load()[0]),
    "TORQUE": lambda s: s.local(s.load()[1]),
    "JOINTPOS": lambda s: s.qpos(1),
    "JOINTVEL": lambda s: s.dofs(s.result.qvel, 1),
    "JOINTACTFRC": lambda s: s.dofs(s.result.actuation.force, 1),
    "BALLQUAT": lambda s: unit_quaternion(s.qpos(4)),
    "BALLANGVEL": lambda s: s.dofs(s.result.qvel, 3),
    "TENDONPOS": lambda s: s.result.tendons[s.target].length,
    "TENDONVEL": lambda s: s.result.tendons[s.target].jacobian @ s.result.qvel,
    "TENDONACTFRC": lambda s: sum(s.tendon_efforts(), 0.0),
    "JOINTLIMITPOS": lambda s: s.limit("jnt").violation,
    "JOINTLIMITVEL": lambda s: s.limit("jnt").velocity,
    "JOINTLIMITFRC": lambda s: s.limit("jnt").force,
    "TENDONLIMITPOS": lambda s: s.limit("tendon").violation,
    "TENDONLIMITVEL": lambda s: s.limit("tendon").velocity,
    "TENDONLIMITFRC": lambda s: s.limit("tendon").force,
    "ACTUATORPOS": lambda s: s.result.actuation.lines[s.target].length,
    "ACTUATORVEL": lambda s: s.result.actuation.lines[s.target].jacobian @ s.result.qvel,
    "ACTUATORFRC": lambda s: s.result.actuation.efforts[s.target],
    "FRAMEPOS": lambda s: s.referred(s.offset()),
    "FRAMEQUAT": lambda s: product(conjugate(s.reference.quaternion), s.place.quaternion),
    "FRAMEXAXIS": lambda s: s.referred(s.place.frame.rotation[:, 0]),
    "FRAMEYAXIS": lambda s: s.referred(s.place.frame.rotation[:, 1]),
    "FRAMEZAXIS": lambda s: s.referred(s.place.frame.rotation[:, 2]),
    "FRAMELINVEL": lambda s: s.referred(s.relative_velocity()),
    "FRAMEANGVEL": lambda s: s.referred(s.place.motion.spin - s.reference.motion.spin),
    "FRAMELINACC": lambda s: s.place.motion.acceleration,
    "FRAMEANGACC": lambda s: s.place.motion.spin_rate,
    "SUBTREECOM": lambda s: subtree_centres(s.result.pose)[s.target],
    "SUBTREELINVEL": lambda s: s.bodies.subtree_linvel[s.target],
    "SUBTREEANGMOM": lambda s: s.bodies.subtree_angmom[s.target],
    "INSIDESITE": _Sensor.inside,
    "CLOCK": lambda s: s.bodies.time,
}


def sensor_name(kind: int) -> str:
    return mujoco.mjtSensor(kind).name.removeprefix("mjSENS_")


def sensor_data(bodies: Bodies, forces: bool = True) -> Array:
    """Without `forces`, the sensors that need the constraint solver read 0."""
    mj = bodies.model.mj
    if not bodies.model.enabled("SENSOR"):
        return zeros(mj.nsensordata)
    readings: list[Scalar] = []
    shared = _Shared(bodies)
    for number, kind in enumerate(mj.sensor_type):
        if not forces and mj.sensor_needstage[number] == int(mujoco.mjtStage.mjSTAGE_ACC):
            readings += [0.0] * mj.sensor_dim[number]
            continue
        values = np.ravel(array(SENSORS[sensor_name(kind)](_Sensor(bodies, shared, number))))
        cutoff = bodies.model["sensor_cutoff"][number]
        can_clip = mj.sensor_datatype[number] in _CLIPPED and sensor_name(kind) != "CONTACT"
        clipped = can_clip and cutoff > 0.0
        readings += [select(clipped, clip(value, -cutoff, cutoff), value) for value in values]
    return array(*readings)

"""Where every degree of freedom and every body is. All vectors are in world axes."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, cross, identity, snapped, zeros
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rotations import axis_rotation, quaternion_rotation, unit_quaternion
from mjxshift.physics.fused.smooth.mountings import inertial_mounting, mounting

WORLD = -1

FREE = int(mujoco.mjtJoint.mjJNT_FREE)
BALL = int(mujoco.mjtJoint.mjJNT_BALL)
SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)


class Link(NamedTuple):
    """One degree of freedom and all that is rigidly attached after it.

    A link's dynamics are expressed about its own reference point, at `origin + point`. Motion that
    precedes every rotation goes into `origin`, which the dynamics never read: that keeps float32
    as accurate far down the track as at its start.

    Attributes:
        parent: the previous link towards the world, or `WORLD`.
        base: the link on which its joint stands; the three links of a ball joint share one.
        turns: whether it turns about `axis`, or slides along it.
        oriented: whether this link or any before it turns.
        arm: from the parent's point to this one's.
    """

    parent: int
    base: int
    turns: bool
    oriented: bool
    axis: Array
    origin: Array
    point: Array
    arm: Array


class Fixture(NamedTuple):
    """A frame fixed to `link`, whose own axes are `link_axes`.

    `turn` and `offset` lead from those axes and the link's point to the frame. They are constants
    of the model, so a chain of fixed frames costs no more than one.
    """

    link: int
    link_axes: Array
    turn: Array
    offset: Array

    @classmethod
    def of_link(cls, link: int, link_axes: Array, offset: Array) -> "Fixture":
        return cls(link, link_axes, identity(), offset)

    @property
    def rotation(self) -> Array:
        return self.link_axes @ self.turn

    @property
    def arm(self) -> Array:
        """The vector from the link's point to the frame's origin."""
        return self.link_axes @ self.offset

    def moved(self, position: Array) -> "Fixture":
        return self._replace(offset=snapped(self.offset + self.turn @ position))

    def child(self, position: Array, quaternion: Array) -> "Fixture":
        turn = snapped(self.turn @ quaternion_rotation(quaternion))
        return self.moved(position)._replace(turn=turn)


class Pose:
    """The links and body frames of a model at `qpos`.

    `mocap` holds `mocap_pos` and `mocap_quat`; without it those bodies are as in the model.
    """

    def __init__(self, model: Model, qpos: Array, mocap: tuple[Array, Array] | None = None) -> None:
        self.model, self.qpos, self._mocap = model, qpos, mocap
        self.links: list[Link] = []
        self.bodies = [Fixture.of_link(WORLD, identity(), zeros(3))]
        self.joints: list[Fixture] = []
        mj = model.mj
        across = {FREE: self._free, BALL: self._ball, SLIDE: self._slide, HINGE: self._hinge}
        for body in range(1, mj.nbody):
            frame = self.bodies[mj.body_parentid[body]].child(*self.placement(body))
            for joint in model.joints_of(body):
                self.joints.append(frame)
                frame = across[mj.jnt_type[joint]](frame, joint, mj.jnt_qposadr[joint])
            self.bodies.append(frame)

    def placement(self, body: int) -> tuple[Array, Array]:
        """Returns a body's position and quaternion in its parent, before its joints act."""
        slot = self.model.mj.body_mocapid[body]
        if slot < 0 or self._mocap is None:
            return self.model["body_pos"][body], self.model["body_quat"][body]
        return self._mocap[0][slot], unit_quaternion(self._mocap[1][slot])

    def link(self, index: int) -> Link:
        if index == WORLD:
            return Link(WORLD, WORLD, False, False, zeros(3), zeros(3), zeros(3), zeros(3))
        return self.links[index]

    def chain(self, index: int) -> Iterator[int]:
        """Yields the links from `index` to the root."""
        while index != WORLD:
            yield index
            index = self.links[index].parent

    def fixture(self, kind: str, index: int) -> Fixture:
        """Returns the frame of a `geom`, `site` or `cam`."""
        body = self.bodies[getattr(self.model.mj, f"{kind}_bodyid")[index]]
        return body.child(*mounting(self.model, kind, index))

    def inertial(self, body: int) -> Fixture:
        """Returns the frame of a body's centre of mass and principal axes."""
        return self.bodies[body].child(*inertial_mounting(self.model, body))

    def position(self, frame: Fixture, origin: Array | float = 0.0) -> Array:
        """Returns where `frame` is, measured from `origin`."""
        link = self.link(frame.link)
        return (link.origin - origin) + (link.point + frame.arm)

    def between(self, start: Fixture, end: Fixture) -> Array:
        """Returns the vector from one frame to another."""
        origin = self.link(end.link).origin
        return self.position(end, origin) - self.position(start, origin)

    def seen_from(self, viewer: Fixture, frame: Fixture) -> Array:
        """Returns where `frame` is in the coordinates of `viewer`: a constant on the same link."""
        if viewer.link == frame.link:
            return (frame.offset - viewer.offset) @ viewer.turn
        return self.between(viewer, frame) @ viewer.rotation

    def relative_jacobian(self, start: Fixture, end: Fixture) -> tuple[Array, Array]:
        """Returns the Jacobians of `end` less those of `start`, but for links that carry both."""
        linear, angular = map(np.subtract, self.jacobian(end), self.jacobian(start))
        shared = sorted(set(self.chain(start.link)) & set(self.chain(end.link)))
        linear[:, shared] = angular[:, shared] = 0.0
        return linear, angular

    def jacobian(self, frame: Fixture) -> tuple[Array, Array]:
        """Returns the (3, nv) linear and angular Jacobians of `frame`."""
        linear, angular, arm = zeros(3, len(self.links)), zeros(3, len(self.links)), frame.arm
        for dof in self.chain(frame.link):
            link = self.links[dof]
            linear[:, dof] = cross(link.axis, arm) if link.turns else link.axis
            if link.turns:
                angular[:, dof] = link.axis
            arm = arm + link.arm
        return linear, angular

    def joint_force(self, forces: Array, torques: Array) -> Array:
        """Returns the (nv,) effect of a force and a torque at each link's point, each (nv, 3)."""
        forces, torques, result = forces.copy(), torques.copy(), zeros(len(self.links))
        for dof, link in reversed(list(enumerate(self.links))):
            result[dof] = link.axis @ (torques[dof] if link.turns else forces[dof])
            if link.parent != WORLD:
                forces[link.parent] += forces[dof]
                torques[link.parent] += torques[dof] + cross(link.arm, forces[dof])
        return result

    def _hinge(self, frame: Fixture, joint: int, address: int) -> Fixture:
        angle = self.qpos[address] - self.model["qpos0"][address]
        anchor, axis = self.model["jnt_pos"][joint], self.model["jnt_axis"][joint]
        index = self._add_link(frame.link, True, frame.rotation @ axis, frame.moved(anchor).arm)
        return Fixture.of_link(index, frame.rotation @ axis_rotation(axis, angle), -anchor)

    def _slide(self, frame: Fixture, joint: int, address: int) -> Fixture:
        travel = self.qpos[address] - self.model["qpos0"][address]
        axis = frame.rotation @ self.model["jnt_axis"][joint]
        index = self._add_link(frame.link, False, axis, frame.arm + axis * travel)
        return frame._replace(link=index, offset=zeros(3))

    def _ball(self, frame: Fixture, joint: int, address: int) -> Fixture:
        anchor, quaternion = self.model["jnt_pos"][joint], self.qpos[address : address + 4]
        axes = frame.rotation @ quaternion_rotation(unit_quaternion(quaternion))
        index, arm = frame.link, frame.moved(anchor).arm
        for axis in axes.T:
            index, arm = self._add_link(index, True, axis, arm, frame.link), zeros(3)
        return Fixture.of_link(index, axes, -anchor)

    def _free(self, frame: Fixture, joint: int, address: int) -> Fixture:
        index = WORLD
        for axis, travel in zip(identity(), self.qpos[address : address + 3], strict=True):
            index = self._add_link(index, False, axis, axis * travel)
        return self._ball(Fixture.of_link(index, identity(), zeros(3)), joint, address + 3)

    def _add_link(
        self, index: int, turns: bool, axis: Array, arm: Array, base: int | None = None
    ) -> int:
        parent, base = self.link(index), index if base is None else base
        if parent.oriented:
            link = Link(index, base, turns, True, axis, parent.origin, parent.point + arm, arm)
        else:
            link = Link(index, base, turns, turns, axis, parent.origin + arm, zeros(3), zeros(3))
        self.links.append(link)
        return len(self.links) - 1

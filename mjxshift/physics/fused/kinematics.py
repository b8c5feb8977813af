"""Where every degree of freedom and every body is. All vectors are in world axes."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import (
    Array,
    axis_rotation,
    cross,
    identity,
    quaternion_rotation,
    snapped,
    zeros,
)
from mjxshift.physics.fused.model import Model

WORLD = -1


class Link(NamedTuple):
    """One degree of freedom and all that is rigidly attached after it.

    A link's dynamics are expressed about its own reference point, at `origin + point`. Motion that
    precedes every rotation goes into `origin`, which the dynamics never read: that keeps float32
    as accurate far down the track as at its start.

    Attributes:
        parent: the previous link towards the world, or `WORLD`.
        turns: whether it turns about `axis`, or slides along it.
        oriented: whether this link or any before it turns.
        arm: from the parent's point to this one's.
    """

    parent: int
    turns: bool
    oriented: bool
    axis: Array
    origin: Array
    point: Array
    arm: Array


class Frame(NamedTuple):
    """A frame fixed to `link`, whose own origin is at `offset`, in its axes, from that link's point."""

    link: int
    rotation: Array
    offset: Array

    def arm(self, local: Array) -> Array:
        """Returns the vector from the link's point to a point given in this frame."""
        return self.rotation @ snapped(self.offset + local)

    def child(self, position: Array, quaternion: Array) -> "Frame":
        turn = quaternion_rotation(quaternion)
        return Frame(self.link, self.rotation @ turn, snapped(turn.T @ (self.offset + position)))


class Pose:
    """The links and body frames of a model at `qpos`."""

    def __init__(self, model: Model, qpos: Array) -> None:
        self.model = model
        self.links: list[Link] = []
        self.bodies = [Frame(WORLD, identity(), zeros(3))]
        mj = model.mj
        for body in range(1, mj.nbody):
            parent = self.bodies[mj.body_parentid[body]]
            frame = parent.child(model["body_pos"][body], model["body_quat"][body])
            for joint in range(mj.body_jntadr[body], mj.body_jntadr[body] + mj.body_jntnum[body]):
                frame = self._across_joint(frame, joint, qpos)
            self.bodies.append(frame)

    def link(self, index: int) -> Link:
        if index == WORLD:
            return Link(WORLD, False, False, zeros(3), zeros(3), zeros(3), zeros(3))
        return self.links[index]

    def chain(self, index: int) -> Iterator[int]:
        """Yields the links from `index` to the root."""
        while index != WORLD:
            yield index
            index = self.links[index].parent

    def geom(self, geom: int) -> Frame:
        body = self.bodies[self.model.mj.geom_bodyid[geom]]
        return body.child(self.model["geom_pos"][geom], self.model["geom_quat"][geom])

    def position(self, frame: Frame, local: Array, origin: Array) -> Array:
        """Returns where a point of `frame` is, measured from `origin`."""
        link = self.link(frame.link)
        return (link.origin - origin) + (link.point + frame.arm(local))

    def jacobian(self, index: int, arm: Array) -> tuple[Array, Array]:
        """Returns the (3, nv) linear and angular Jacobians at `arm` from a link's point."""
        linear, angular = zeros(3, len(self.links)), zeros(3, len(self.links))
        for dof in self.chain(index):
            link = self.links[dof]
            linear[:, dof] = cross(link.axis, arm) if link.turns else link.axis
            if link.turns:
                angular[:, dof] = link.axis
            arm = arm + link.arm
        return linear, angular

    def _across_joint(self, frame: Frame, joint: int, qpos: Array) -> Frame:
        model = self.model
        address = model.mj.jnt_qposadr[joint]
        travel = qpos[address] - model["qpos0"][address]
        anchor, local_axis = model["jnt_pos"][joint], model["jnt_axis"][joint]
        axis = frame.rotation @ local_axis
        if model.mj.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE):
            index = self._add_link(frame.link, True, axis, frame.arm(anchor))
            return Frame(index, frame.rotation @ axis_rotation(local_axis, travel), -anchor)
        index = self._add_link(frame.link, False, axis, frame.arm(zeros(3)) + axis * travel)
        return Frame(index, frame.rotation, zeros(3))

    def _add_link(self, parent_index: int, turns: bool, axis: Array, arm: Array) -> int:
        parent = self.link(parent_index)
        if parent.oriented:
            link = Link(parent_index, turns, True, axis, parent.origin, parent.point + arm, arm)
        else:
            link = Link(parent_index, turns, turns, axis, parent.origin + arm, zeros(3), zeros(3))
        self.links.append(link)
        return len(self.links) - 1

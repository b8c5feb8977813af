"""Equality constraints. A new kind is one entry of `EQUALITIES`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, cross, norm, support, zeros
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import select
from mjxshift.physics.fused.constraints.impedance import softness
from mjxshift.physics.fused.constraints.laws import Tie
from mjxshift.physics.fused.constraints.rows import Row, Rows
from mjxshift.physics.fused.rotations import conjugate, product
from mjxshift.physics.fused.smooth.kinematics import Fixture, Pose
from mjxshift.physics.fused.smooth.lines import Line, joint_line
from mjxshift.physics.fused.smooth.motion import Motions
from mjxshift.physics.fused.smooth.orientations import body_quaternions

_SITE = int(mujoco.mjtObj.mjOBJ_SITE)


class Configuration(NamedTuple):
    """What an equality reads. `coasting` holds the links' motions if no joint accelerated."""

    pose: Pose
    tendons: list[Line]
    coasting: Motions


class Anchor(NamedTuple):
    body: int
    frame: Fixture
    quaternion: Array


class Error(NamedTuple):
    """k values that are to be zero, and their (k, nv) Jacobian.

    Attributes:
        drift: their second derivative if no joint accelerated.
        anchors: where a connect or a weld holds its two bodies.
        wrenches: (k, 6), the force and torque that a unit force on each value puts on the first.
    """

    values: Array
    jacobian: Array
    drift: Array
    inverse_weights: Array
    anchors: tuple[Anchor, ...] = ()
    wrenches: Array = zeros(0, 6)


class Equality(NamedTuple):
    error: Error
    rows: Rows


def _anchors(pose: Pose, number: int, is_weld: bool) -> tuple[Anchor, Anchor]:
    model, mj = pose.model, pose.model.mj
    ends, quaternions = (mj.eq_obj1id[number], mj.eq_obj2id[number]), body_quaternions(pose)
    if mj.eq_objtype[number] == _SITE:
        bodies, frames = mj.site_bodyid[list(ends)], [pose.fixture("site", site) for site in ends]
        turns = [model["site_quat"][site] for site in ends]
    else:
        data, bodies = model["eq_data"][number], np.array(ends)
        points = (data[3:6], data[:3]) if is_weld else (data[:3], data[3:6])
        frames = [pose.bodies[body].moved(at) for body, at in zip(ends, points, strict=True)]
        turns = [data[6:10], array(1.0, 0.0, 0.0, 0.0)]
    first, second = (
        Anchor(body, frame, product(quaternions[body], turn))
        for body, frame, turn in zip(bodies.tolist(), frames, turns, strict=True)
    )
    return first, second


def _connect(configuration: Configuration, number: int, is_weld: bool = False) -> Error:
    pose, anchors = configuration.pose, _anchors(configuration.pose, number, is_weld)
    first, second = (anchor.frame for anchor in anchors)
    origin = pose.link(max(first.link, second.link)).origin
    falling = [
        configuration.coasting[frame.link].at(frame.arm).acceleration for frame in (first, second)
    ]
    weight = sum(pose.model["body_invweight0"][anchor.body, 0] for anchor in anchors)
    return Error(
        pose.position(first, origin) - pose.position(second, origin),
        pose.jacobian(first)[0] - pose.jacobian(second)[0],
        falling[0] - falling[1],
        array(weight, weight, weight),
        anchors,
        np.eye(3, 6).astype(object),
    )


def _weld(configuration: Configuration, number: int) -> Error:
    pose, linear = configuration.pose, _connect(configuration, number, is_weld=True)
    first, second = linear.anchors
    scale, undone = pose.model["eq_data"][number, 10], conjugate(second.quaternion)

    def between(middle: Array) -> Array:
        return product(product(undone, middle), first.quaternion)[1:] * scale

    # The rate of the error is `twist` times the relative spin.
    twist = array(*(between(array(0.0, *axis)) for axis in np.eye(3))).T * 0.5
    own, other = (configuration.coasting[anchor.frame.link] for anchor in linear.anchors)
    spin = own.spin - other.spin
    swirl = array((other.spin - own.spin) @ spin, *cross(spin, own.spin + other.spin)) * 0.5
    swirl[1:] += own.spin_rate - other.spin_rate
    weight = sum(pose.model["body_invweight0"][anchor.body, 1] for anchor in linear.anchors)
    turning = pose.jacobian(first.frame)[1] - pose.jacobian(second.frame)[1]
    return Error(
        array(*linear.values, *between(array(1.0, 0.0, 0.0, 0.0))),
        np.vstack([linear.jacobian, twist @ turning]),
        array(*linear.drift, *(between(swirl) * 0.5)),
        array(*linear.inverse_weights, weight, weight, weight),
        linear.anchors,
        np.vstack([linear.wrenches, np.hstack([zeros(3, 3), twist])]),
    )


def _coupling(is_tendon: bool, configuration: Configuration, number: int) -> Error:
    """The first length, from its rest, is to be a polynomial of the second, if there is one."""
    model, mj = configuration.pose.model, configuration.pose.model.mj
    lines, weight = [Line(0.0, zeros(mj.nv))] * 2, 0.0
    for side, end in enumerate((mj.eq_obj1id[number], mj.eq_obj2id[number])):
        if end < 0:
            continue
        if is_tendon:
            line, rest = configuration.tendons[end], model["tendon_length0"][end]
            weight += model["tendon_invweight0"][end]
        else:
            line, rest = joint_line(configuration.pose, end), model["qpos0"][mj.jnt_qposadr[end]]
            weight += model["dof_invweight0"][mj.jnt_dofadr[end]]
        lines[side] = Line(line.length - rest, line.jacobian)
    (follower, leader), wanted, slope = lines, 0.0, 0.0
    for coefficient in model["eq_data"][number, 4::-1]:
        wanted, slope = wanted * leader.length + coefficient, slope * leader.length + wanted
    jacobian = follower.jacobian - leader.jacobian * slope
    return Error(array(follower.length - wanted), array(jacobian), zeros(1), array(weight))


EQUALITIES: dict[int, Callable[[Configuration, int], Error]] = {
    int(mujoco.mjtEq.mjEQ_CONNECT): _connect,
    int(mujoco.mjtEq.mjEQ_WELD): _weld,
    int(mujoco.mjtEq.mjEQ_JOINT): partial(_coupling, False),
    int(mujoco.mjtEq.mjEQ_TENDON): partial(_coupling, True),
}


def equalities(
    configuration: Configuration, active: Array, qvel: Array, guess: Array
) -> list[Equality]:
    """`active` is `eq_active`, as numbers."""
    model, found = configuration.pose.model, []

    def row(number: int, error: Error) -> Row:
        solref, solimp = model["eq_solref"][number], model["eq_solimp"][number]
        size = norm(error.values) if len(error.values) > 1 else error.values[0]
        springs = [softness(model, solref, solimp, w, size) for w in error.inverse_weights]
        weights = array(*(select(active[number] > 0.5, soft.weight, 0.0) for soft in springs))
        pull = error.values * springs[0].stiffness + (error.jacobian @ qvel) * springs[0].damping
        return Row.guessed(model.graph, error.jacobian, -pull - error.drift, Tie(weights), guess)

    for number, kind in enumerate(model.mj.eq_type.tolist()):
        found.append(Equality(EQUALITIES[kind](configuration, number), RuntimeList(model.graph)))
        if any(map(support, found[-1].error.jacobian)):
            found[-1].rows.push(active[number] > 0.5, partial(row, number, found[-1].error))
    return found

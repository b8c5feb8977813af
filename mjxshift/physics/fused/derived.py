"""The fields of `mjx.Data` that a kernel can return, each read off a forward pass."""

from collections.abc import Callable

import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, array, zeros
from mjxshift.physics.fused.forward import Forward
from mjxshift.physics.fused.kinematics import Frame, Pose


def _bodies(pose: Pose) -> list[Frame]:
    return pose.bodies


def _inertial_frames(pose: Pose) -> list[Frame]:
    places = zip(pose.bodies, pose.model["body_ipos"], pose.model["body_iquat"], strict=True)
    return [body.child(position, quaternion) for body, position, quaternion in places]


def _geoms(pose: Pose) -> list[Frame]:
    return [pose.geom(geom) for geom in range(pose.model.mj.ngeom)]


def _sites(pose: Pose) -> list[Frame]:
    model = pose.model
    places = zip(model.mj.site_bodyid, model["site_pos"], model["site_quat"], strict=True)
    return [pose.bodies[body].child(position, quaternion) for body, position, quaternion in places]


def _positions(frames: Callable[[Pose], list[Frame]]) -> Callable[[Forward], Array]:
    return lambda f: array(*(f.pose.position(x, zeros(3), zeros(3)) for x in frames(f.pose)))


def _rotations(frames: Callable[[Pose], list[Frame]]) -> Callable[[Forward], Array]:
    return lambda f: array(*(frame.rotation for frame in frames(f.pose)))


def _subtree_centres(result: Forward) -> Array:
    model = result.pose.model
    centres = _positions(_inertial_frames)(result)
    masses = model["body_mass"].copy()
    moments = centres * masses[:, None]
    for body in range(model.mj.nbody - 1, 0, -1):
        moments[model.mj.body_parentid[body]] += moments[body]
        masses[model.mj.body_parentid[body]] += masses[body]
    for body in np.flatnonzero(model.mj.body_subtreemass):
        centres[body] = moments[body] * (1.0 / masses[body])
    return centres


def _constraint_force(result: Forward) -> Array:
    lower = result.smooth.matrix
    return (lower + np.tril(lower, -1).T) @ result.qacc - result.smooth.force


DERIVED: dict[str, Callable[[Forward], Array]] = {
    "xpos": _positions(_bodies),
    "xmat": _rotations(_bodies),
    "xipos": _positions(_inertial_frames),
    "ximat": _rotations(_inertial_frames),
    "geom_xpos": _positions(_geoms),
    "geom_xmat": _rotations(_geoms),
    "site_xpos": _positions(_sites),
    "site_xmat": _rotations(_sites),
    "subtree_com": _subtree_centres,
    "actuator_force": lambda f: f.actuator_force,
    "qfrc_actuator": lambda f: f.qfrc_actuator,
    "qfrc_bias": lambda f: f.qfrc_bias,
    "qfrc_passive": lambda f: f.qfrc_passive,
    "qfrc_smooth": lambda f: f.smooth.force,
    "qfrc_constraint": _constraint_force,
    "qacc_smooth": lambda f: Factorisation(f.smooth.matrix).solve(f.smooth.force),
    "qacc": lambda f: f.qacc,
}

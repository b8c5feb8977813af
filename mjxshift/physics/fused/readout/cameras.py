"""The poses of cameras and lights, which may track or aim at a body."""

import mujoco

from mjxshift.physics.fused.algebra import Array, array, cross, direction, unit_vector
from mjxshift.physics.fused.readout.bodies import subtree_centres
from mjxshift.physics.fused.smooth.kinematics import Fixture, Pose

_TRACK = int(mujoco.mjtCamLight.mjCAMLIGHT_TRACK)
_TRACK_CENTRE = int(mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM)
_TARGET = int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODY)
_TARGET_CENTRE = int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODYCOM)


def positions(pose: Pose, kind: str) -> Array:
    """Returns `cam_xpos` or `light_xpos`, for the `kind` `cam` or `light`."""
    mj, home, result = pose.model.mj, Pose(pose.model, pose.model["qpos0"]), []
    for index, mode in enumerate(getattr(mj, f"{kind}_mode")):
        if mode in (_TRACK, _TRACK_CENTRE):
            body = getattr(mj, f"{kind}_bodyid")[index]
            target = getattr(mj, f"{kind}_targetbodyid")[index]
            # MuJoCo measures the offset from the target's centre of mass, if one is named.
            start = target if mode == _TRACK_CENTRE and target >= 0 else body
            moved = _followed(pose, body, mode) - _followed(home, start, mode)
            result.append(home.position(_mount(home, kind, index)) + moved)
        else:
            result.append(pose.position(_mount(pose, kind, index)))
    return array(*result)


def camera_rotations(pose: Pose) -> Array:
    rotations = []
    for index, (mounted_on, aim) in enumerate(_aims(pose, "cam")):
        if aim is None:
            rotations.append(mounted_on.fixture("cam", index).rotation)
        else:
            right = _unit(cross(unit_vector(3, 2), -aim))
            rotations.append(array(right, _unit(cross(-aim, right)), -aim).T)
    return array(*rotations)


def light_directions(pose: Pose) -> Array:
    directions = []
    for index, (mounted_on, aim) in enumerate(_aims(pose, "light")):
        fixed = _mount(mounted_on, "light", index).rotation @ pose.model["light_dir"][index]
        directions.append(_unit(fixed) if aim is None else aim)
    return array(*directions)


def _aims(pose: Pose, kind: str) -> list[tuple[Pose, Array | None]]:
    """Returns the pose that orients each one and, if it has a target, the direction to that."""
    mj, home, places = pose.model.mj, Pose(pose.model, pose.model["qpos0"]), positions(pose, kind)
    aims: list[tuple[Pose, Array | None]] = []
    for index, mode in enumerate(getattr(mj, f"{kind}_mode")):
        target = getattr(mj, f"{kind}_targetbodyid")[index]
        if mode in (_TARGET, _TARGET_CENTRE) and target >= 0:
            aims.append((pose, _unit(_followed(pose, target, mode) - places[index])))
        else:
            aims.append((home if mode in (_TRACK, _TRACK_CENTRE) else pose, None))
    return aims


def _mount(pose: Pose, kind: str, index: int) -> Fixture:
    body = getattr(pose.model.mj, f"{kind}_bodyid")[index]
    return pose.bodies[body].moved(pose.model[f"{kind}_pos"][index])


def _followed(pose: Pose, body: int, mode: int) -> Array:
    if mode in (_TRACK_CENTRE, _TARGET_CENTRE):
        return subtree_centres(pose)[body]
    return pose.position(pose.bodies[body])


def _unit(vector: Array) -> Array:
    return direction(vector, unit_vector(3, 0))

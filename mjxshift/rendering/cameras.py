"""Which camera looks, from where, and along which ray each pixel lies."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.rendering.poses import BodyPoses, moved, pose, product, turn
from mjxshift.rendering.vectors import Vec
from shifts.model.entities import entity_names

_X, _Z = np.eye(3, dtype=np.float32)[[0, 2]]


@dataclasses.dataclass(frozen=True)
class FreeCamera:
    """A camera that is not in the model, so no shift moves it. What is None is the model's default.

    Attributes:
        lookat: the point in the middle of the picture.
        distance: how far that point is, in metres.
        azimuth: the horizontal direction of the gaze, in degrees.
        elevation: its angle above the horizontal, in degrees.
        track: a body, by name or number, whose subtree's centre of mass replaces `lookat`.
    """

    lookat: Any = None
    distance: Any = None
    azimuth: float | None = None
    elevation: float | None = None
    track: str | int | None = None


CameraLike = str | int | FreeCamera | Mapping[str, Any] | None
"""A model's camera by name or number, or a free one, also as a mapping of its fields."""


def find_camera(mj_model: mujoco.MjModel, camera: CameraLike) -> int | FreeCamera:
    """None means the camera named `track`, else the first, else a free one; -1 a free one."""
    names = entity_names(mj_model, "camera")
    if camera is None:
        camera = "track" if "track" in names else 0 if names else -1
    if isinstance(camera, Mapping):
        fields = [field.name for field in dataclasses.fields(FreeCamera)]
        for name in set(camera).difference(fields):
            raise UsageError(unknown_name("setting of a free camera", name, fields))
        camera = FreeCamera(**camera)
    if isinstance(camera, FreeCamera):
        return _completed(mj_model, camera)
    return _completed(mj_model, FreeCamera()) if camera == -1 else _number("camera", names, camera)


def _number(kind: str, names: list[str], given: Any) -> int:
    if isinstance(given, int | np.integer) and 0 <= given < len(names):
        return int(given)
    if given and given in names:
        return names.index(given)
    raise UsageError(unknown_name(kind, given, [name or str(i) for i, name in enumerate(names)]))


def _completed(mj_model: mujoco.MjModel, camera: FreeCamera) -> FreeCamera:
    default = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(mj_model, default)
    for name in ("lookat", "distance", "azimuth", "elevation"):
        if (value := getattr(camera, name)) is not None:
            try:
                setattr(default, name, value)
            except (TypeError, ValueError):
                expected = "three numbers" if name == "lookat" else "a number"
                raise UsageError(f"A camera's {name!r} is {expected}, not {value!r}.") from None
    track = camera.track
    if track is not None:
        track = _number("body", entity_names(mj_model, "body"), track)
    lookat = tuple(default.lookat.tolist())
    return FreeCamera(lookat, default.distance, default.azimuth, default.elevation, track)


def camera_pose(bodies: BodyPoses, camera: int | FreeCamera) -> jax.Array:
    """Returns the camera's frame: x to the right, y up, and the gaze along -z."""
    if isinstance(camera, FreeCamera):
        lookat = jnp.asarray(camera.lookat)
        if camera.track is not None:
            lookat = bodies.centre_of_mass(int(camera.track))
        angles = np.radians(np.array([camera.azimuth, camera.elevation], np.float32))
        gaze = _gazing(lookat, *angles)
        return moved(gaze, gaze[:3, 2] * camera.distance)
    mj_model, model = bodies.mj_model, bodies.model
    mounted, target = bodies.mount(
        mj_model.cam_mode[camera],
        mj_model.cam_bodyid[camera],
        mj_model.cam_targetbodyid[camera],
        pose(model.cam_pos[camera], model.cam_quat[camera]),
    )
    if target is None:
        return mounted
    x, y, z = target - mounted[:3, 3]
    return _gazing(mounted[:3, 3], jnp.arctan2(y, x), jnp.arctan2(z, jnp.hypot(x, y)))


def _gazing(pos: jax.Array, azimuth: Any, elevation: Any) -> jax.Array:
    level = pose(pos, turn(_Z, azimuth - np.pi / 2))
    return product(level, pose(jnp.zeros(3), turn(_X, elevation + np.pi / 2)))


class Rays(NamedTuple):
    """One ray for each pixel, row by row, in the camera's frame.

    A direction's z is -1, so the parameter along a ray is depth. `spread` and `width` give the
    size of a pixel in metres, as `width + spread * depth`.
    """

    origin: Vec
    direction: Vec
    spread: Any
    width: Any


def pixel_rays(bodies: BodyPoses, camera: int | FreeCamera, width: int, height: int) -> Rays:
    mj_model = bodies.mj_model
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1)
    right, up = (2 * columns + 1 - width) / height, (height - 2 * rows - 1) / height
    if isinstance(camera, FreeCamera):
        fovy, parallel = mj_model.vis.global_.fovy, mj_model.vis.global_.orthographic
    else:
        fovy = bodies.model.cam_fovy[camera]
        parallel = mj_model.cam_projection[camera] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC
        if mj_model.cam_sensorsize[camera, 1]:
            return _calibrated_rays(bodies, camera, right * height / width, up, height)
    if parallel:
        ahead = Vec(0.0, 0.0, jnp.full(up.shape, -1.0))
        return Rays(Vec(fovy / 2 * right, fovy / 2 * up, 0.0), ahead, 0.0, fovy / height)
    half = jnp.tan(jnp.radians(fovy) / 2)
    return Rays(Vec(0.0, 0.0, 0.0), Vec(half * right, half * up, -1.0), 2 * half / height, 0.0)


def _calibrated_rays(bodies: BodyPoses, camera: int, right: Any, up: Any, height: int) -> Rays:
    """For a camera with a sensor size, which MuJoCo stretches over the whole picture."""
    focal_x, focal_y, centre_x, centre_y = bodies.model.cam_intrinsic[camera]
    size_x, size_y = bodies.model.cam_sensorsize[camera]
    x, y = (right * size_x / 2 - centre_x) / focal_x, (up * size_y / 2 - centre_y) / focal_y
    return Rays(Vec(0.0, 0.0, 0.0), Vec(x, y, -1.0), size_y / focal_y / height, 0.0)

"""Frames for people to watch, one at a time."""

import copy
import os
import sys
import time
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import mujoco
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.core.task import Task
from mjxshift.errors import UsageError, unknown_name
from mjxshift.physics.mujoco_engine import write_model_field
from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.rendering.cameras import CameraLike, FreeCamera, find_camera
from mjxshift.rendering.opengl import REMEDY, opening_opengl
from mjxshift.rendering.renderer import Renderer, check_size
from shifts.model.entities import entity_names

RENDER_MODES = ("rgb_array", "depth_array", "human")
BACKENDS = ("auto", "opengl", "jax")


class Viewer:
    """Shows states of `env`, each with the shifted model that is in force in it.

    Use it in a `with` block, or call `close`. A task without a MuJoCo model draws itself, in its
    `render` method.

    Args:
        render_mode: `rgb_array` and `depth_array` return a picture; `human` opens a window and
            keeps to real time.
        camera: as for `Renderer`; by default the task's. Gymnasium's `camera_id`, `camera_name` and
            `default_camera_config` mean what they mean there.
        backend: `opengl` is MuJoCo's renderer and `jax` the batched one, which draws meshes as
            convex shapes. `auto` takes the first where it works.
    """

    def __init__(
        self,
        env: Env,
        render_mode: str = "rgb_array",
        *,
        width: int = 480,
        height: int = 480,
        camera: CameraLike = None,
        camera_id: int | None = None,
        camera_name: str | None = None,
        default_camera_config: Mapping[str, Any] | None = None,
        backend: str = "auto",
    ) -> None:
        if render_mode not in RENDER_MODES:
            raise UsageError(unknown_name("render mode", render_mode, RENDER_MODES))
        if backend not in BACKENDS:
            raise UsageError(unknown_name("rendering backend", backend, BACKENDS))
        check_size(width, height)
        self._env = env.unwrapped
        self.render_mode, self.width, self.height = render_mode, width, height
        self._backend, self._mj_model = backend, self._env.mj_model
        self._screen: _Traced | _OpenGl | None = None
        self._window: Any = None
        self._shown_at = -np.inf
        self._own_picture = type(env.task).render is not Task.render
        if self._mj_model is not None:
            given = [value for value in (camera, camera_id, camera_name) if value is not None]
            if len(given) > 1:
                raise UsageError("Give only one of 'camera', 'camera_id' and 'camera_name'.")
            self._camera = _chosen_camera(env.task, self._mj_model, given, default_camera_config)
            self._own_picture &= not given
        elif not self._own_picture:
            raise UsageError(
                f"{type(env.task).__name__} has no MuJoCo model to draw, and defines no `render`."
            )
        if self._own_picture and render_mode == "depth_array":
            raise UsageError(f"{type(env.task).__name__} draws itself, in colour only.")

    def render(self, state: State) -> np.ndarray | None:
        """Returns (height, width, 3) uint8, or (height, width) metres; None for `human`."""
        if np.ndim(state.t):
            raise UsageError("A viewer shows one episode. For a batch, vmap a Renderer.")
        if self.render_mode == "human" and not _has_display():
            raise UsageError(
                'There is no display for render_mode="human". Use "rgb_array", or write a video '
                "with `mjxshift render`."
            )
        if self._screen is None:
            self._screen = self._open()
        picture = self._screen.draw(state)
        if self.render_mode != "human":
            return picture
        if picture is not None:
            self._show(picture)
        due = self._shown_at + (self._env.dt or 0.1)
        time.sleep(max(0.0, due - time.monotonic()))
        self._shown_at = time.monotonic()
        return None

    def close(self) -> None:
        """Frees the window or the OpenGL context. A later `render` opens another."""
        if isinstance(self._screen, _OpenGl):
            self._screen.close()
        if self._window is not None:
            from matplotlib import pyplot

            pyplot.close(self._window.figure)
        self._screen = self._window = None

    def __enter__(self) -> "Viewer":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _open(self) -> "_Traced | _OpenGl":
        env, size = self._env, (self.width, self.height)
        if self._own_picture:
            return _Traced(lambda state: env.task.render(env.scene(state), *size))
        may_work = _has_display() or os.environ.get("MUJOCO_GL") in ("egl", "osmesa")
        if self._backend == "opengl" or (self._backend == "auto" and may_work):
            try:
                with opening_opengl():
                    return _OpenGl(env, self.render_mode, *size, self._camera)
            except UsageError as error:
                if self._backend == "opengl":
                    raise
                warnings.warn(f"{error} Using the batched renderer.", stacklevel=3)
        elif self._backend == "auto" and (self._mj_model.nmesh or self._mj_model.nhfield):
            warnings.warn(
                f"Without OpenGL, meshes are drawn as convex shapes. {REMEDY}", stacklevel=3
            )
        renderer = Renderer(self._mj_model, *size, self._camera, hulls=True)
        channel = "depth" if self.render_mode == "depth_array" else "rgb"

        def draw(state: State) -> jax.Array:
            scene = env.scene(state)
            return getattr(renderer(scene.model, scene.data), channel)

        return _Traced(draw)

    def _show(self, picture: np.ndarray) -> None:
        from matplotlib import pyplot

        if self._window is None:
            axes = pyplot.figure(type(self._env.task).__name__).add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._window = axes.imshow(picture)
        self._window.set_data(picture)
        pyplot.pause(0.001)


class _Traced:
    def __init__(self, function: Any) -> None:
        self._function = jax.jit(function)

    def draw(self, state: State) -> np.ndarray:
        return np.array(self._function(state.replace(obs=None, info={}, wrapped={})))


class _OpenGl:
    """MuJoCo's renderer, on a private copy of the model into which each state is written."""

    def __init__(
        self, env: Any, mode: str, width: int, height: int, camera: int | FreeCamera
    ) -> None:
        self._env, self._model = env, copy.copy(env.mj_model)
        self._model.vis.global_.offwidth, self._model.vis.global_.offheight = width, height
        self._data, self._written = mujoco.MjData(self._model), dict[str, np.ndarray]()
        self._is_window = mode == "human"
        if self._is_window:
            from gymnasium.envs.mujoco.mujoco_rendering import WindowViewer

            self._target: Any = WindowViewer(
                self._model, self._data, width, height, max_geom=10_000
            )
        else:
            self._target = mujoco.Renderer(self._model, height, width)
            if mode == "depth_array":
                self._target.enable_depth_rendering()
        self._camera = self._target.cam if self._is_window else mujoco.MjvCamera()
        _point(self._camera, camera)

    def draw(self, state: State) -> np.ndarray | None:
        episode = jax.device_get(state.episode)
        with quiet_mujoco():
            self._write_model(episode.model)
            for name in {"qpos", "mocap_pos", "mocap_quat"}.intersection(episode.data):
                getattr(self._data, name)[...] = np.nan_to_num(episode.data[name])
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
                stage(self._model, self._data)
            mujoco.mj_flex(self._model, self._data)
            mujoco.mj_tendon(self._model, self._data)
        if self._is_window:
            self._target.render()
            return None
        self._target.update_scene(self._data, self._camera)
        return self._target.render()

    def close(self) -> None:
        self._target.close()

    def _write_model(self, fields: Mapping[str, np.ndarray]) -> None:
        model = self._model
        if all(
            np.array_equal(value, self._written.get(name, ())) for name, value in fields.items()
        ):
            return
        for name, value in fields.items():
            write_model_field(model, name, value)
        self._written = dict(fields)
        if "hfield_size" in fields or "hfield_data" in fields:
            self._upload_terrain()
        # A tracking camera or light keeps the offset that it has in the reference pose.
        modes = model.cam_mode.copy(), model.light_mode.copy()
        model.cam_mode = model.light_mode = model.geom_sameframe = model.site_sameframe = 0
        rest = mujoco.MjData(model)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(model, rest)
        model.cam_mode, model.light_mode = modes
        model.cam_mat0, model.light_dir0 = rest.cam_xmat, rest.light_xdir
        for kind in ("cam", "light"):
            place, body = getattr(rest, f"{kind}_xpos"), getattr(model, f"{kind}_bodyid")
            setattr(model, f"{kind}_pos0", place - rest.xpos[body])
            setattr(model, f"{kind}_poscom0", place - rest.subtree_com[body])

    def _upload_terrain(self) -> None:
        """The context holds a height field's triangles, at the size that it had when they came."""
        target = self._target
        if self._is_window:
            target.make_context_current()
        else:
            target._gl_context.make_current()
        context = target.con if self._is_window else target._mjr_context
        for field in range(self._model.nhfield):
            mujoco.mjr_uploadHField(self._model, context, field)


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _chosen_camera(
    task: Task, mj_model: mujoco.MjModel, given: list[Any], config: Mapping[str, Any] | None
) -> int | FreeCamera:
    camera = given[0] if given else task.camera()
    config = config or getattr(task, "default_camera_config", None)
    is_free = camera == -1 or (camera is None and "track" not in entity_names(mj_model, "camera"))
    if config and is_free:
        # Gymnasium's configurations name a `trackbodyid`, which counts only with this `type`.
        tracks = config.get("type") == mujoco.mjtCamera.mjCAMERA_TRACKING.value
        camera = {k: v for k, v in config.items() if k not in ("type", "trackbodyid")}
        camera["track"] = config.get("trackbodyid") if tracks else camera.get("track")
    return find_camera(mj_model, camera)


def _point(view: mujoco.MjvCamera, camera: int | FreeCamera) -> None:
    kinds = mujoco.mjtCamera
    if not isinstance(camera, FreeCamera):
        view.type, view.fixedcamid = kinds.mjCAMERA_FIXED, camera
        return
    view.type = kinds.mjCAMERA_FREE if camera.track is None else kinds.mjCAMERA_TRACKING
    view.trackbodyid = -1 if camera.track is None else camera.track
    view.lookat, view.distance = camera.lookat, camera.distance
    view.azimuth, view.elevation = camera.azimuth, camera.elevation

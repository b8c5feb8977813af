"""A native task has Gymnasium's render modes.

| `render_mode` | Result |
|---|---|
| `rgb_array`, `depth_array` | `render()` returns a picture of the shifted model. |
| `rgb_array_list`, `depth_array_list` | `render()` returns the control steps since its last call. |
| `human` | A window follows every control step in real time. Without a display, it warns once. |

The arguments `width`, `height`, `camera`, `camera_id`, `camera_name` and `backend` go to the
viewer, unless the task has arguments of those names.
"""

import warnings
from typing import Any

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.core.task import Task
from mjxshift.envs.resolve import VIEW_ARGUMENTS
from mjxshift.errors import UsageError, unknown_name


class RenderModes:
    """`view` holds the arguments of the viewer."""

    def __init__(self, env: Env, mode: str | None, view: dict[str, Any]) -> None:
        if unknown := view.keys() - {*VIEW_ARGUMENTS, "default_camera_config"}:
            raise UsageError(unknown_name("argument", min(unknown), VIEW_ARGUMENTS))
        self._env, self.view = env, view
        self.mode: str | None = None
        self._viewer: Any = None
        self._is_dark = False
        self.switch(mode)

    @property
    def metadata(self) -> dict[str, Any]:
        env, modes = self._env.unwrapped, []
        if type(env.task).render is not Task.render:
            modes = ["human", "rgb_array"]
        elif env.mj_model is not None:
            modes = ["human", "rgb_array", "depth_array"]
        if self.collects:
            modes.append(str(self.mode))
        rate = round(1 / env.dt) if env.dt else 30
        return {"render_modes": modes, "render_fps": max(rate, 1)}

    @property
    def collects(self) -> bool:
        return self.mode is not None and self.mode.endswith("_array_list")

    def switch(self, mode: str | None) -> None:
        self.close()
        self._viewer = None
        if mode is not None:
            from mjxshift.rendering.frames import Viewer

            if self._env.task_info is None:
                raise UsageError(f"{self._env!r} is not built on a Task, so nothing can draw it.")
            kind = str(mode).replace("_array_list", "_array")
            self._viewer = Viewer(self._env, kind, **self.view)
        self.mode = mode

    def draw(self, state: State) -> Any:
        if self.mode != "human":
            return self._viewer.render(state)
        try:
            return None if self._is_dark else self._viewer.render(state)
        except UsageError as error:
            # A script that shows its episodes should still run to its end on a server.
            self._is_dark = True
            warnings.warn(f"Nothing is shown. {error}", stacklevel=3)
            return None

    def close(self) -> None:
        if self._viewer is not None:
            self._viewer.close()

    def __deepcopy__(self, memo: Any) -> "RenderModes":
        return RenderModes(self._env, self.mode, self.view)

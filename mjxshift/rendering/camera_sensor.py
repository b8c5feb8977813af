"""A camera as a sensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError, unknown_name
from mjxshift.rendering.renderer import Picture, Renderer


class CameraSensor:
    """A camera among a task's `sensors`. Its pictures are those of `with_pixels`.

    Args:
        mj_model: the task's nominal model.
        channels: any of `rgb`, `depth` and `segmentation`.
        prefix: goes in front of the channels' names, to tell several cameras apart.
        options: these go to `Renderer`, such as `camera`, `width` and `height`.
    """

    def __init__(
        self,
        mj_model: mujoco.MjModel | None,
        channels: str | Sequence[str] = ("rgb",),
        prefix: str = "",
        **options: Any,
    ) -> None:
        if mj_model is None:
            raise UsageError("A camera needs a MuJoCo model, and this task has none.")
        self.channels = (channels,) if isinstance(channels, str) else tuple(channels)
        for channel in self.channels or [""]:
            if channel not in Picture._fields:
                raise UsageError(unknown_name("channel", channel, Picture._fields))
        self.prefix, self.renderer = prefix, Renderer(mj_model, **options)

    def readings(self, scene: Scene) -> Mapping[str, Any]:
        picture = self.renderer(scene.model, scene.data)
        picture = picture._replace(depth=picture.depth[..., None])
        return {self.prefix + channel: getattr(picture, channel) for channel in self.channels}

    def spaces(self) -> Mapping[str, gymnasium.Space]:
        renderer, box = self.renderer, gymnasium.spaces.Box
        size = (renderer.height, renderer.width)
        largest = max(
            renderer.mj_model.ngeom, renderer.mj_model.nsite, mujoco.mjtObj.mjOBJ_SITE.value
        )
        spaces: dict[str, gymnasium.Space] = {
            "rgb": box(0, 255, (*size, 3), np.uint8),
            "depth": box(0, np.float32(renderer.far), (*size, 1), np.float32),
            "segmentation": box(-1, largest, (*size, 2), np.int32),
        }
        return {self.prefix + channel: spaces[channel] for channel in self.channels}

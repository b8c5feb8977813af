"""Videos that show a movement primitive's whole motion."""

from typing import Any

import gymnasium


class RecordVideo(gymnasium.wrappers.RecordVideo):
    """Gymnasium's recorder takes one frame for each `step`; this takes each control step's."""

    def _capture_frame(self) -> None:
        inner: Any = self.env.unwrapped
        if hasattr(inner, "render_steps") and self.render_mode == "rgb_array":
            self.recorded_frames += inner.render_steps()
        elif str(self.render_mode).endswith("_list"):
            frames: Any = self.env.render()
            self.render_history += frames
            self.recorded_frames += frames
        else:
            super()._capture_frame()

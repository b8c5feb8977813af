"""Videos that show a movement primitive's whole motion."""

from typing import Any

import gymnasium


class RecordVideo(gymnasium.wrappers.RecordVideo):
    """Records a frame for each control step, where Gymnasium's recorder takes one for each `step`.

    One step of a movement-primitive task is a whole motion, which this shows in full. It takes the
    arguments of `gymnasium.wrappers.RecordVideo` and, like that, needs MoviePy.

    ```python
    env = mjxshift.make("Reacher5dProMP-v0", seed=0, render_mode="rgb_array")
    with mjxshift.RecordVideo(env, "videos") as recorder:
        recorder.reset()
        recorder.step(env.action_space.sample())
    ```
    """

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

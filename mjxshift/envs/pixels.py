"""Any native MuJoCo task, observed through a camera."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from mjxshift.core.recipe import Recipe
from mjxshift.core.scene import Scene
from mjxshift.core.task import Task
from mjxshift.envs.resolve import TaskLike, resolve
from mjxshift.errors import UsageError
from mjxshift.rendering.camera_sensor import CameraSensor
from mjxshift.rendering.cameras import CameraLike


def with_pixels(
    task: TaskLike,
    width: int = 64,
    height: int = 64,
    channels: str | Sequence[str] = ("rgb",),
    camera: CameraLike = None,
    keep_state: bool = False,
    groups: Sequence[int] = (0, 1, 2),
    hulls: bool = False,
    **task_kwargs: Any,
) -> Recipe:
    """Returns a native MuJoCo task that observes through a camera, for use in place of an id.

    The observation is a dict of the `channels`, and the first row of each picture is the top:

    - `rgb` is (height, width, 3) uint8.
    - `depth` is (height, width, 1) float32, in metres along the gaze. Where there is nothing, it is
      the far clipping distance.
    - `segmentation` is (height, width, 2) int32: the object's number and its `mjtObj` type, as in
      MuJoCo. Where there is nothing, it is -1.

    Args:
        task: the task or its id.
        width: in pixels, from 1 to 4096.
        height: likewise.
        channels: any of `rgb`, `depth` and `segmentation`.
        camera: a name, a number or a `FreeCamera`. The default is the task's own, else the one
            named `track`, else the first.
        keep_state: whether the task's own observation stays, as `state` or under its own names.
        groups: the geom and site groups that are drawn.
        hulls: whether to draw each mesh as a convex shape of 26 faces around it. Without this, a
            model with meshes is refused.
        task_kwargs: the task's own arguments.
    """
    recipe = resolve(task, task_kwargs)
    inner = recipe.native_task
    if recipe.sampler:
        raise UsageError("Add the pixels first: TaskSampler(with_pixels(task), ...).")
    if recipe.transforms:
        raise UsageError(f"{recipe.name} builds on its task's own observation; use its base task.")
    sensor = CameraSensor(
        inner.make_model(),
        channels,
        width=width,
        height=height,
        camera=inner.camera() if camera is None else camera,
        groups=groups,
        hulls=hulls,
    )
    kind: Any = type(inner)
    seen = _seen_class(kind)(
        max_episode_steps=inner.max_episode_steps,
        frame_skip=inner.frame_skip,
        inner=inner,
        sensor=sensor,
        keep_state=keep_state,
    )
    return dataclasses.replace(recipe, task=seen, name=f"{recipe.name} (pixels)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Seen(Task):
    """Is `inner` but for the observation. No subclass would do: a task may score what it sees."""

    inner: Task
    sensor: CameraSensor
    keep_state: bool

    observes_float64 = False

    def observe(self, scene: Scene) -> Any:
        own = self.inner.observe(scene) if self.keep_state else {}
        return {
            **(own if isinstance(own, Mapping) else {"state": own}),
            **self.sensor.readings(scene),
        }

    def observation_space(self, sample: Any) -> gymnasium.Space:
        spaces = dict(self.sensor.spaces())
        own = {name: part for name, part in sample.items() if name not in spaces}
        if list(own) == ["state"]:
            space: Any = self.inner.observation_space(own["state"])
            spaces["state"] = space
        elif own:
            space = self.inner.observation_space(own)
            spaces = {**space, **spaces}
        return gymnasium.spaces.Dict(spaces)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("inner"), name)


@functools.cache
def _seen_class(inner: type[Task]) -> type[Seen]:
    """Forwards whatever `inner` overrides, so that one can still tell what it does not."""

    def forwarded(name: str) -> property:
        return property(lambda self: getattr(self.inner, name))

    public = [name for name in vars(Task) if not name.startswith("_")]
    kept = {*vars(Seen), *(field.name for field in dataclasses.fields(Task))}
    overridden = [n for n in public if n not in kept and getattr(inner, n) is not getattr(Task, n)]
    return type(f"Seen{inner.__name__}", (Seen,), {name: forwarded(name) for name in overridden})

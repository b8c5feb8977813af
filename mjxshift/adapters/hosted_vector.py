"""A batch of hosted episodes whose copies and pickles go on from the same moment."""

import io
import pickle
import warnings
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import mujoco
from gymnasium.vector import SyncVectorEnv


class HostedVectorEnv(SyncVectorEnv):
    def __reduce__(self) -> Any:
        """The shifts' hooks are closures, which only cloudpickle can write."""
        written = io.BytesIO()
        _EpisodePickler(written).dump(vars(self))
        return object.__new__, (type(self),), written.getvalue()

    def __setstate__(self, written: bytes) -> None:
        vars(self).update(pickle.loads(written))


class _EpisodePickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """An `EzPickle` would write only its arguments, and lose the episode."""
        is_stock = isinstance(obj, gymnasium.Env) and type(obj).__module__.startswith("gymnasium")
        if is_stock and isinstance(vars(obj).get("data"), mujoco.MjData):
            return object.__new__, (type(obj),), vars(obj), None, None, _fill
        # Box2D's objects cannot be written, and Meta-World keeps views into its simulation.
        if isinstance(obj, gymnasium.utils.EzPickle) and getattr(obj, "_np_random", None):
            warnings.warn(
                f"A copy of {type(obj).__name__} does not hold its episode. Reset the copy.",
                stacklevel=2,
            )
        return super().reducer_override(obj)


def _fill(env: gymnasium.Env, attributes: dict[str, Any]) -> None:
    vars(env).update(attributes)

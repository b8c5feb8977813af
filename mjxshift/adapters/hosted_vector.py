"""A batch of hosted episodes, with options for each lane, whose copies keep their episodes."""

import io
import pickle
import warnings
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import mujoco
import numpy as np
from gymnasium.vector import SyncVectorEnv

from mjxshift.adapters.lane_options import read_options
from mjxshift.core.env import wrapper_chain
from mjxshift.errors import UsageError
from mjxshift.hosted.resets import GivenState


class HostedVectorEnv(SyncVectorEnv):
    _half_reset = False

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """`make_vec` describes the forms of `options`."""
        chosen, common, per_lane = read_options(options, self.num_envs)
        if not chosen.all() and any(obs is None for obs in self._env_obs):
            raise gymnasium.error.ResetNeeded("There are no episodes yet: reset all lanes first.")
        rows = {name: v for name, v in common.items() if self._has_lane_axis(name, v)}
        lanes = [
            _Lane(env, common | {name: v[i] for name, v in rows.items()} | own)
            for i, (env, own) in enumerate(zip(self.envs, per_lane or [{}] * self.num_envs))  # noqa: B905
        ]
        # The lanes are reset one by one, so a later refusal would cost the earlier episodes.
        for lane in np.flatnonzero(chosen):
            self._check_shapes(lanes[lane].options)
        # Gymnasium's loop, which keeps the auto-reset's books, gives every lane the same options.
        envs, self.envs = self.envs, lanes  # type: ignore[assignment]
        ended = self._autoreset_envs.copy()
        try:
            begun = super().reset(seed=seed, options={"reset_mask": chosen})
        except Exception:
            # Options that all lanes share fail in the first. Others may have restarted some lanes.
            self._autoreset_envs = ended
            self._half_reset |= bool(per_lane or rows)
            raise
        finally:
            self.envs = envs
        self._half_reset &= not chosen.all()
        return begun

    def step(self, actions: Any) -> Any:
        if self._half_reset:
            raise gymnasium.error.ResetNeeded("A reset failed midway: reset all lanes first.")
        return super().step(actions)

    def _has_lane_axis(self, name: str, value: Any) -> bool:
        if not isinstance(value, list | tuple) and not getattr(value, "shape", None):
            return False
        if (shape := self._start_shapes().get(name)) is not None:
            return len(value) == self.num_envs and np.shape(value[0]) == shape
        if len(value) == self.num_envs > 1:
            warnings.warn(
                f"Every lane gets all of options[{name!r}], since a hosted task does not say what "
                "shape it expects. Give a list with the options of each lane to say what you mean.",
                stacklevel=4,
            )
        return False

    def _check_shapes(self, options: dict[str, Any]) -> None:
        for name, shape in self._start_shapes().items():
            if name in options and np.shape(options[name]) != shape:
                raise UsageError(
                    f"options[{name!r}] must have the shape {shape}, or {(self.num_envs, *shape)} "
                    f"for a start in each lane, not {np.shape(options[name])}."
                )

    def _start_shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the shapes of the options that mjxshift itself gives to a suite's original."""
        if not any(isinstance(layer, GivenState) for layer in wrapper_chain(self.envs[0])):
            return {}
        data = self.envs[0].unwrapped.data  # type: ignore[attr-defined]
        return {"qpos": data.qpos.shape, "qvel": data.qvel.shape}

    def __reduce__(self) -> Any:
        """The shifts' hooks are closures, which only cloudpickle can write."""
        written = io.BytesIO()
        _EpisodePickler(written).dump(vars(self))
        return object.__new__, (type(self),), written.getvalue()

    def __setstate__(self, written: bytes) -> None:
        vars(self).update(pickle.loads(written))


class _Lane(NamedTuple):
    env: gymnasium.Env
    options: dict[str, Any]

    def reset(self, *, seed: int | None, options: Any) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options=self.options or None)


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

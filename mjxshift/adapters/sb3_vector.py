"""A native batch behind Stable-Baselines3's `VecEnv`. Importing this needs the extra."""

import copy
import time
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector.utils import iterate
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from mjxshift.adapters.compiled_lanes import LaneStep
from mjxshift.adapters.conversions import GOAL_FUNCTIONS, outputs
from mjxshift.adapters.lane_infos import converts_info, lane_infos
from mjxshift.adapters.vector import GymnasiumVectorEnv
from mjxshift.core.spaces import as_member
from mjxshift.errors import UsageError


class _Unset:
    """Marks a lane without an attribute. A class keeps its identity in a copy and a pickle."""


class Sb3VecEnv(VecEnv):
    """Acts as a `DummyVecEnv` of single environments, each inside a `Monitor`.

    Attributes:
        batch: the Gymnasium vector environment, in the mode `same_step`.
    """

    reset_infos: list[dict[str, Any]]

    def __init__(self, batch: GymnasiumVectorEnv) -> None:
        self.batch, self._converts = batch, converts_info(batch.pure)
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)
        self.metadata = {name: batch.metadata[name] for name in ("render_modes", "render_fps")}
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self._actions: Any = None
        self._began = time.time()

    def reset(self) -> Any:
        if len(self._options) != self.num_envs:
            raise UsageError(f"set_options takes one dictionary, or a list of {self.num_envs}.")
        everywhere = np.arange(self.num_envs)
        per_lane = self._options if any(self._options) else None
        obs, self.reset_infos = self._reset_lanes(everywhere, self._seeds, per_lane)
        self._reset_seeds()
        self._reset_options()
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self.batch.step_to_host(self._actions)
        dones = step.terminated | step.truncated
        self._returns += step.reward
        self._lengths += 1
        timeouts = {"TimeLimit.truncated": step.truncated & ~step.terminated}
        infos = self._infos(step.info, timeouts)
        if len(ended := dones.nonzero()[0]):
            self._end_episodes(step, ended, infos)
        obs = as_member(self.batch.observation_space, step.next_obs)
        return obs, step.reward.astype(np.float32), dones, infos

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            warnings.warn('For pictures, give make_sb3_vec render_mode="rgb_array".', stacklevel=2)
            return [None] * self.num_envs
        return list(self.batch.render() or ())

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        values = self.batch.get_attr(attr_name)
        chosen = [values[lane] for lane in self._get_indices(indices)]
        if any(value is _Unset for value in chosen):
            raise AttributeError(f"{attr_name!r} has not been set in each of these lanes.")
        return chosen

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        try:
            values = list(self.batch.get_attr(attr_name))
        except AttributeError:
            values = [_Unset] * self.num_envs
        for lane in self._get_indices(indices):
            values[lane] = value
        self.batch.set_attr(attr_name, values)

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        lanes = [range(self.num_envs)[lane] for lane in self._get_indices(indices)]
        if for_lanes := _METHODS.get(method_name):
            return for_lanes(self, lanes, *method_args, **method_kwargs)
        methods = self.get_attr(method_name, lanes)
        if method_name in GOAL_FUNCTIONS and lanes:
            # These know no lane, so one call serves all.
            result = methods[0](*method_args, **method_kwargs)
            return [copy.copy(result) for _ in lanes]
        if hasattr(type(self.batch), method_name):
            raise UsageError(f"The lanes are one compiled batch, so none has {method_name!r}.")
        return [method(*method_args, **method_kwargs) for method in methods]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: Any = None
    ) -> list[bool]:
        """Stable-Baselines3 asks for `Monitor` to learn whether `info` gets `episode`."""
        return [issubclass(Monitor, wrapper_class) for _ in self._get_indices(indices)]

    def _get_indices(self, indices: Any) -> Any:
        return [indices] if isinstance(indices, np.integer) else super()._get_indices(indices)

    def _reset_lanes(
        self, lanes: Any, seeds: Any, per_lane: Any
    ) -> tuple[Any, list[dict[str, Any]]]:
        """Returns the observations of all lanes, and the infos of `lanes`."""
        mask = np.isin(np.arange(self.num_envs), lanes)
        obs, _ = self.batch.reset(seed=seeds, options={"reset_mask": mask, "per_lane": per_lane})
        self._returns[mask], self._lengths[mask] = 0, 0
        info = jax.device_get(outputs(self.batch.pure_states)[-1])
        return obs, self._infos(_of_lanes(info, lanes))

    def _end_episodes(self, step: LaneStep, ended: np.ndarray, infos: list[dict[str, Any]]) -> None:
        endings = zip(
            ended.tolist(),
            self._members(step.obs, ended),
            self._returns[ended].round(6).tolist(),
            self._lengths[ended].tolist(),
            self._infos(_of_lanes(step.next_info, ended)),
            strict=True,
        )
        seconds = round(time.time() - self._began, 6)
        for lane, last_obs, total, length, first_info in endings:
            infos[lane]["episode"] = {"r": total, "l": length, "t": seconds}
            infos[lane]["terminal_observation"] = last_obs
            self.reset_infos[lane] = first_info
        self._returns[ended], self._lengths[ended] = 0, 0

    def _infos(self, info: dict[str, Any], added: Any = None) -> list[dict[str, Any]]:
        return lane_infos(info, added or {}, self.batch.pure if self._converts else None)

    def _members(self, obs: Any, lanes: Any) -> list[Any]:
        space = self.batch.observation_space
        return list(iterate(space, as_member(space, _of_lanes(obs, lanes))))

    def _call_reset(self, lanes: list[int], *, seed: Any = None, options: Any = None) -> list[Any]:
        seeds, per_lane = [seed] * self.num_envs, [options] * self.num_envs
        obs, infos = self._reset_lanes(lanes, seeds, per_lane if options else None)
        return list(zip(self._members(obs, lanes), infos, strict=True))

    def _call_render(self, lanes: list[int]) -> list[Any]:
        pictures = self.batch.render() or [None] * self.num_envs
        return [pictures[lane] for lane in lanes]

    def _call_get(self, lanes: list[int], name: str) -> list[Any]:
        return self.get_attr(name, lanes)

    def _call_set(self, lanes: list[int], name: str, value: Any, *, force: bool = True) -> Any:
        if not (force or self.has_attr(name)):
            return [False] * len(lanes)
        self.set_attr(name, value, lanes)
        return [True] * len(lanes)

    def __repr__(self) -> str:
        return f"<VecEnv{self.batch!r}>"


_METHODS: dict[str, Any] = {
    "reset": Sb3VecEnv._call_reset,
    "render": Sb3VecEnv._call_render,
    "get_wrapper_attr": Sb3VecEnv._call_get,
    "set_wrapper_attr": Sb3VecEnv._call_set,
}


def _of_lanes(tree: Any, lanes: Any) -> Any:
    """On the way of every step, where `jax.tree.map` would cost more than the indexing."""
    if isinstance(tree, np.ndarray):
        return tree[lanes]
    if isinstance(tree, dict):
        return {name: _of_lanes(part, lanes) for name, part in tree.items()}
    return jax.tree.map(lambda column: column[lanes], tree)

"""A batch of episodes behind Gymnasium's vector interface."""

import copy
import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from mjxshift.adapters.attributes import TaskAttributes, is_same
from mjxshift.adapters.compiled import Packed
from mjxshift.adapters.compiled_lanes import Batch, CompiledLanes, LaneStep
from mjxshift.adapters.conversions import (
    action_check,
    as_action,
    check_adaptable,
    goal_functions,
    observation_space_of,
    outputs,
)
from mjxshift.adapters.lane_options import read_options
from mjxshift.adapters.lane_starts import LaneStarts
from mjxshift.adapters.render_modes import RenderModes
from mjxshift.core.env import Env
from mjxshift.core.episode_keys import checked_seed, first_keys
from mjxshift.core.spaces import as_member
from mjxshift.core.state import State
from mjxshift.devices import AUTO, device_to_keep, on_own_device
from mjxshift.errors import UsageError, unknown_name
from mjxshift.forks import refuse_in_fork
from shifts.spaces import shapes_in

MAX_ENVS = 2**20

_COMPILED_IN = ("num_envs", "autoreset_mode", "render_mode", "np_random")
# Only a single environment has a `model` and `data`.
_FREE = ("spec", "model", "data")
# What follows from the arguments alone. Copies share it, and another process makes it anew.
_PROGRAMS = (
    *("pure", "remake", "_device", "_moves_results", "_attributes", "_render_modes"),
    *("_check_action", "_compiled", "_starts"),
)


class GymnasiumVectorEnv(VectorEnv):
    """Lane i plays the episodes of a single environment with the seed `seed + i`.

    Args:
        seed: stands for that of the first reset, if that is given none.
        shift_seeds: a seed of its own, or None, for each shift.
        autoreset_mode: an `AutoresetMode`, or `next_step`, `same_step` or `disabled`.
        arrays: `numpy`, or `jax` for results on JAX's default device.

    Attributes:
        remake: makes the same environment anew, if that can be done; a pickle needs it.
    """

    remake: Callable[[], VectorEnv] | None = None
    _task_names: frozenset[str] = frozenset()
    _device, _moves_results = AUTO, False

    def __init__(
        self,
        env: Env,
        num_envs: int,
        seed: int | None = None,
        shift_seeds: Sequence[int | None] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        arrays: str = "numpy",
        render_mode: str | None = None,
        **view: Any,
    ) -> None:
        check_adaptable(env)
        if arrays not in ("numpy", "jax"):
            raise UsageError(unknown_name("kind of arrays", arrays, ("numpy", "jax")))
        if render_mode not in (None, "rgb_array", "depth_array"):
            raise UsageError('A vector environment draws in the mode "rgb_array" or "depth_array".')
        self.pure, self.num_envs, self._device = env, checked_count(num_envs), device_to_keep()
        self.autoreset_mode, self._on_device = read_mode(autoreset_mode), arrays == "jax"
        self.single_observation_space = (
            copy.deepcopy(env.observation_space) if self._on_device else observation_space_of(env)
        )
        self.single_action_space = copy.deepcopy(env.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._render_modes, self.render_mode = RenderModes(env, render_mode, view), render_mode
        self.metadata = self._render_modes.metadata | {"autoreset_mode": self.autoreset_mode}
        self.metadata["jax"] = self._on_device
        own = shift_seeds or [None] * len(env.shifts.layers)
        streams = [seed, *(seed if its is None else its for its in own)]
        self._first_keys = np.stack([first_keys(self._seeds(s)) for s in streams], 1)
        self._action, self._check_action = shapes_in(env.action_space), action_check(env)
        self._lanes: Batch | Packed | None = None
        self._compiled = CompiledLanes(env, self.autoreset_mode)
        self._starts = LaneStarts(self._compiled, self._first_keys)
        self._attributes, self._per_lane = TaskAttributes(env.task), dict[str, tuple[Any, ...]]()
        self._task_names = self._attributes.names - {*vars(self), *_FREE} | {*_COMPILED_IN}
        vars(self).update(goal_functions(env, self._device))

    def keep_to(self, device: str) -> None:
        """Has it compute on the device that its pure environment was made for, as `host_if` says.

        JAX arrays still come back on the default device, where the caller's networks are.
        """
        if device != AUTO:
            self._device, self._moves_results = device, self._on_device
            vars(self).update(goal_functions(self.pure, device))

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """`make_vec` describes the forms of `options`."""
        return self._handed_out(self._begin(seed, options))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        return self._handed_out(self._advance(actions))

    @on_own_device
    def step_to_host(self, actions: Any) -> LaneStep:
        """Steps in the mode `same_step`, for an adapter that gives the results another form."""
        self._lanes, step = self._compiled.step_to_host(self._held(), self._checked(actions))
        return step

    @property
    @on_own_device
    def pure_states(self) -> State:
        """The episodes as `jax.vmap(pure.step)` takes them."""
        return self._running()[0]

    @on_own_device
    def _begin(self, seed: Any, options: Any) -> tuple[Any, dict[str, Any]]:
        refuse_in_fork()
        given, seeds = read_options(options, self.num_envs), self._seeds(seed)
        kept = None if given.chosen.all() else self._running()
        keys = self._first_keys
        if self._lanes is not None:
            keys = self._compiled.next_keys(self._running()[1])
        keys, seeded = np.array(keys), [i for i, one in enumerate(seeds) if one is not None]
        keys[seeded] = first_keys([seeds[i] for i in seeded])[:, None]
        # Nothing is kept before this returns, so a reset that is refused changes nothing.
        self._lanes = self._starts.reset(keys, given, kept)
        if isinstance(seed, numbers.Integral):
            super().reset(seed=int(seed))
        obs, *_, info = outputs(self._running()[0])
        return self._observations(obs), self._infos(info, given.chosen)

    @on_own_device
    def _advance(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        lanes = self._running()
        if self.autoreset_mode == AutoresetMode.DISABLED and np.any(lanes[0].done):
            raise gymnasium.error.ResetNeeded(
                "Some episodes have ended, and auto-reset is disabled. First call "
                "reset(options={'reset_mask': terminated | truncated})."
            )
        self._lanes, results = self._compiled.step(lanes, self._checked(actions))
        final_obs, reward, terminated, truncated, info = results
        obs, *_, first_info = outputs(self._running()[0])
        obs, everywhere = self._observations(obs), np.ones(self.num_envs, bool)
        if not self._on_device:
            reward = np.array(reward, float)
            terminated, truncated = np.array(terminated), np.array(truncated)
        infos = self._infos(first_info, everywhere)
        if self.autoreset_mode == AutoresetMode.SAME_STEP:
            infos |= self._endings(final_obs, info, terminated | truncated)
        return obs, reward, terminated, truncated, infos

    def _checked(self, given: Any) -> Any:
        shape = (self.num_envs, *self._action.shape)
        # An array that is committed to the card would take a program of the host there.
        if isinstance(given, jax.Array) and given.shape == shape and self._device == AUTO:
            actions: Any = given.astype(self._action.dtype)
        else:
            actions = as_action(given, shape, self._action.dtype).copy()
        self._check_action(given)
        return actions

    def _handed_out(self, results: Any) -> Any:
        return _on_default_device(results) if self._moves_results else results

    @on_own_device
    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        states = jax.device_get(self._running()[0])
        lanes = (jax.tree.map(lambda leaf, i=i: leaf[i], states) for i in range(self.num_envs))
        return tuple(map(self._render_modes.draw, lanes))

    def close_extras(self, **kwargs: Any) -> None:
        self._render_modes.close()

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Returns an attribute of each lane, as `SyncVectorEnv` does of each environment."""
        if name in self._per_lane:
            return self._per_lane[name]
        if name in ("observation_space", "action_space"):
            name = f"single_{name}"
        if name not in self._attributes.names or name in vars(self):
            return (getattr(self, name),) * self.num_envs
        fields: Any = {}, {}
        if self._lanes is not None:
            episode = self.pure_states.episode
            fields = jax.device_get((episode.model, episode.data))
        return tuple(
            self._attributes.read(name, lambda i=i: jax.tree.map(lambda leaf: leaf[i], fields))  # type: ignore[misc]
            for i in range(self.num_envs)
        )

    def set_attr(self, name: str, values: Any) -> None:
        """Keeps a value of the caller's own for each lane. The task's attributes are refused."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise UsageError(f"Give one value or a list of {self.num_envs}, not {len(values)}.")
        if name not in self._task_names | self._attributes.names:
            self._per_lane[name] = tuple(values)
        elif not self._has(name, values):
            raise self._refusal(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "spec" and value is not None:
            # Gymnasium's lacks the time limit, which lies inside this environment.
            value = dataclasses.replace(value, max_episode_steps=self.pure.task.max_episode_steps)
        if name not in self._task_names:
            object.__setattr__(self, name, value)
        elif not self._has(name, [value] * self.num_envs):
            raise self._refusal(name)

    def _has(self, name: str, values: Sequence[Any]) -> bool:
        try:
            return all(map(is_same, self.get_attr(name), values))
        except AttributeError:
            return False

    def _refusal(self, name: str) -> UsageError:
        return UsageError(
            f"Setting {name!r} would not reach this compiled batch. Give make_vec an argument or "
            "a shift in its place, or put single environments from mjxshift.make into "
            "gymnasium.vector.SyncVectorEnv."
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "GymnasiumVectorEnv":
        """The copy goes on from the same moment, and shares the compiled programs."""
        envs = memo[id(self)] = object.__new__(type(self))
        own = self._own() | {"_render_modes": self._render_modes}
        vars(envs).update(vars(self) | copy.deepcopy(own, memo))
        return envs

    @on_own_device
    def __reduce__(self) -> Any:
        """The episodes travel as bare arrays: their tree holds the shifts' functions."""
        if self.remake is None:
            raise TypeError("Only a vector environment from mjxshift.make_vec is picklable.")
        leaves = jax.device_get(jax.tree.leaves(self._lanes and self._running()))
        return self.remake, (), (self._own(), leaves)

    @on_own_device
    def __setstate__(self, state: tuple[dict[str, Any], list[np.ndarray]]) -> None:
        own, leaves = state
        vars(self).update(own)
        if leaves:
            tree = jax.tree.structure(self._compiled.reset.eval_shape(self._first_keys, {}, {}))
            self._lanes = jax.tree.unflatten(tree, jax.device_put(leaves))

    def _own(self) -> dict[str, Any]:
        others = {*_PROGRAMS, "_lanes", *goal_functions(self.pure)}
        return {name: value for name, value in vars(self).items() if name not in others}

    def _endings(self, obs: Any, info: dict[str, Any], ended: Any) -> dict[str, Any]:
        if self._on_device:
            final_obs = obs
        elif ended.any():
            final_obs = np.full(self.num_envs, None, object)
            batch = self._observations(jax.tree.map(lambda part: np.asarray(part)[ended], obs))
            for lane, own in zip(np.flatnonzero(ended), iterate(self.observation_space, batch)):  # noqa: B905
                final_obs[lane] = own
        else:
            return {}
        masks = {"_final_obs": ended.copy(), "_final_info": ended.copy()}
        return {"final_obs": final_obs, "final_info": self._infos(info, ended)} | masks

    def _observations(self, obs: Any) -> Any:
        return obs if self._on_device else as_member(self.observation_space, obs)

    def _infos(self, info: dict[str, Any], valid: Any) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        for name, value in info.items():
            if isinstance(value, dict):
                infos[name] = self._infos(value, valid)
            else:
                infos[name] = value if self._on_device else np.array(value)
            infos[f"_{name}"] = valid if self._on_device else valid.copy()
        return infos

    def _seeds(self, seed: Any) -> list[int | None]:
        if isinstance(seed, list | tuple | np.ndarray):
            if len(seed) != self.num_envs:
                raise UsageError(f"Give one seed or {self.num_envs}, not {len(seed)}.")
            return list(seed)
        first = None if seed is None else checked_seed(seed)
        return [None if first is None else (first + i) % 2**64 for i in range(self.num_envs)]

    def _running(self) -> Batch:
        return self._compiled.unpacked(self._held())

    def _held(self) -> Batch | Packed:
        refuse_in_fork()
        if self._lanes is None:
            raise gymnasium.error.ResetNeeded("There are no episodes yet: reset all lanes first.")
        return self._lanes

    def __repr__(self) -> str:
        return f"<{self.num_envs} x {self.pure!r}>"


def _on_default_device(value: Any) -> Any:
    """`jax.tree.map` would sort the entries of `info`."""
    if isinstance(value, dict):
        return {name: _on_default_device(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_on_default_device, value))
    return jax.device_put(np.asarray(value)) if isinstance(value, jax.Array) else value


def checked_count(num_envs: Any) -> int:
    if not isinstance(num_envs, numbers.Integral) or not 1 <= int(num_envs) <= MAX_ENVS:
        raise UsageError(f"'num_envs' is a whole number from 1 to {MAX_ENVS:,}, not {num_envs!r}.")
    return int(num_envs)


def read_mode(given: AutoresetMode | str) -> AutoresetMode:
    for mode in AutoresetMode:
        if given in (mode, mode.value, mode.name, mode.name.lower()):
            return mode
    raise UsageError(
        unknown_name("auto-reset mode", given, [m.name.lower() for m in AutoresetMode])
    )

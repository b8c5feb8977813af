"""Shows the policy what the shifts have drawn, as for a teacher that knows the physics."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.state import State
from mjxshift.errors import UsageError, unknown_name
from shifts import Stack
from shifts.draws import KEY_SHAPE
from shifts.registry import MODES

ENTRY = "drawn"


@dataclasses.dataclass(frozen=True)
class ObserveDraws:
    """Appends drawn values to a vector observation, or adds them to a dict as the entry `drawn`.

    `names` are keys of `info`, such as `dynamics/uniform/gravity/factor`; by default all that the
    shifts report, sorted. As a mapping it also gives the value to show where no shift draws one,
    so that the same policy runs on the nominal task.
    """

    names: str | Sequence[str] | Mapping[str, Any] | None = None

    def wrap(self, env: Env) -> Env:
        return _ObservingEnv(env, self)

    def wrap_hosted(self, env: gymnasium.Env) -> gymnasium.Env:
        return _ObservingHost(env, self)


def drawn_in(info: Mapping[str, Any]) -> list[str]:
    """Returns the names of the entries that hold the shifts' draws."""
    return sorted(key for key in info if "/" in key and key.partition("/")[0] in MODES)


class _Reader:
    """Resolves the names against one environment's `info` and observation space."""

    def __init__(self, given: ObserveDraws, info: Mapping[str, Any], space: Any) -> None:
        drawn = drawn_in(info)
        names = drawn if given.names is None else given.names
        self.defaults = dict(names) if isinstance(names, Mapping) else {}
        self.names = [names] if isinstance(names, str) else list(names)
        if not self.names:
            raise UsageError("ObserveDraws has nothing to show: no shift draws a value.")
        for name in self.names:
            if name not in drawn and name not in self.defaults:
                raise UsageError(unknown_name("drawn value", name, drawn))
        size = sum(np.prod(np.shape(value), dtype=int) for value in self._values(info))
        unbounded = np.full(size, np.inf, np.float32)
        self.space: gymnasium.Space
        if isinstance(space, gymnasium.spaces.Dict):
            self.space = gymnasium.spaces.Dict({**space, ENTRY: _box(-unbounded, unbounded)})
        elif isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1:
            self.space = _box(np.append(space.low, -unbounded), np.append(space.high, unbounded))
        else:
            raise UsageError(f"ObserveDraws needs a vector or a dict to add to, not {space}.")

    def observe(self, obs: Any, info: Mapping[str, Any], xp: Any) -> Any:
        parts = [xp.asarray(value, np.float32).ravel() for value in self._values(info)]
        if isinstance(obs, Mapping):
            return {**obs, ENTRY: xp.concatenate(parts)}
        return xp.concatenate([obs, *parts])

    def _values(self, info: Mapping[str, Any]) -> list[Any]:
        return [info[name] if name in info else self.defaults[name] for name in self.names]


def _box(low: np.ndarray, high: np.ndarray) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(low, high, dtype=low.dtype.type)


class _ObservingEnv(Wrapper):
    def __init__(self, env: Env, given: ObserveDraws) -> None:
        super().__init__(env)
        info = jax.eval_shape(env.reset, KEY_SHAPE).info
        if "final_obs" in info:
            raise UsageError("List ObserveDraws before the transform that resets episodes.")
        self._reader = _Reader(given, info, env.observation_space)
        self.observation_space = self._reader.space

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        return self._shown(self.env.reset(key, start, shifts))

    def step(self, state: State, action: Any) -> State:
        return self._shown(self.env.step(state, action))

    def _shown(self, state: State) -> State:
        return state.replace(obs=self._reader.observe(state.obs, state.info, jnp))

    def __repr__(self) -> str:
        return f"<ObserveDraws{self.env!r}>"


class _ObservingHost(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, given: ObserveDraws) -> None:
        super().__init__(env)
        # Only a reset shows what a hosted task's `info` holds.
        self._reader = _Reader(given, env.reset()[1], env.observation_space)
        self.observation_space = self._reader.space

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        return self._reader.observe(obs, info, np), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._reader.observe(obs, info, np), reward, terminated, truncated, info

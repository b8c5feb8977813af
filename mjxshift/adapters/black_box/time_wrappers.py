"""Fancy Gym's two helpers for an episode's time."""

from typing import Any

import gymnasium
import jax.numpy as jnp
import numpy as np

from mjxshift.adapters.conversions import with_floats
from mjxshift.adapters.single import GymnasiumEnv
from mjxshift.core.spaces import as_member
from mjxshift.errors import UsageError
from mjxshift.wrappers.black_box.hosted import time_limit_of

_ENTRY = "time_awareness"


def ensure_finite_time(env: gymnasium.Env, fallback_max_steps: int = 500) -> gymnasium.Env:
    """Returns `env`, limited to `fallback_max_steps` steps if it has no time limit of its own."""
    return env if time_limit_of(env) else gymnasium.wrappers.TimeLimit(env, fallback_max_steps)


class TimeAwareObservation(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """Adds the share of the episode that has passed: last in a vector, or as `time_awareness`.

    A black box that replans shows the time by itself, so `make_bb` then leaves this out.
    The space is that of such a black box, which for a native task has JAX's precision.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        space, limit = env.observation_space, time_limit_of(env)
        if limit is None:
            raise UsageError("TimeAwareObservation needs a time limit; see ensure_finite_time.")
        self.t, self._limit = 0, limit
        if isinstance(space, gymnasium.spaces.Dict):
            clock = gymnasium.spaces.Box(0, 1, (1,), np.float64)
            space = gymnasium.spaces.Dict([*space.items(), (_ENTRY, clock)])
        elif isinstance(space, gymnasium.spaces.Box):
            dtype = np.result_type(space.dtype, np.float32).type
            low, high = np.append(space.low, dtype(0)), np.append(space.high, dtype(1))
            space = gymnasium.spaces.Box(low, high, dtype=dtype)
        else:
            raise UsageError(f"TimeAwareObservation needs a Box or a Dict, not {space}.")
        is_native = isinstance(env.unwrapped, GymnasiumEnv)
        self.observation_space = with_floats(space, jnp.result_type(float)) if is_native else space

    def reset(self, **arguments: Any) -> Any:  # type: ignore[override]
        self.t = 0
        return super().reset(**arguments)

    def step(self, action: Any) -> Any:
        self.t += 1
        return super().step(action)

    def observation(self, observation: Any) -> Any:
        share = self.t / self._limit
        if isinstance(observation, dict):
            return as_member(self.observation_space, {**observation, _ENTRY: np.array([share])})
        return as_member(self.observation_space, np.append(observation, share))

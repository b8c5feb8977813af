"""The transform that gives every episode the same goal, or any other part of its start."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.state import State
from shifts import Stack


@dataclasses.dataclass(frozen=True)
class FixedStart:
    """What a reset is given goes over `start`."""

    start: Mapping[str, Any]

    def wrap(self, env: Env) -> Env:
        return _FixedStart(env, self.start)

    def wrap_hosted(self, env: gymnasium.Env) -> gymnasium.Env:
        return _FixedOptions(env, self.start)


class _FixedStart(Wrapper):
    def __init__(self, env: Env, start: Mapping[str, Any]) -> None:
        super().__init__(env)
        self.start = dict(start)

    def reset(self, key: Any, start: Start = None, shifts: Stack | None = None) -> State:
        return self.env.reset(key, {**self.start, **(start or {})}, shifts)


class _FixedOptions(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, start: Mapping[str, Any]) -> None:
        super().__init__(env)
        self.start = dict(start)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options={**self.start, **(options or {})})

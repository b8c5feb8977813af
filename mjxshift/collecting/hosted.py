"""Records the episodes of a hosted task, one at a time."""

import contextlib
import itertools
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.collecting.actions import ActionNoise
from mjxshift.collecting.episodes import RecordedEpisode, Share, step_infos
from mjxshift.core.spaces import as_member
from mjxshift.core.streams import seed_key
from mjxshift.evaluation.run.hosted import HostedRunner


def record_hosted(runner: HostedRunner, noise: ActionNoise, share: Share) -> None:
    taps: list[_Tap] = []

    def tap(env: gymnasium.Env) -> gymnasium.Env:
        taps.append(_Tap(env, noise))
        return taps[0]

    played = runner.run(runner.conditions[0], itertools.count(share.seed), tap=tap)
    with contextlib.closing(played):
        while not share.is_complete:
            row = {name: column[0] for name, column in next(played).items()}
            share.add(share.judged, taps[0].episode(row))


class _Tap(gymnasium.Wrapper):
    """Adds the noise, and copies what passes: a task may reuse its arrays."""

    def __init__(self, env: gymnasium.Env, noise: ActionNoise) -> None:
        super().__init__(env)
        self._noise, self._noisy = noise, jax.jit(lambda *given: noise(*given))

    def reset(self, **arguments: Any) -> Any:
        obs, info = self.env.reset(**arguments)
        self._key = seed_key(arguments["seed"])
        self._observations = [as_member(self.observation_space, obs)]
        self._steps: list[tuple[Any, ...]] = []
        self._infos: list[dict[str, Any]] = []
        return obs, info

    def step(self, action: Any) -> Any:
        if self._noise.level:
            action = self._noisy(action, self._key, len(self._steps))
        sent = self._noise.as_members(action)
        obs, reward, *ends, info = self.env.step(as_member(self.action_space, sent))
        self._observations.append(as_member(self.observation_space, obs))
        self._steps.append((sent, float(reward), *map(bool, ends)))
        self._infos.append(step_infos(info, np))
        return obs, reward, *ends, info

    def episode(self, row: dict[str, Any]) -> RecordedEpisode:
        observations = jax.tree.map(lambda *parts: np.stack(parts), *self._observations)
        # An episode that diverges may have no step.
        actions, rewards, *ends = (np.array([step[n] for step in self._steps]) for n in range(4))
        # Many tasks report a success only at the step that has one.
        infos = {
            name: np.array([info.get(name, False) for info in self._infos])
            for name in set().union(*self._infos)
        }
        return RecordedEpisode(observations, actions, rewards, ends[0], ends[1], infos, row)

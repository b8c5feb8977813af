"""Plays candidates of a black-box search on shared episodes, and scores each over its draws."""

import dataclasses
import math
from typing import Any, Literal, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.env import Env, wrapper_chain
from mjxshift.core.episode_keys import with_keys
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.hosted.shifted import HostedShifts
from mjxshift.learning.learner import Learner, Progress, Settings, horizon_of, max_plans_of, setting
from mjxshift.learning.networks.actions import Continuous, actions_of
from shifts.draws import key_data


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    """The hyperparameters of the searches that score a movement primitive by whole episodes.

    Every candidate plays the same episodes. An episode that diverges ranks below all others with
    the same draws.

    Attributes:
        draws: The number of episodes that score a candidate, each with its own draws of the shifts.
        objective: How those episodes make one score. `mean` averages them, `worst` takes the lowest
            return, and `cvar` averages the worst `tail` of them.
        tail: The share of the episodes that `cvar` counts.
        initial_std: The standard deviation of the search at the start, on a scale on which a
            bounded parameter runs from -1 to 1.
    """

    draws: int = setting(1, 1)
    objective: Literal["mean", "cvar", "worst"] = "mean"
    tail: float = setting(0.25, 1e-6, 1)
    initial_std: float = setting(1.0, 1e-6)


class Played(NamedTuple):
    """Each is (candidates, episodes)."""

    returns: Any
    lengths: Any
    diverged: Any

    def progress(self, metrics: dict[str, jax.Array]) -> Progress:
        score, length, diverged = (jnp.sum(part) for part in self)
        return Progress(jnp.int32(self.returns.size), score, length, diverged, metrics)


def scores(played: Played, settings: SearchSettings) -> jax.Array:
    """Returns (candidates, episodes // draws): one score for each run of `draws` episodes."""
    # A diverged episode stops paying its costs, so its own return would flatter it.
    lowest = jnp.min(played.returns, 0, where=~played.diverged, initial=jnp.inf)
    lowest = jnp.where(jnp.isinf(lowest), 0, lowest - jnp.abs(lowest) / 10 - 1e-3)
    returns = jnp.where(played.diverged, lowest, played.returns)
    returns = returns.reshape(len(returns), -1, settings.draws)
    tail = math.ceil(round(settings.tail * settings.draws, 6))
    counted = {"mean": settings.draws, "cvar": max(tail, 1), "worst": 1}[settings.objective]
    return jnp.sort(returns, -1)[..., :counted].mean(-1)


class NativeTrials:
    def __init__(self, env: Env) -> None:
        self.env, self.plans = env, horizon_of(env)

    def begin(self, starts: jax.Array, draws: jax.Array, severity: Any) -> tuple[State, Any]:
        """Returns episodes and their observations, for (episodes, 2) keys of task and shifts."""

        def reset(start: jax.Array, draw: jax.Array) -> State:
            stack = self.env.shifts.at_severity(severity)
            return self.env.reset(start, None, with_keys(stack, [draw] * len(stack.layers)))

        states = jax.vmap(reset)(starts, draws)
        return states, states.obs

    def play(self, episodes: State, actions: jax.Array) -> Played:
        """`actions` is (candidates, episodes, ...). Each is used for all its episode's plans."""
        return jax.vmap(jax.vmap(self._episode), (None, 0))(episodes, actions)

    def _episode(self, state: State, action: jax.Array) -> Played:
        def plan(state: State, _: None) -> tuple[State, Played]:
            after, counts = self.env.step(state, action), ~state.idle
            played = Played(jnp.where(counts, after.reward, 0), counts, counts & after.diverged)
            return after.replace(idle=state.idle | after.done), played

        played = jax.lax.scan(plan, state, length=self.plans, unroll=self.plans == 1)[1]
        return Played(played.returns.sum(), played.lengths.sum(), played.diverged.any())


class HostedTrials:
    """The same on the host, where one seed gives an episode both its start and its shifts."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env

    def begin(self, starts: jax.Array, draws: jax.Array, severity: Any) -> tuple[Any, Any]:
        seeds = (np.asarray(draws)[:, 1] >> 1).tolist()
        return seeds, np.stack([self.env.reset(seed=seed)[0] for seed in seeds])

    def play(self, episodes: list[int], actions: jax.Array) -> Played:
        rows = [list(map(self._episode, episodes, row)) for row in np.asarray(actions)]
        returns, lengths, diverged = np.moveaxis(np.array(rows), -1, 0)
        return Played(returns.astype(np.float32), lengths.astype(np.int32), diverged > 0)

    def _episode(self, seed: int, action: np.ndarray) -> tuple[float, int, bool]:
        self.env.reset(seed=seed)
        total, plans, done = 0.0, 0, False
        while not done:
            _, reward, terminated, truncated, info = self.env.step(action)
            total, plans = total + float(reward), plans + 1
            if not math.isfinite(total) or np.any(info.get("diverged", False)):
                return 0.0, plans, True
            done = terminated or truncated
        return total, plans, False


class BlackBoxSearch(Learner):
    """An update begins some episodes, proposes actions, plays them, and learns from the returns.

    Around a hosted task the two steps that need no environment are compiled on their own.
    """

    settings: SearchSettings
    takes_hosted = True

    def __init__(
        self, env: Any, steps: int, settings: SearchSettings, candidates: int, starts: int
    ) -> None:
        """`starts` is how many of the task's starts an update draws; 0 for one in each draw."""
        self.episodes = max(starts, 1) * settings.draws
        super().__init__(steps, candidates * self.episodes * horizon_of(env))
        self.settings, self.actions, self._starts = settings, Continuous(env.action_space), starts
        self.pure = not isinstance(env, gymnasium.Env)
        if settings.ramp and not self.pure:
            raise UsageError("A hosted task's shifts cannot be weakened; leave 'ramp' at 0.")
        self.trials: Any = NativeTrials(env) if self.pure else HostedTrials(env)
        self._propose, self._learn = jax.jit(self.propose), jax.jit(self.learn)

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        one_step = not isinstance(env, gymnasium.Env) and horizon_of(env) == 1
        if isinstance(actions_of(env), Continuous) and (max_plans_of(env) or one_step):
            return None
        return "needs a black-box task, such as a movement primitive's"

    def update(self, state: Any) -> tuple[Any, Progress]:
        keys = jax.random.split(jax.random.fold_in(state.key, state.updates), self.episodes + 2)
        draws = starts = jax.vmap(key_data)(keys[2:])
        if self._starts:
            starts = jnp.repeat(draws[: self._starts], self.settings.draws, 0)
        episodes, obs = self.trials.begin(starts, draws, self.severity(state.updates))
        state, candidates, actions = self._propose(state, obs, keys[0])
        played = self.trials.play(episodes, actions)
        state, metrics = self._learn(state, obs, candidates, played, keys[1])
        return state.replace(updates=state.updates + 1), played.progress(metrics)

    def propose(self, state: Any, obs: Any, key: jax.Array) -> tuple[Any, Any, Any]:
        """Returns the state, the candidates, and their actions as (candidates, episodes, ...)."""
        raise NotImplementedError

    def learn(
        self, state: Any, obs: Any, candidates: Any, played: Played, key: jax.Array
    ) -> tuple[Any, dict[str, jax.Array]]:
        raise NotImplementedError


def is_shifted(env: Any) -> bool:
    if isinstance(env, gymnasium.Env):
        return any(isinstance(x, HostedShifts) and x.shift_specs for x in wrapper_chain(env))
    return bool(env.shifts.layers)

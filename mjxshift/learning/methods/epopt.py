"""EPOpt (Rajeswaran et al. 2017): PPO on the worst of whole episodes."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.ppo import Ppo, PpoSettings, PpoState
from mjxshift.learning.collector import Collector, Experience
from mjxshift.learning.learner import Progress, horizon_of, setting
from mjxshift.learning.online import Metrics


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpOptSettings(PpoSettings):
    """EPOpt (Rajeswaran et al., 2017) learns only from the worst episodes under your shifts.

    Each update plays a fresh, whole episode in every lane, ranks the episodes by their returns, and
    fits the policy and the critic to the worst `tail`. A diverged episode is never in the tail. The
    progress counts only the ranked episodes, and its `tail_return` is the mean return of the tail.
    The task must be native. If its episodes end long before their limit, most steps are wasted.

    The paper has TRPO in place of PPO, and uses all episodes in its warm-up. It also adapts the
    distribution of the shifts to a target domain, which this does not.

    Attributes:
        tail: The share of the episodes that it learns from.
        warm_up: The share of the training in which it learns from the same number of lanes,
            whatever their returns.
    """

    tail: float = setting(0.1, 1e-6, 1)
    warm_up: float = setting(0.5, 0, 1)


class EpOpt(Ppo):
    """Each update ranks a fresh episode of every lane, and learns from the lanes of the worst.

    A lane's later episodes are not ranked, since only the short ones among them finish.
    """

    settings: EpOptSettings
    collector: Collector
    settings_type = EpOptSettings
    takes_hosted = False

    def __init__(self, env: Any, steps: int, settings: EpOptSettings) -> None:
        super().__init__(env, steps, settings)
        if settings.unroll < horizon_of(env):
            raise UsageError(
                f"epopt ranks whole episodes, so 'unroll' ({settings.unroll}) must be at least "
                f"their limit of {horizon_of(env)} steps."
            )
        self.worst = max(1, round(settings.tail * settings.num_envs))
        # With a memory, the minibatches divide the lanes.
        unit = settings.minibatches if jax.tree.leaves(self.first_memory) else 1
        self.kept = unit * math.ceil(self.worst / unit)

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """It takes 8 times as many `steps` as PPO, and its sizes follow the length of an episode.

        Nine steps in ten are only simulated, so a run takes two to three times as long as PPO's.
        `unroll` is the task's limit of steps, rounded up to a multiple of `minibatches`, and cannot
        be less than that limit. `num_envs` is a multiple of 80 that makes the tail about as large
        as one of PPO's updates. On Hopper, whose limit is 1,000 steps, it is 80.
        """
        usual, minibatches = super().defaults(env), min(horizon_of(env), 8)
        unroll = minibatches * math.ceil(horizon_of(env) / minibatches)
        batch = usual.get("num_envs", cls.settings_type.num_envs)
        batch *= usual.get("unroll", cls.settings_type.unroll)
        sizes = {"num_envs": 80 * max(1, round(batch / 8 / unroll)), "unroll": unroll}
        return usual | sizes | {"minibatches": minibatches, "steps": 8 * usual["steps"]}

    def update(self, state: PpoState) -> tuple[PpoState, Progress]:
        return super().update(state.replace(lanes=self.collector.restarted(state.lanes)))

    def learn(self, state: PpoState, experience: Experience) -> tuple[PpoState, Metrics]:
        is_first = in_first_episode(experience)
        returns = jnp.where(is_first, experience.reward, 0).sum(0)
        # A blow-up is the simulator's failure, and no part of the tail.
        returns = jnp.where((is_first & experience.diverged).any(0), jnp.inf, returns)
        ranked = jnp.argsort(returns)[: self.kept]
        in_tail = (jnp.arange(self.kept) < self.worst) & jnp.isfinite(returns[ranked])

        is_warming = state.updates < self.settings.warm_up * self.num_updates
        lanes = jnp.where(is_warming, jnp.arange(self.kept), ranked)
        state, samples = self.estimate(state, jax.tree.map(lambda x: x[:, lanes], experience))
        weight = is_warming | (is_first[:, lanes] & in_tail)
        state, metrics = self.fit(state, samples.replace(weight=weight.astype(float)))
        return state, metrics | {"tail_return": returns[ranked].mean(where=in_tail)}

    def summary(self, experience: Experience, metrics: Metrics) -> Progress:
        finished = experience.finished & in_first_episode(experience)
        return super().summary(experience.replace(finished=finished), metrics)


def in_first_episode(experience: Experience) -> jax.Array:
    """(steps, lanes): whether no episode of the lane has ended before this step."""
    return experience.length == jnp.arange(1, len(experience.length) + 1)[:, None]

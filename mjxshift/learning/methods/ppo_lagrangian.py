"""PPO-Lagrangian (Ray et al. 2019), whose multiplier has the proportional term of Stooke et al.
(2020). It seeks the best return for which an episode's mean `info["cost"]` is within a limit."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.ppo import Ppo, PpoSettings, PpoState
from mjxshift.learning.collector import Experience
from mjxshift.learning.learner import setting
from mjxshift.learning.networks.actions import Continuous, actions_of
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.online import Metrics
from shifts.draws import KEY_SHAPE

_RECENT_EPISODES = 30


@dataclasses.dataclass(frozen=True, kw_only=True)
class PpoLagrangianSettings(PpoSettings):
    """PPO-Lagrangian (Ray et al., 2019) seeks the best return within a limit on a cost.

    The task must report `info["cost"]`, which the transforms `VelocityCost` and `JointLimitCost`
    add. The critic values both the reward and the cost. The policy follows the reward's advantage
    times 1 - w, less the cost's advantage times w. Each is divided by its usual size, so only the
    limit depends on the units.

    The weight w runs from 0 to 1. It follows the relative excess over the limit, with an integral
    and a proportional term (Stooke et al., 2020). Finished episodes tell of an older policy, so the
    cost is estimated as the update's cost per step times the recent mean length of an episode. The
    progress shows that estimate as `cost`, and w as `cost_weight`.

    Attributes:
        cost_limit: The limit on the mean total cost of an episode, without discount.
        cost_rate: How fast the integral term moves in each update.
        cost_gain: The weight of the proportional term.
        probes: The share of the lanes that act without exploration noise. If there are any, they
            alone measure the cost, and they are not learnt from. Use it with `final_std=null`.
    """

    cost_limit: float = setting(25.0)
    cost_rate: float = setting(0.02, 0, 1)
    cost_gain: float = setting(0.3)
    probes: float = setting(0.0, 0, 0.5)


class PpoLagrangian(Ppo):
    """The advantage is the reward's times 1 - w less the cost's times w, each over its usual
    size. The multiplier is then w / (1 - w), and w runs from 0 to 1 whatever the units."""

    settings: PpoLagrangianSettings
    settings_type = PpoLagrangianSettings
    info = ("cost",)
    reward_shape = (2,)

    def __init__(self, env: Any, steps: int, settings: PpoLagrangianSettings) -> None:
        super().__init__(env, steps, settings)
        if self.pure:
            info = jax.eval_shape(env.reset, KEY_SHAPE).info
        else:
            env.reset(seed=0)
            env.action_space.seed(0)
            info = env.step(env.action_space.sample())[-1]
        if "cost" not in info:
            raise UsageError(
                'ppo_lagrangian needs info["cost"], which this task lacks. The transforms '
                'VelocityCost and JointLimitCost add one, as in --transform "VelocityCost(2)".'
            )
        self.probes = math.floor(settings.probes * settings.num_envs)

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """The limit must hold for the returned policy, which acts without noise.

        So with continuous actions the exploration fades to `final_std=0.03`, and with discrete
        actions it has `probes=0.25`.
        """
        is_continuous = isinstance(actions_of(env), Continuous)
        return super().defaults(env) | ({"final_std": 0.03} if is_continuous else {"probes": 0.25})

    def init_extra(self, key: jax.Array) -> dict[str, Any]:
        return {"integral": jnp.zeros(()), "lengths": jnp.zeros(2), "sizes": Moments.unit((2,))}

    def act(self, state: PpoState, obs: Any, memory: Any, noise: Any) -> tuple[Any, Any, Any]:
        return super().act(state, obs, memory, noise.at[: self.probes].set(0))

    def learn(self, state: PpoState, experience: Experience) -> tuple[PpoState, Metrics]:
        settings, old, reward = self.settings, state.extra, experience.reward
        cost = jnp.asarray(experience.info["cost"], float).reshape(*reward.shape, -1).sum(-1)
        cost = jnp.where(experience.diverged, 0, cost)

        # The costs of finished episodes would tell of a policy that is many updates old.
        measured = slice(self.probes or None)
        finished, length = experience.finished[:, measured], experience.length[:, measured]
        lengths = jnp.exp(-finished.sum() / _RECENT_EPISODES) * old["lengths"]
        lengths += jnp.stack([(finished * length).sum(), finished.sum()])
        mean_length = jnp.where(lengths[1] > 0, lengths[0] / lengths[1], length.max())
        expected, limit = cost[:, measured].mean() * mean_length, settings.cost_limit
        excess = jnp.clip((expected - limit) / max(limit, 1e-30), -1, 1)
        integral = jnp.clip(old["integral"] + settings.cost_rate * excess, 0, 1)
        weight = jnp.clip(integral + settings.cost_gain * excess, 0, 1)

        both = experience.replace(reward=jnp.stack([reward, cost], -1))
        state, samples = self.estimate(state, both)
        sizes = old["sizes"].updated(samples.advantage)
        advantage = samples.advantage @ (jnp.stack([1 - weight, -weight]) / sizes.std)
        explores = jnp.ones_like(advantage).at[:, : self.probes].set(0)
        state = state.replace(extra={"integral": integral, "lengths": lengths, "sizes": sizes})
        state, metrics = self.fit(state, samples.replace(advantage=advantage, weight=explores))
        return state, metrics | {"cost": expected, "cost_weight": weight}

"""PPO against a second PPO, which earns the opposite reward."""

import abc
import dataclasses
import math
import types
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.learning.algorithms.ppo import Ppo, PpoSettings, PpoState
from mjxshift.learning.collector import Experience
from mjxshift.learning.learner import setting
from mjxshift.learning.networks.settings import LONGEST_SOAP_SIDE
from mjxshift.learning.online import Metrics
from shifts import Stack

# The adversary is a dense network with a learnt deviation, whatever the policy is.
_COMMON = ["num_envs", "unroll", "epochs", "gamma", "gae_lambda", "clip"]
_COMMON += ["width", "depth", "activation", "learning_rate"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdversarySettings(PpoSettings):
    """The hyperparameters of the methods that train PPO against an adversary.

    The adversary is a second PPO that earns the opposite reward. It is a dense network that sees
    the true observation, and it is not saved with the policy. The returns in the progress are those
    under the adversary, so they lie below the policy's own.

    In the papers the two players take turns, each learning from steps of its own, and the adversary
    acts in every episode from the start. Here both learn from the same steps. `adversary_ramp=0`
    and `undisturbed=0` remove the other two differences.

    Attributes:
        adversary_every: The adversary learns at one update in this many. The policy learns at every
            update.
        adversary_ramp: The share of the training over which the adversary's strength grows from
            nothing.
        adversary_entropy: The weight of the adversary's entropy bonus.
        undisturbed: The share of the lanes that the adversary leaves alone, so that the policy
            cannot come to rely on it.
    """

    adversary_every: int = setting(4, 1, 2**31 - 1)
    adversary_ramp: float = setting(0.2, 0, 1)
    adversary_entropy: float = setting(0.01)
    undisturbed: float = setting(0.25, 0, 1)


class AgainstAdversary(Ppo):
    """A base class for PPO against a learnt adversary that earns the opposite reward.

    A subclass defines `moves` and `act_against`, and derives its settings from `AdversarySettings`.
    `mjxshift/learning/methods/atla.py` is the shortest example.

    Attributes:
        adversary: The second `Ppo`, whose state is `state.extra`.
    """

    settings: AdversarySettings
    settings_type = AdversarySettings

    def __init__(self, env: Any, steps: int, settings: AdversarySettings) -> None:
        super().__init__(env, steps, settings)
        # It collects nothing itself, so it needs no more of an environment.
        spaces = types.SimpleNamespace(
            observation_space=env.observation_space, action_space=self.moves(), shifts=Stack()
        )
        theirs = PpoSettings(
            **{name: getattr(settings, name) for name in _COMMON},
            minibatches=math.gcd(settings.minibatches, settings.unroll),
            entropy=settings.adversary_entropy,
            optimizer=settings.optimizer if self.inputs.size <= LONGEST_SOAP_SIDE else "adam",
            actor_obs=list(self.inputs.keys) or "all",
            critic_obs=list(self.critic_inputs.keys) or "all",
        )
        self.adversary = Ppo(spaces, steps, theirs)

    @abc.abstractmethod
    def moves(self) -> gymnasium.Space:
        """Returns the adversary's action space."""

    @abc.abstractmethod
    def act_against(
        self, state: PpoState, obs: Any, memory: Any, noise: Any, move: jax.Array
    ) -> tuple[Any, ...]:
        """Returns the three results of `Ppo.act` under the adversary's move, and a pair of weights.

        The weights say how much each lane's step counts for the policy and for the adversary. With
        None, all steps count alike.
        """

    def strength(self, state: PpoState) -> jax.Array:
        """Returns the adversary's share of its full strength in each lane, from 0 to 1."""
        settings = self.settings
        ramp = settings.adversary_ramp * self.num_updates
        grown = jnp.minimum((state.updates + 1) / jnp.maximum(ramp, 1), 1)
        lanes = jnp.arange(1, settings.num_envs + 1)
        return grown * (lanes > settings.undisturbed * settings.num_envs)

    def init_extra(self, key: jax.Array) -> PpoState:
        return self.adversary.new_state(key)[0]

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        ours, theirs = jax.random.split(key)
        return super().noise(ours, shape), self.adversary.noise(theirs, shape)

    def act(self, state: PpoState, obs: Any, memory: Any, noise: Any) -> tuple[Any, Any, Any]:
        move, _, theirs = self.adversary.act(state.extra, obs, (), noise[1])
        action, memory, ours, weights = self.act_against(state, obs, memory, noise[0], move)
        return action, memory, (ours, theirs, weights)

    def learn(self, state: PpoState, experience: Experience) -> tuple[PpoState, Metrics]:
        (ours, theirs, weights), strength = experience.choice, self.strength(state)
        counted = jnp.ones_like(experience.reward) if weights[1] is None else 1.0 * weights[1]

        def train_adversary(rival: PpoState) -> PpoState:
            opposite = experience.replace(reward=-experience.reward, memory=(), choice=theirs)
            rival, samples = self.adversary.estimate(rival, opposite)
            return self.adversary.fit(rival, samples.replace(weight=counted * (strength > 0)))[0]

        is_due = state.updates % self.settings.adversary_every == 0
        rival = state.extra.replace(updates=state.updates)
        state = state.replace(extra=jax.lax.cond(is_due, train_adversary, lambda same: same, rival))
        state, samples = self.estimate(state, experience.replace(choice=ours))
        state, metrics = self.fit(state, samples.replace(weight=weights[0]))
        return state, metrics | {"adversary_strength": strength.max()}

"""Action-robust RL (Tessler et al., 2019): a learnt adversary has a share in the action."""

import dataclasses
from typing import Any, Literal

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.ppo import Ppo, PpoState
from mjxshift.learning.learner import setting
from mjxshift.learning.methods.adversary import AdversarySettings, AgainstAdversary
from mjxshift.learning.networks.actions import Choices, Continuous, actions_of
from shifts.pytree import tree_where


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActionRobustSettings(AdversarySettings):
    """In action-robust RL (Tessler et al., 2019), a learnt adversary has a share in the action.

    Continuous actions must have bounds. The paper builds on DDPG, and this builds on PPO.

    Attributes:
        alpha: The adversary's share.
        form: With `probabilistic`, the adversary's action replaces the policy's in that share of
            the steps, and each player learns only from its own steps. With `noisy`, every action is
            a weighted mean of the two players' actions, which must be continuous.
    """

    alpha: float = setting(0.1, 0, 0.5)
    form: Literal["probabilistic", "noisy"] = "probabilistic"


class ActionRobust(AgainstAdversary):
    settings: ActionRobustSettings
    settings_type = ActionRobustSettings

    def __init__(self, env: Any, steps: int, settings: ActionRobustSettings) -> None:
        super().__init__(env, steps, settings)
        if settings.form == "noisy" and isinstance(self.actions, Choices):
            raise UsageError("Discrete actions have no mean, so they need form=probabilistic.")

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        if isinstance(actions := actions_of(env), Continuous) and not actions.bounded:
            return "needs actions with bounds, or else its adversary has none"
        return super().unsupported_reason(env)

    def moves(self) -> gymnasium.Space:
        return self.env.action_space

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        key, coin_key = jax.random.split(key)
        ours, theirs = super().noise(key, shape)
        return (ours, jax.random.uniform(coin_key, shape)), theirs

    def act_against(
        self, state: PpoState, obs: Any, memory: Any, noise: Any, move: jax.Array
    ) -> tuple[Any, ...]:
        action, memory, choice = Ppo.act(self, state, obs, memory, noise[0])
        share = self.settings.alpha * self.strength(state)
        if self.settings.form == "noisy":
            mean = action + jnp.expand_dims(share, range(1, action.ndim)) * (move - action)
            return mean, memory, choice, (None, None)
        seized = noise[1] < share
        # An action that was not carried out says nothing of its worth.
        return tree_where(seized, move, action), memory, choice, (1.0 - seized, seized)

"""Alternating training with a learnt adversary (Zhang et al., 2021), which falsifies the input."""

import dataclasses
from typing import Any, Literal

import gymnasium
import jax

from mjxshift.learning.algorithms.ppo import Ppo, PpoState
from mjxshift.learning.learner import setting
from mjxshift.learning.methods.adversary import AdversarySettings, AgainstAdversary


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtlaSettings(AdversarySettings):
    """In ATLA (Zhang et al., 2021), a learnt adversary changes each number that the policy reads.

    Unlike in the paper, the critic and the running statistics get the true observation. The default
    `eps` suits Gymnasium's MuJoCo tasks. On a task with other units, set `eps` or use
    `eps_unit=std`.

    Attributes:
        eps: The largest change of each number.
        eps_unit: With `raw`, `eps` is in the observation's own units, as for the shift
            `observation/adversarial`. With `std` it is in running standard deviations of each
            number, as in the paper, whose `eps` on Hopper is 0.075.
    """

    entropy: float = setting(0.01)
    eps: float = setting(0.05)
    eps_unit: Literal["raw", "std"] = "raw"


class Atla(AgainstAdversary):
    """The critic and the running statistics get the true observation."""

    settings: AtlaSettings
    settings_type = AtlaSettings

    def moves(self) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1, 1, (self.inputs.size,))

    def radius(self, state: PpoState) -> Any:
        """Returns `eps` in the observation's units: one number, or (inputs.size,)."""
        return self.settings.eps * (state.obs_moments.std if self.settings.eps_unit == "std" else 1)

    def act_against(
        self, state: PpoState, obs: Any, memory: Any, noise: Any, move: jax.Array
    ) -> tuple[Any, ...]:
        change = self.strength(state)[:, None] * self.radius(state) * move
        return *Ppo.act(self, state, self.inputs.of(obs) + change, memory, noise), (None, None)

"""A convolutional policy with memory, which is what imitation gives."""

from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies import vision_network as network
from mjxshift.policies.actions import best_choices
from mjxshift.policies.policy import Policy
from mjxshift.policies.recorded_spaces import check_action_bounds
from mjxshift.wrappers.filter import is_traced
from shifts import draws
from shifts.draws import key_data
from shifts.pytree import static

_OBS_CLIP = 10.0


class RecurrentState(NamedTuple):
    """The GRU's state, and the last action in the form of the network's outputs."""

    hidden: jax.Array
    action: jax.Array


class VisionPolicy(Policy):
    """Gives a continuous action as the network's output, and draws a choice from its logits.

    Drawing, unlike taking the best, gets an agent that is searching out of a loop.

    Attributes:
        obs_mean, obs_std: see `Inputs.scaled`.
        low, high: the bounds of the action, in its shape.
        offset, scale: turn the network's outputs into the continuous action, or into the logits.
        entries: the `ObservationEntry`s that it reads.
        choices: how many options each entry of the action has; none if it is continuous.
    """

    layers: network.Layers
    obs_mean: Any
    obs_std: Any
    low: Any
    high: Any
    offset: Any
    scale: Any
    entries: tuple[tuple[Any, ...], ...] = static()
    choices: tuple[int, ...] = static(default=())

    def start(self, key: Any) -> RecurrentState:
        return RecurrentState(*map(jnp.zeros, self.layers["head"]["kernel"].shape))

    def act(
        self, obs: Any, memory: RecurrentState, key: jax.Array
    ) -> tuple[jax.Array, RecurrentState]:
        features, gates = self.perceive(jax.tree.map(lambda part: jnp.asarray(part)[None], obs))
        gates = network.with_action(self.layers, gates[0], memory.action)
        hidden = network.remember(self.layers, memory.hidden, gates)
        outputs = self.offset + self.scale * network.decide(self.layers, features[0], hidden)
        if self.choices:
            noise = -jnp.log(-jnp.log(draws.uniform(key_data(key), outputs.shape) + 1e-20))
            best = best_choices(outputs + noise, self.choices)
            action = best.reshape(np.shape(self.low)) + jnp.asarray(self.low, best.dtype)
        else:
            action = jnp.clip(outputs.reshape(np.shape(self.low)), self.low, self.high)
        return action, RecurrentState(hidden, self.encode(action))

    def perceive(self, obs: Any) -> tuple[jax.Array, jax.Array]:
        """Takes observations with one leading axis."""
        inputs = network.inputs_of(self._entries, obs)
        return network.perceive(self.layers, inputs.scaled(self.obs_mean, self.obs_std, _OBS_CLIP))

    def encode(self, action: jax.Array) -> jax.Array:
        """Returns one action as one-hot vectors side by side, or in the outputs' units."""
        if not self.choices:
            return (jnp.ravel(action) - self.offset) / self.scale
        chosen = jnp.ravel(action - self.low)
        return jnp.concatenate([jax.nn.one_hot(chosen[i], n) for i, n in enumerate(self.choices)])

    def split(self, logits: jax.Array) -> list[jax.Array]:
        return jnp.split(logits, np.cumsum(self.choices)[:-1], -1)

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> "VisionPolicy":
        offered = network.entries_of(observations)
        if not set(self._entries) <= set(offered):
            raise UsageError(
                f"The policy reads {_listed(self._entries)}; this task observes {_listed(offered)}."
                " Use a policy that was trained on this task, with the same arguments."
            )
        counts = tuple(np.ravel(getattr(actions, "nvec", getattr(actions, "n", ()))).tolist())
        if (actions.shape, counts) != (np.shape(self.low), self.choices):
            own = f"choices among {self.choices}" if self.choices else np.shape(self.low)
            raise UsageError(f"The policy's actions are {own}; this task takes {actions}.")
        if not is_traced((self.low, self.high)):
            check_action_bounds(self.low, self.high, actions)
        return self

    @property
    def _entries(self) -> tuple[network.ObservationEntry, ...]:
        return tuple(network.ObservationEntry(*fields) for fields in self.entries)


def _listed(entries: tuple[network.ObservationEntry, ...]) -> str:
    return ", ".join(f"{entry.name} {entry.options or entry.shape}".strip() for entry in entries)

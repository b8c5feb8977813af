"""The hyperparameters of networks, and the networks and optimisers that follow from them."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from mjxshift.errors import UsageError
from mjxshift.learning.learner import Settings, setting
from mjxshift.learning.networks.bodies import Body, body_of, recurrent_cell
from mjxshift.learning.networks.composed import Composed
from mjxshift.learning.networks.inputs import EntryNames, InputVector
from mjxshift.learning.networks.mlp import Mlp
from mjxshift.learning.networks.soap import is_dense, scale_by_soap

Activation = Literal["tanh", "relu", "elu", "selu", "leaky_relu", "gelu", "silu", "mish"]
Network = Mlp | Composed

# The eigenbases of a longer side cost more than they gain.
LONGEST_SOAP_SIDE = 512
_TYPICAL_VALUE = 5.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    """What the learners with networks share. The learning rate falls linearly to 0."""

    width: int = setting(64, 1, 2**13)
    depth: int = setting(2, 0, 32)
    activation: Activation = "tanh"
    learning_rate: float = setting(2e-3)
    optimizer: Literal["soap", "adam"] = "soap"
    actor_obs: EntryNames = None

    def mlp(self, outputs: int, output_gain: float = 1.0) -> Mlp:
        return Mlp(outputs, self.width, self.depth, self.activation, output_gain)

    def make_optimizer(self) -> optax.GradientTransformation:
        return scale_by_soap() if self.optimizer == "soap" else optax.flatten(optax.scale_by_adam())


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnNetworkSettings(NetworkSettings):
    """For the learners that also take other networks than dense layers.

    Attributes:
        network: a Flax module from observations to features, or its `module:name`.
        recurrent: the cell whose `memory_size` outputs the dense layers get beside the observation.
        critic_draws: whether the critic also reads what the shifts have drawn.
    """

    network: Any = None
    recurrent: Literal["gru", "lstm"] | None = None
    memory_size: int | None = setting(None, 1, 2**12)
    critic_draws: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network is not None and self.recurrent:
            raise UsageError(
                "'recurrent' adds a cell to the built-in network. With a 'network' of your own, "
                "set recurrent=null, and give that an `initialize_carry` as Flax's cells have."
            )

    def actor(self, inputs: InputVector, outputs: int, output_gain: float) -> Network:
        head = self.mlp(outputs, output_gain)
        if self.recurrent:
            cell = recurrent_cell(self.recurrent, self.memory_size or 32, inputs.size)
            return Composed(cell, head, passes_inputs=True)
        body = self._body(inputs)
        return head if body is None else Composed(body, head.clone(depth=0))

    def memoryless_actor(self, inputs: InputVector, outputs: int, output_gain: float) -> Network:
        actor = self.actor(inputs, outputs, output_gain)
        if jax.tree.leaves(actor.first_memory):
            raise UsageError(
                "This algorithm learns from single steps, so it cannot train a recurrent network. "
                "Use ppo or a method built on it, or the transform StackFrames, with which a data "
                "set must also have been recorded."
            )
        return actor

    def critic(self, inputs: InputVector, more: int, outputs: int, output_gain: float) -> Network:
        """It reads what the actor does and then `more` numbers, such as the action."""
        head, body = self.mlp(outputs, output_gain), self._body(inputs)
        if body is None or body.is_recurrent:
            return head
        return Composed(body, head.clone(depth=max(self.depth, 1) if more else 0))

    def make_optimizer(self) -> optax.GradientTransformation:
        if self.network is None or self.optimizer != "soap":
            return super().make_optimizer()

        def label(node: Any) -> Any:
            suits = is_dense(node) and max(node["kernel"].shape) <= LONGEST_SOAP_SIDE
            return jax.tree.map(lambda _: "soap" if suits else "adam", node)

        return optax.partition(
            {"soap": scale_by_soap(), "adam": optax.scale_by_adam()},
            lambda params: jax.tree.map(label, params, is_leaf=is_dense),
        )

    def _body(self, inputs: InputVector) -> Body | None:
        return None if self.network is None else body_of(self.network, inputs.shape)


def typical_reward(gamma: float) -> float:
    """The reward whose value, if it is earned for ever, is a number that suits a network."""
    return _TYPICAL_VALUE * max(1 - gamma, 1e-3)


def apply_gradients(
    optimizer: optax.GradientTransformation, params: Any, opt_state: Any, gradients: Any, rate: Any
) -> tuple[Any, Any]:
    """Returns the parameters and the optimiser's state after one step."""
    # One wild sample must not turn the weights into NaN for the rest of the run.
    gradients = jax.tree.map(lambda part: jnp.where(jnp.abs(part) < 1e15, part, 0), gradients)
    directions, opt_state = optimizer.update(gradients, opt_state)
    return jax.tree.map(lambda p, d: p - rate * d, params, directions), opt_state

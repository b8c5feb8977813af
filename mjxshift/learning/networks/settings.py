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
    """The hyperparameters of the dense networks and their optimiser.

    The learners scale observations, values and rewards by their statistics, so the defaults do not
    depend on a task's units.

    Attributes:
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.
        activation: The activation function of the hidden layers.
        learning_rate: The learning rate at the start. It falls linearly to 0 over the run.
        optimizer: `soap` is Adam in the eigenbases of each layer's gradients, which suits small
            networks. `adam` is plain Adam.
        actor_obs: The entries of a dict observation that the policy reads, given as a name, a list
            of names, or `all`. By default it reads all but a robot's `privileged_state`, and a
            transform that joins that entry to the rest causes a warning. The saved policy records
            its entries, and takes the whole dict.
    """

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
    """The hyperparameters that replace or extend the dense networks.

    A `network` of your own gets observations that are scaled by running statistics. An array keeps
    its shape, so a convolution gets its picture, and the entries of a dict are joined into one
    vector. The policy and each critic have their own copy of the module, except that a critic which
    reads other entries than the policy, as on a robot, is a dense network. A critic that also takes
    the action or the shifts' draws gets them in `depth` further layers.

    An NNX module begins with the weights that it holds, whatever the seed. Dropout and batch
    statistics are not trained. The optimiser `soap` applies to dense layers of up to 512 units, and
    Adam to everything else. The policy is saved as a graph of operations, so its file opens without
    your code. If the run has a folder, a module with an operation that no graph can hold is refused
    before the training begins.

    Only PPO and the methods built on it can train a policy with memory, because the other
    algorithms learn from single steps. A `network` has memory if it has an `initialize_carry`, as
    `nn.GRUCell(64)` does, and it is then called as Flax's cells are. Gradients reach back through
    one `unroll`, and the critic is a dense network that also reads the policy's memory.

    Attributes:
        network: A Flax module, linen or NNX, that maps a batch of observations to features, or its
            `module:name`. The learner adds the output layers.
        recurrent: Gives the built-in policy a memory cell, whose output the dense layers read
            beside the observation.
        memory_size: The number of units in that cell. None means 32.
        critic_draws: Whether the critic also reads what the shifts have drawn, such as this
            episode's gravity. Under a ramp it reads each draw as it would be at full severity. This
            is for PPO, SAC and the methods built on them.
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

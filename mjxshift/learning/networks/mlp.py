"""The learners' networks, and how one becomes a policy that needs no flax."""

import dataclasses
import itertools
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from mjxshift.learning.learner import Settings, setting
from mjxshift.learning.networks.actions import Choices, Continuous
from mjxshift.learning.networks.inputs import EntryNames, InputVector
from mjxshift.learning.networks.moments import CLIP, Moments
from mjxshift.learning.networks.soap import scale_by_soap
from mjxshift.policies.mlp import ACTIVATIONS, MlpPolicy, init_dense

Activation = Literal["tanh", "relu", "elu", "selu", "leaky_relu", "gelu", "silu", "mish"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    """What the learners with networks share. The learning rate falls linearly to 0."""

    width: int = setting(64, 1, 2**13)
    depth: int = setting(2, 0, 32)
    activation: Activation = "tanh"
    learning_rate: float = setting(2e-3)
    optimizer: Literal["soap", "adam"] = "soap"
    actor_obs: EntryNames = None

    def network(self, outputs: int, output_gain: float = 1.0) -> "Mlp":
        return Mlp(outputs, self.width, self.depth, self.activation, output_gain)

    def make_optimizer(self) -> optax.GradientTransformation:
        return scale_by_soap() if self.optimizer == "soap" else optax.flatten(optax.scale_by_adam())


def apply_gradients(
    optimizer: optax.GradientTransformation, params: Any, opt_state: Any, gradients: Any, rate: Any
) -> tuple[Any, Any]:
    """Returns the parameters and the optimiser's state after one step."""
    # One wild sample must not turn the weights into NaN for the rest of the run.
    gradients = jax.tree.map(lambda part: jnp.where(jnp.abs(part) < 1e15, part, 0), gradients)
    directions, opt_state = optimizer.update(gradients, opt_state)
    return jax.tree.map(lambda p, d: p - rate * d, params, directions), opt_state


class Mlp(nn.Module):
    """`depth` hidden layers of `width` units. The last layer starts `output_gain` times as big."""

    outputs: int
    width: int
    depth: int
    activation: str
    output_gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in range(self.depth):
            x = ACTIVATIONS[self.activation](nn.Dense(self.width, name=f"layer{layer}")(x))
        return nn.Dense(self.outputs, name=f"layer{self.depth}")(x)

    @nn.nowrap
    def run(self, params: Any, x: jax.Array) -> jax.Array:
        return self.apply({"params": params}, x)

    @nn.nowrap
    def init_params(self, key: jax.Array, inputs: int) -> Any:
        """Returns first parameters. Unlike `init` it makes one draw, so it compiles at once."""
        sizes = [inputs, *[self.width] * self.depth, self.outputs]
        shapes = {f"layer{n}": shape for n, shape in enumerate(itertools.pairwise(sizes))}
        return init_dense(key, shapes, {f"layer{self.depth}": self.output_gain})


def as_mlp_policy(
    network: Mlp,
    params: Any,
    inputs: InputVector,
    obs_moments: Moments,
    actions: Continuous | Choices,
    squash: bool = False,
) -> MlpPolicy:
    """Returns the policy that acts on the network's first `actions.outputs` outputs."""
    layers = [params[f"layer{layer}"] for layer in range(network.depth + 1)]
    weights, biases = [layer["kernel"] for layer in layers], [layer["bias"] for layer in layers]
    weights[-1], biases[-1] = weights[-1][:, : actions.outputs], biases[-1][: actions.outputs]
    head: dict[str, Any]
    if isinstance(actions, Choices):
        head = {"head": "choice", "choices": actions.counts, "levels": actions.levels}
        head |= {"low": actions.first, "high": actions.last}
        head["answer"] = "one_hot" if actions.one_hot else "index"
    else:
        space = actions.space
        head = {"head": "squash" if squash else "clip", "low": space.low, "high": space.high}
        if not squash:
            centre, radius = actions.centre_and_radius
            weights[-1], biases[-1] = weights[-1] * radius, biases[-1] * radius + centre
    return MlpPolicy(
        weights=tuple(weights),
        biases=tuple(biases),
        obs_mean=obs_moments.mean,
        obs_std=obs_moments.std,
        obs_clip=jnp.asarray(CLIP),
        activation=network.activation,
        obs_keys=inputs.keys,
        **head,
    )

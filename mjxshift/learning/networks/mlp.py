"""The learners' dense network, and how it becomes a policy that needs no flax."""

import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxshift.learning.networks.actions import Choices, Continuous
from mjxshift.learning.networks.inputs import InputVector
from mjxshift.learning.networks.moments import CLIP, Moments
from mjxshift.policies.mlp import ACTIVATIONS, MlpPolicy, init_dense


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
    def step(self, params: Any, x: jax.Array, memory: Any) -> tuple[jax.Array, Any]:
        return self.run(params, x), memory

    @property
    def first_memory(self) -> Any:
        return ()

    @nn.nowrap
    def init_params(self, key: jax.Array, inputs: int) -> Any:
        """Returns first parameters. Unlike `init` it makes one draw, so it compiles at once."""
        sizes = [inputs, *[self.width] * self.depth, self.outputs]
        shapes = {f"layer{n}": shape for n, shape in enumerate(itertools.pairwise(sizes))}
        return init_dense(key, shapes, {f"layer{self.depth}": self.output_gain})

    @nn.nowrap
    def as_policy(
        self,
        params: Any,
        inputs: InputVector,
        obs_moments: Moments,
        actions: Continuous | Choices,
        squash: bool = False,
    ) -> MlpPolicy:
        """Returns the policy that acts on the network's first `actions.outputs` outputs."""
        layers = [params[f"layer{layer}"] for layer in range(self.depth + 1)]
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
            activation=self.activation,
            obs_keys=inputs.keys,
            **head,
        )

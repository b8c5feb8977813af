"""A network of a body, which may have a memory, and dense layers after it; and its policy."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.learning.networks.actions import Choices, Continuous
from mjxshift.learning.networks.bodies import Body
from mjxshift.learning.networks.inputs import InputVector
from mjxshift.learning.networks.mlp import Mlp
from mjxshift.learning.networks.moments import Moments
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.policy import Policy
from shifts.modes.attack import RecurrentActor
from shifts.pytree import static, tree_where


@dataclasses.dataclass(frozen=True, eq=False)
class Composed:
    """It has the methods of `Mlp`. The body reads the first inputs, and the head gets the others.

    With `passes_inputs` the head gets them all.
    """

    body: Body
    head: Mlp
    passes_inputs: bool = False

    @property
    def first_memory(self) -> Any:
        return self.body.first_memory

    def init_params(self, key: jax.Array, inputs: int) -> Any:
        body_key, head_key = jax.random.split(key)
        width = self.body.features + inputs - self._unpassed
        return {"body": self.body.init(body_key), "head": self.head.init_params(head_key, width)}

    def run(self, params: Any, x: jax.Array) -> jax.Array:
        return self.step(params, x, ())[0]

    def step(self, params: Any, x: jax.Array, memory: Any) -> tuple[jax.Array, Any]:
        features, memory = self.features(params["body"], x, memory)
        return self.head.run(params["head"], features), memory

    def features(self, variables: Any, x: jax.Array, memory: Any) -> tuple[jax.Array, Any]:
        found, memory = self.body.run(variables, x[:, : self.body.inputs], memory)
        return jnp.hstack([found, x[:, self._unpassed :]]), memory

    def unrolled(self, params: Any, x: jax.Array, memory: Any, is_first: jax.Array) -> jax.Array:
        """From (steps, lanes, inputs) and the memory before them to (steps * lanes, outputs)."""

        def step(memory: Any, given: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
            memory = jax.vmap(tree_where, (0, None, 0))(given[1], self.first_memory, memory)
            return self.features(params["body"], given[0], memory)[::-1]

        features = jax.lax.scan(step, memory, (x, is_first))[1]
        return self.head.run(params["head"], features.reshape(is_first.size, -1))

    def as_policy(
        self,
        params: Any,
        inputs: InputVector,
        obs_moments: Moments,
        actions: Continuous | Choices,
        squash: bool = False,
    ) -> "ComposedPolicy":
        size = len(params["head"]["layer0"]["kernel"])
        head = self.head.as_policy(
            params["head"], InputVector((), (size,)), Moments.unit((size,)), actions, squash
        )
        head = head.replace(obs_clip=jnp.finfo(jnp.float32).max)
        return ComposedPolicy(params["body"], obs_moments, head, self, inputs)

    @property
    def _unpassed(self) -> int:
        return 0 if self.passes_inputs else self.body.inputs


class ComposedPolicy(Policy):
    """It holds the body's code, so a run gives its graph instead."""

    variables: Any
    obs_moments: Moments
    head: MlpPolicy
    network: Composed = static()
    inputs: InputVector = static()

    def __call__(self, obs: Any) -> Any:
        if self.network.body.is_recurrent:
            return super().__call__(obs)
        return self.act(obs, (), None)[0]

    def start(self, key: Any) -> Any:
        return jax.tree.map(jnp.asarray, self.network.first_memory)

    def act(self, obs: Any, memory: Any, key: Any) -> tuple[Any, Any]:
        x = self.obs_moments.scale(self.inputs.of(obs, 0))
        batch = jax.tree.map(lambda part: part[None], (x, memory))
        found = self.network.features(self.variables, *batch)
        features, memory = jax.tree.map(lambda part: part[0], found)
        return self.head(features), memory

    @property
    def actor(self) -> Callable[[Any], Any]:
        return RecurrentActor(self) if self.network.body.is_recurrent else self

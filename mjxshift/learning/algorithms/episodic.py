"""Contextual episodic learning: a network from an episode's context to a primitive's parameters.

Each context is played with several mirrored perturbations of the network's answer, so they are
judged against each other and no critic is needed. A Gaussian with a full covariance then takes
clipped policy-gradient steps towards the better ones.
"""

import dataclasses
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.black_box_search import (
    BlackBoxSearch,
    Played,
    SearchSettings,
    is_shifted,
    scores,
)
from mjxshift.learning.learner import horizon_of, setting
from mjxshift.learning.networks.inputs import actor_inputs
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.networks.settings import (
    Activation,
    NetworkSettings,
    apply_gradients,
)
from mjxshift.policies.mlp import MlpPolicy
from shifts.draws import key_data
from shifts.pytree import PyTreeNode


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpisodicSettings(SearchSettings, NetworkSettings):
    """Episodic learning trains a network that maps a context to a movement primitive's parameters.

    The context is what an episode shows at its start, such as the goal. The task must be a black
    box with one plan in each episode. Each context is played with mirrored perturbations of the
    network's answer, which are judged against each other, so no critic is needed. The `draws` of
    one context differ only in their shifts, but on a hosted task they also differ in their start.

    Attributes:
        contexts: The number of contexts in an update.
        population: The number of perturbations that are tried in each context. It must be even.
        epochs: The number of passes over the samples of an update.
        clip: How far the ratio of the new and old probabilities of a candidate may move from 1.
        covariance_rate: How fast the covariance of the perturbations adapts.
    """

    contexts: int = setting(128, 1)
    population: int = setting(4, 2)
    epochs: int = setting(4, 1)
    clip: float = setting(0.3)
    covariance_rate: float = setting(0.4, 0, 1)
    depth: int = setting(3, 0, 32)
    activation: Activation = "silu"
    initial_std: float = setting(0.5, 1e-6)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population % 2:
            raise UsageError(f"'population' must be even, for mirrored pairs: {self.population}.")


class EpisodicState(PyTreeNode):
    """A perturbation is `factor @ noise`, for a standard normal noise."""

    key: jax.Array
    updates: jax.Array
    params: Any
    optimizer: Any
    factor: jax.Array
    obs_moments: Moments


class Episodic(BlackBoxSearch):
    settings: EpisodicSettings
    settings_type = EpisodicSettings

    def __init__(self, env: Any, steps: int, settings: EpisodicSettings) -> None:
        super().__init__(env, steps, settings, settings.population, settings.contexts)
        self.inputs = actor_inputs(env, settings.actor_obs)
        self.network, self.optimizer = (
            settings.mlp(self.actions.size, 0.01),
            settings.make_optimizer(),
        )

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        lacking = super().unsupported_reason(env)
        return lacking or (None if horizon_of(env) == 1 else "needs one plan to an episode")

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """By default it takes 600,000 `steps`, and under shifts it has `draws=4` and `contexts=32`.

        A hosted task plays one episode at a time. There it instead takes 4,000 steps, with
        `contexts=8`, `depth=1`, `optimizer=adam`, `learning_rate=0.012` and `initial_std=1`.
        """
        if isinstance(env, gymnasium.Env):
            # Hosted episodes are dear, so a small network takes long strides on few of them.
            network = {"depth": 1, "optimizer": "adam", "learning_rate": 0.012}
            return {"steps": 4_000, "contexts": 8, "initial_std": 1.0, **network}
        return {"steps": 600_000} | ({"draws": 4, "contexts": 32} if is_shifted(env) else {})

    def init(self, key: jax.Array) -> EpisodicState:
        key, network_key = jax.random.split(key)
        params = self.network.init_params(network_key, self.inputs.size)
        return EpisodicState(
            key=key_data(key),
            updates=jnp.int32(0),
            params=params,
            optimizer=self.optimizer.init(params),
            factor=self.settings.initial_std * jnp.eye(self.actions.size),
            obs_moments=Moments.unit((self.inputs.size,)),
        )

    def propose(self, state: EpisodicState, obs: Any, key: jax.Array) -> tuple[Any, ...]:
        settings, contexts = self.settings, self.inputs.of(obs)
        state = state.replace(obs_moments=state.obs_moments.updated(contexts))
        shape = (settings.population // 2, settings.contexts, self.actions.size)
        noise = jax.random.normal(key, shape)
        noise = jnp.concatenate([noise, -noise])
        means = self.network.run(state.params, state.obs_moments.scale(contexts))
        units = means + jnp.repeat(noise @ state.factor.T, settings.draws, 1)
        return state, noise, self.actions.to_env(units)

    def learn(
        self, state: Any, obs: Any, candidates: Any, played: Played, key: jax.Array
    ) -> tuple[EpisodicState, dict[str, jax.Array]]:
        settings, noise = self.settings, candidates
        found = scores(played, settings)
        advantage = _centred_ranks(found)
        contexts = state.obs_moments.scale(self.inputs.of(obs))
        old, whiten = self.network.run(state.params, contexts), jnp.linalg.inv(state.factor)

        def loss(params: Any) -> jax.Array:
            moved = (self.network.run(params, contexts) - old) @ whiten.T
            moved = moved.reshape(settings.contexts, settings.draws, -1).mean(1)
            log_ratio = (noise * moved).sum(-1) - jnp.square(moved).sum(-1) / 2
            ratio = jnp.exp(jnp.minimum(log_ratio, 3.0))
            clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
            return -jnp.minimum(ratio * advantage, clipped * advantage).mean()

        def descend(carry: tuple[Any, Any], _: None) -> tuple[Any, None]:
            rate = settings.learning_rate * self.remaining(state.updates)
            return apply_gradients(self.optimizer, *carry, jax.grad(loss)(carry[0]), rate), None

        carry = (state.params, state.optimizer)
        (params, optimizer), _ = jax.lax.scan(descend, carry, length=settings.epochs)
        # The natural gradient of the covariance, as in exponential evolution strategies.
        growth = jnp.einsum("pc,pci,pcj->ij", advantage, noise, noise) / advantage.size
        step = settings.covariance_rate / 2 * growth
        factor = state.factor @ (jnp.eye(len(step)) + step + step @ step / 2)
        std = jnp.sqrt(jnp.square(factor).sum(1).mean())
        state = state.replace(params=params, optimizer=optimizer, factor=factor)
        return state, {"score": found.mean(), "std": std}

    def policy(self, state: EpisodicState) -> MlpPolicy:
        return self.network.as_policy(state.params, self.inputs, state.obs_moments, self.actions)


def _centred_ranks(found: jax.Array) -> jax.Array:
    """Ranks along the first axis, from -1 to 1. Equal scores get equal ranks."""
    return jnp.sign(found[:, None] - found).sum(1) / (len(found) - 1)

"""Proximal policy optimisation, for continuous, discrete and multi-discrete actions."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.learning.collector import Collector, Experience, Lanes, merge_leading_axes
from mjxshift.learning.learner import Learner, Progress, horizon_of, max_plans_of, setting
from mjxshift.learning.networks.actions import Choices, Continuous, actions_of
from mjxshift.learning.networks.inputs import EntryNames, actor_inputs, critic_inputs
from mjxshift.learning.networks.mlp import NetworkSettings, apply_gradients, as_mlp_policy
from mjxshift.learning.networks.moments import Moments, mean_over
from mjxshift.policies.mlp import MlpPolicy
from shifts.draws import key_data
from shifts.pytree import PyTreeNode

# A legged robot earns most of its reward by standing still. A learnt deviation shrinks until it
# stands, and stays there; one that begins high leaves walking as the best way to earn anything.
# With noisier gradients, from smaller batches or longer horizons, some seeds learn to walk
# backwards and never forwards.
_ROBOT_DEFAULTS = {
    "steps": 30_000_000,
    "num_envs": 512,
    "unroll": 32,
    "epochs": 3,
    "width": 128,
    "activation": "silu",
    "learning_rate": 1e-3,
    "gamma": 0.95,
    "gae_lambda": 0.9,
    "initial_std": 0.38,
    "final_std": 0.05,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PpoSettings(NetworkSettings):
    """An update takes `unroll` steps in each of `num_envs` lanes; docs/training.md has the rest."""

    num_envs: int = setting(128, 1)
    unroll: int = setting(64, 1)
    epochs: int = setting(2, 1)
    minibatches: int = setting(8, 1)
    gamma: float = setting(0.995, 0, 1)
    gae_lambda: float = setting(0.95, 0, 1)
    clip: float = setting(0.2)
    entropy: float = setting(0.002)
    initial_std: float = setting(0.6, 1e-6)
    final_std: float | None = setting(None, 1e-6)
    critic_obs: EntryNames = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unroll % self.minibatches:
            raise UsageError(
                f"'minibatches' ({self.minibatches}) must divide 'unroll' ({self.unroll}): a "
                "minibatch is some of the steps of all the lanes."
            )


class PpoState(PyTreeNode):
    """`critic_moments` is None where the critic reads what the actor does."""

    key: jax.Array
    updates: jax.Array
    params: Any
    optimizer: Any
    obs_moments: Moments
    value_moments: Moments
    lanes: Lanes
    critic_moments: Moments | None = None


class _Samples(NamedTuple):
    """Each is (steps, lanes, ...). Observations, advantages and targets are scaled.

    `critic_obs` is None where it would be `obs` again.
    """

    obs: jax.Array
    critic_obs: jax.Array | None
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


class _Gaussian:
    def __init__(self, actions: Continuous, initial_std: float) -> None:
        self.size, self.initial_std = actions.size, initial_std

    def params(self) -> dict[str, jax.Array]:
        return {"log_std": jnp.full(self.size, math.log(self.initial_std), float)}

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return jax.random.normal(key, (steps, self.size))

    def sample(self, params: Any, outputs: jax.Array, noise: jax.Array) -> jax.Array:
        return outputs + jnp.exp(params["log_std"]) * noise

    def log_prob(self, params: Any, outputs: jax.Array, action: jax.Array) -> jax.Array:
        """Leaves out a constant, which cancels in a ratio."""
        noise = (action - outputs) * jnp.exp(-params["log_std"])
        return -0.5 * jnp.square(noise).sum(-1) - params["log_std"].sum()

    def entropy(self, params: Any, outputs: jax.Array) -> jax.Array:
        return params["log_std"].sum() + self.size * math.log(2 * math.pi * math.e) / 2


class _Categorical:
    def __init__(self, actions: Choices) -> None:
        self.actions = actions

    def params(self) -> dict[str, jax.Array]:
        return {}

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        return jax.random.gumbel(key, (steps, self.actions.size, max(self.actions.counts)))

    def sample(self, params: Any, outputs: jax.Array, noise: jax.Array) -> jax.Array:
        return jnp.argmax(self.actions.table(outputs) + noise, -1)

    def log_prob(self, params: Any, outputs: jax.Array, action: jax.Array) -> jax.Array:
        return self.actions.pick(jax.nn.log_softmax(self.actions.table(outputs)), action).sum(-1)

    def entropy(self, params: Any, outputs: jax.Array) -> jax.Array:
        log_probs = jax.nn.log_softmax(self.actions.table(outputs))
        return -(jnp.exp(log_probs) * log_probs).sum((-2, -1)).mean()


class Ppo(Learner):
    settings: PpoSettings
    settings_type = PpoSettings

    def __init__(self, env: Env, steps: int, settings: PpoSettings) -> None:
        super().__init__(steps, settings.num_envs * settings.unroll)
        actions = actions_of(env)
        assert actions is not None
        if settings.final_std and isinstance(actions, Choices):
            raise UsageError("'final_std' is for continuous actions; leave it out on this task.")
        self.settings, self.actions, self.lanes = settings, actions, settings.num_envs
        self.collector = Collector(env, settings.num_envs)
        self.inputs = actor_inputs(env, settings.actor_obs)
        self.critic_inputs = critic_inputs(env, settings.critic_obs)
        self.actor, self.critic = settings.network(actions.outputs, 0.01), settings.network(1)
        self.distribution = (
            _Categorical(actions)
            if isinstance(actions, Choices)
            else _Gaussian(actions, settings.initial_std)
        )
        self.optimizer = settings.make_optimizer()

    @classmethod
    def unsupported_reason(cls, env: Env) -> str | None:
        return None if actions_of(env) else "needs continuous, discrete or multi-discrete actions"

    @classmethod
    def defaults(cls, env: Env) -> dict[str, Any]:
        if max_plans_of(env):
            # Each of its steps is a whole plan.
            return {"steps": 100_000 * min(horizon_of(env), 4), "unroll": 8}
        if env.task.is_robot and isinstance(actions_of(env), Continuous):
            return dict(_ROBOT_DEFAULTS)
        return {"steps": 3_000_000}

    def init(self, key: jax.Array) -> PpoState:
        key, actor_key, critic_key, lanes_key = jax.random.split(key, 4)
        params = {
            "actor": self.actor.init_params(actor_key, self.inputs.size),
            "critic": self.critic.init_params(critic_key, self.critic_inputs.size),
            **self.distribution.params(),
        }
        updates, shared = jnp.int32(0), self.critic_inputs == self.inputs
        return PpoState(
            key=key_data(key),
            updates=updates,
            params=params,
            optimizer=self.optimizer.init(params),
            obs_moments=Moments.unit((self.inputs.size,)),
            value_moments=Moments.unit(),
            lanes=self.collector.start(lanes_key, self.severity(updates)),
            critic_moments=None if shared else Moments.unit((self.critic_inputs.size,)),
        )

    def update(self, state: PpoState, axis_name: str | None = None) -> tuple[PpoState, Progress]:
        """Under `shard_map`, `state.lanes` is split along `axis_name` and the rest is shared."""
        state = state.replace(params=state.params | self._scheduled(state.updates))
        lanes, steps, (action, log_prob) = self._collect(state)
        sensed, steps = self.inputs.of(steps.obs, 2), steps.seen_through(self.critic_inputs)
        own = state.critic_moments
        scale = (own or state.obs_moments).scale
        critic_obs = scale(steps.obs)

        def value(obs: jax.Array) -> jax.Array:
            scaled = self.critic.run(state.params["critic"], merge_leading_axes(obs))
            return state.value_moments.unscale(scaled).reshape(obs.shape[:2])

        values, next_values = value(critic_obs), value(scale(steps.next_obs))
        advantage = advantages(
            steps, values, next_values, self.settings.gamma, self.settings.gae_lambda
        )
        value_moments = state.value_moments.updated(values + advantage, axis_name)
        target = value_moments.scale(values + advantage)
        obs = (state.obs_moments.scale(sensed), critic_obs) if own else (critic_obs, None)
        advantage = _standardised(advantage, axis_name)
        samples = _Samples(obs[0], obs[1], action, log_prob, advantage, target)
        params, optimizer, metrics = self._learn(state, samples, axis_name)
        state = state.replace(
            updates=state.updates + 1,
            params=params,
            optimizer=optimizer,
            obs_moments=state.obs_moments.updated(sensed, axis_name),
            critic_moments=own and own.updated(steps.obs, axis_name),
            value_moments=value_moments,
            lanes=lanes,
        )
        return state, steps.progress(metrics, axis_name)

    def policy(self, state: PpoState) -> MlpPolicy:
        params = state.params["actor"]
        return as_mlp_policy(self.actor, params, self.inputs, state.obs_moments, self.actions)

    def _scheduled(self, updates: jax.Array) -> dict[str, jax.Array]:
        """The parameters that follow a schedule instead of their gradient."""
        first, last = self.settings.initial_std, self.settings.final_std
        if last is None:
            return {}
        # Geometric, since a policy needs long under little noise to stop relying on it.
        std = last * (first / last) ** self.remaining(updates)
        return {"log_std": jnp.full(self.actions.size, jnp.log(std), float)}

    def _collect(self, state: PpoState) -> tuple[Lanes, Experience, tuple[jax.Array, jax.Array]]:
        params, severity = state.params, self.severity(state.updates)

        def noise_of(lane_key: jax.Array) -> jax.Array:
            # By lane, so that it is the same on any number of devices. Episodes count upwards.
            key = jax.random.fold_in(lane_key, ~state.updates)
            return self.distribution.noise(key, self.settings.unroll)

        def act(episodes: State, memory: Any, noise: jax.Array) -> tuple[jax.Array, Any, Any]:
            obs = state.obs_moments.scale(self.inputs.of(episodes.obs))
            outputs = self.actor.run(params["actor"], obs)
            action = self.distribution.sample(params, outputs, noise)
            log_prob = self.distribution.log_prob(params, outputs, action)
            return self.actions.to_env(action), memory, (action, log_prob)

        noise = jax.vmap(noise_of, out_axes=1)(state.lanes.key)
        return self.collector.collect(state.lanes, act, noise, severity)

    def _learn(self, state: PpoState, samples: _Samples, axis_name: str | None) -> tuple[Any, ...]:
        settings = self.settings
        rate = settings.learning_rate * self.remaining(state.updates)
        scheduled = self._scheduled(state.updates)

        def descend(carry: tuple[Any, Any], rows: jax.Array) -> tuple[Any, Any]:
            params, optimizer = carry
            batch = jax.tree.map(lambda part: merge_leading_axes(part[rows]), samples)
            found = jax.grad(lambda p: self._loss(p | scheduled, batch), has_aux=True)(params)
            gradients, metrics = mean_over(found, axis_name)
            return apply_gradients(self.optimizer, params, optimizer, gradients, rate), metrics

        # Lanes are independent, so whole rows of them mix as well as samples do, and copy faster.
        key = jax.random.fold_in(state.key, state.updates)
        order = jnp.argsort(jax.random.bits(key, (settings.epochs, settings.unroll)))
        rows = order.reshape(settings.epochs * settings.minibatches, -1)
        (params, optimizer), metrics = jax.lax.scan(descend, (state.params, state.optimizer), rows)
        return params, optimizer, jax.tree.map(jnp.mean, metrics)

    def _loss(self, params: Any, batch: _Samples) -> tuple[jax.Array, dict[str, jax.Array]]:
        outputs, clip = self.actor.run(params["actor"], batch.obs), self.settings.clip
        log_ratio = self.distribution.log_prob(params, outputs, batch.action) - batch.log_prob
        ratio = jnp.exp(jnp.minimum(log_ratio, 3.0))
        clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
        gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
        critic_obs = batch.obs if batch.critic_obs is None else batch.critic_obs
        errors = self.critic.run(params["critic"], critic_obs)[:, 0] - batch.target
        value_loss, entropy = jnp.square(errors).mean(), self.distribution.entropy(params, outputs)
        kl = jnp.mean(ratio - 1 - log_ratio)
        loss = value_loss - gain - self.settings.entropy * entropy
        return loss, {"value_loss": value_loss, "entropy": entropy, "kl": kl}


def advantages(
    steps: Experience, values: jax.Array, next_values: jax.Array, gamma: float, gae_lambda: float
) -> jax.Array:
    """Generalised advantage estimates, (steps, lanes), which bootstrap at a time limit."""
    errors = steps.reward + gamma * jnp.where(steps.terminated, 0, next_values) - values
    # A blow-up is the simulator's failure. Taken as an end, it would reward or punish the policy.
    errors = jnp.where(steps.diverged, 0, errors)

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, ended = step
        advantage = error + gamma * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, steps.ended), reverse=True)[1]


def _standardised(x: jax.Array, axis_name: str | None) -> jax.Array:
    centred = x - mean_over(x.mean(), axis_name)
    return centred * jax.lax.rsqrt(mean_over(jnp.square(centred).mean(), axis_name) + 1e-12)

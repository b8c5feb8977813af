"""What the offline learners share: batches from a data set, and gradient steps on them."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import optax

from mjxshift.errors import UsageError
from mjxshift.learning.collector import Collector
from mjxshift.learning.learner import Learner, Progress, horizon_of, setting
from mjxshift.learning.networks.actions import Continuous, has_bounded_actions
from mjxshift.learning.networks.inputs import actor_inputs
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.networks.settings import (
    Activation,
    OwnNetworkSettings,
    apply_gradients,
    typical_reward,
)
from mjxshift.learning.offline.dataset import read_dataset
from mjxshift.learning.offline.sources import open_source
from mjxshift.learning.online import Metrics
from mjxshift.policies.policy import Policy
from shifts.draws import key_data
from shifts.pytree import PyTreeNode


@dataclasses.dataclass(frozen=True, kw_only=True)
class OfflineSettings(OwnNetworkSettings):
    """The hyperparameters of the algorithms that learn from a data set.

    These algorithms need continuous actions with bounds, and refuse `ramp`, `recurrent` and
    `critic_draws`. They scale observations by the data's mean and deviation, and rewards by their
    root mean square.

    The papers take a million steps or more of Adam, with layers of 256 units, `tau=0.005`,
    `gamma=0.99` and `n_step=1`. With that short horizon, `iql` and `td3_bc` learnt here to run
    faster and fall sooner on Walker2d, and ended below the data's return.

    Attributes:
        dataset: The data to learn from, which is the argument of `train` of that name.
        gradient_steps: The number of gradient steps in an update.
        batch_size: The number of samples in each gradient step.
        n_step: The number of the data's rewards that a target sums before it looks up a value.
        gamma: The discount factor.
        tau: The share of the way by which the target networks follow in each gradient step.
        trials: The number of episodes that the policy plays after each update. They only show its
            return, and are not learnt from.
    """

    dataset: Any = None
    gradient_steps: int = setting(500, 1, 2**16)
    batch_size: int = setting(256, 1, 2**20)
    n_step: int = setting(3, 1, 64)
    gamma: float = setting(0.998, 0, 1)
    tau: float = setting(0.03, 0, 1)
    activation: Activation = "relu"
    trials: int = setting(8, 0, 2**12)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ramp", "recurrent", "critic_draws"):
            if getattr(self, name):
                raise UsageError(
                    f"An offline learner has only single steps of its data set, so {name!r} "
                    "cannot act. Leave it out."
                )


class Transitions(NamedTuple):
    """A batch. Observations are scaled, and actions run from -1 to 1.

    Attributes:
        reward: of the steps until `next_obs`, in units of the root mean square of the data's.
        discount: of the value of `next_obs`. It is 0 after a termination, but not a truncation.
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    next_obs: jax.Array
    discount: jax.Array

    def bellman_loss(self, values: jax.Array, later: jax.Array) -> tuple[jax.Array, Metrics]:
        """Of the (critics, batch) `values`, given those of `next_obs`."""
        error = jnp.square(values - self.reward - self.discount * later).mean()
        return error, {"value": values.mean(), "value_loss": error}


class OfflineState(PyTreeNode):
    """`params` and `optimizer` are by the network's name, and `target` has those that trail.

    `steps` counts the gradient steps, and `extra` is for a method's own arrays.
    """

    key: jax.Array
    steps: jax.Array
    params: dict[str, Any]
    optimizer: dict[str, Any]
    target: dict[str, Any]
    obs_moments: Moments
    extra: Any = None


class Offline(Learner):
    """A base class for methods that learn from a data set. Its `steps` are gradient steps.

    A subclass defines `improve`. Its hyperparameters go in a `settings_type` that derives from
    `OfflineSettings`. `state.params` holds the parameters of each network by its name.

    Attributes:
        trailing: The names of the networks that get a slowly following copy in `state.target`.
        outputs_per_action: How many numbers the actor gives for each entry of the action.
    """

    settings: OfflineSettings
    settings_type = OfflineSettings
    takes_hosted = True
    trailing: ClassVar[tuple[str, ...]] = ()
    outputs_per_action: ClassVar[int] = 1

    def __init__(self, env: Any, steps: int, settings: OfflineSettings) -> None:
        super().__init__(steps, settings.gradient_steps)
        if settings.trials and isinstance(env, gymnasium.Env):
            raise UsageError("A hosted task has no 'trials'; watch it with 'eval_every' instead.")
        self.env, self.settings, self.actions = env, settings, Continuous(env.action_space)
        self.inputs = actor_inputs(env, settings.actor_obs)
        outputs = self.outputs_per_action * self.actions.size
        self.actor = settings.memoryless_actor(self.inputs, outputs, 0.01)
        self.critic = settings.critic(self.inputs, self.actions.size, 1, 0.1)
        self.value_scale = 1 / typical_reward(settings.gamma)
        self.optimizer = settings.make_optimizer()
        source = open_source(settings.dataset)
        dataset = read_dataset(source, env.observation_space, self.inputs, self.actions)
        self.read_only, self.dataset_facts = jax.device_put(dataset.table), dataset.facts
        self._obs_moments, self._reward_size = dataset.obs_moments, dataset.reward_size
        best = max(dataset.best_reward / dataset.reward_size, 0)
        self._highest_value = best / max(1 - settings.gamma, 1e-6)

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        return None if has_bounded_actions(env) else "needs continuous actions with bounds"

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """By default it takes 40,000 gradient `steps`. On a hosted task it has `trials=0`."""
        return {"steps": 40_000} | ({"trials": 0} if isinstance(env, gymnasium.Env) else {})

    def new_params(self, key: jax.Array) -> dict[str, Any]:
        """Returns the first parameters of each network, by its name."""
        return {"actor": self.actor.init_params(key, self.inputs.size)}

    @abc.abstractmethod
    def improve(
        self, state: OfflineState, batch: Transitions, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        """Takes one gradient step, and returns `state, metrics`.

        The batch has the fields `obs`, `action`, `reward`, `next_obs` and `discount`. Its
        observations and rewards are scaled, and its actions run from -1 to 1.
        """

    def init(self, key: jax.Array) -> OfflineState:
        key, params_key = jax.random.split(key)
        params = self.new_params(params_key)
        return OfflineState(
            key=key_data(key),
            steps=jnp.int32(0),
            params=params,
            optimizer={name: self.optimizer.init(one) for name, one in params.items()},
            target={name: params[name] for name in self.trailing},
            obs_moments=self._obs_moments,
        )

    def update(self, state: OfflineState) -> tuple[OfflineState, Progress]:
        def step(state: OfflineState, given: Any) -> tuple[OfflineState, Metrics]:
            batch = self.batch(given[0], state.obs_moments)
            state, metrics = self.improve(state, batch, given[1])
            trailed = {name: state.params[name] for name in self.trailing}
            target = optax.incremental_update(trailed, state.target, self.settings.tau)
            return state.replace(steps=state.steps + 1, target=target), metrics

        rows_key, key, trials_key = jax.random.split(jax.random.fold_in(state.key, state.steps), 3)
        shape = self.settings.gradient_steps, self.settings.batch_size
        rows = jax.random.randint(rows_key, shape, 0, len(self.read_only))
        state, metrics = jax.lax.scan(step, state, (rows, jax.random.split(key, len(rows))))
        return state, self._tried(state, trials_key, jax.tree.map(jnp.mean, metrics))

    def policy(self, state: OfflineState) -> Policy:
        params = state.params["actor"]
        return self.actor.as_policy(params, self.inputs, state.obs_moments, self.actions, True)

    def batch(self, rows: jax.Array, obs_moments: Moments) -> Transitions:
        """Looks up to `n_step` steps ahead of each of the table's rows, within its episode."""
        table, size, gamma = self.read_only, self.inputs.size, self.settings.gamma
        ahead, end = jnp.arange(self.settings.n_step), size + self.actions.size
        rewards, _, goes_on = jnp.moveaxis(table[rows[:, None] + ahead, -3:], -1, 0)
        count = jnp.where(goes_on > 0, len(ahead), ahead + 1).min(1)
        earned = jnp.where(ahead < count[:, None], gamma**ahead * rewards, 0).sum(1)
        first, last = table[rows], table[rows + count - 1]
        return Transitions(
            obs=obs_moments.scale(first[:, :size]),
            action=first[:, size:end],
            reward=earned / self._reward_size,
            next_obs=obs_moments.scale(last[:, end:-3]),
            discount=gamma**count * (1 - last[:, -2]),
        )

    def descend(
        self, state: OfflineState, name: str, loss: Callable[[Any], tuple[jax.Array, Any]]
    ) -> tuple[OfflineState, Any]:
        """Takes a gradient step of the network `name`, and returns `state, metrics`.

        `loss` takes that network's parameters, and returns the loss and the metrics.
        """
        gradients, passed = jax.grad(loss, has_aux=True)(state.params[name])
        rate = self.settings.learning_rate * (1 - state.steps / self.steps)
        params, optimizer = apply_gradients(
            self.optimizer, state.params[name], state.optimizer[name], gradients, rate
        )
        return state.replace(
            params=state.params | {name: params}, optimizer=state.optimizer | {name: optimizer}
        ), passed

    def act(self, actor: Any, obs: jax.Array) -> jax.Array:
        """Returns the actions, from -1 to 1, for the actor's parameters and scaled observations."""
        return jnp.tanh(self.actor.run(actor, obs)[:, : self.actions.size])

    def new_critics(self, key: jax.Array, count: int = 2) -> list[Any]:
        """Returns the first parameters of `count` critics, to keep under the name `critics`."""
        size = self.inputs.size + self.actions.size
        return [self.critic.init_params(one, size) for one in jax.random.split(key, count)]

    def values(self, critics: Any, obs: jax.Array, action: jax.Array) -> jax.Array:
        """Returns each critic's values of the actions, as an array (critics, batch)."""
        inputs = jnp.concatenate([obs, action], -1)
        return self.value_scale * jnp.stack([self.critic.run(one, inputs)[:, 0] for one in critics])

    def fit_critics(
        self, state: OfflineState, batch: Transitions, later: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        """Takes a step of the `critics` towards the reward and the next state's value, `later`."""
        # Overestimates feed on each other, and no value can pass the best reward earned for ever.
        later = jnp.minimum(later, self._highest_value)

        def loss(critics: Any) -> tuple[jax.Array, Metrics]:
            return batch.bellman_loss(self.values(critics, batch.obs, batch.action), later)

        return self.descend(state, "critics", loss)

    @functools.cached_property
    def _collector(self) -> Collector:
        return Collector(self.env, self.settings.trials)

    def _tried(self, state: OfflineState, key: jax.Array, metrics: Metrics) -> Progress:
        if not self.settings.trials:
            return Progress(jnp.int32(0), jnp.float32(0), jnp.int32(0), jnp.int32(0), metrics)
        policy, collector = jax.vmap(self.policy(state)), self._collector
        _, steps, _ = collector.collect(
            collector.restarted(collector.start(key)),
            lambda episodes, memory, _: (policy(episodes.obs), memory, None),
            jnp.arange(horizon_of(self.env)),
        )
        # Of a lane's later episodes, only the short ones would end in time.
        is_first = jnp.cumsum(steps.ended, 0) == steps.ended
        steps = steps.replace(
            finished=steps.finished & is_first, diverged=steps.diverged & is_first
        )
        return steps.progress(metrics)

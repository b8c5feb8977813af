"""What SAC and DQN share: lanes that fill a replay memory, and gradient steps on its samples."""

import abc
import dataclasses
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import optax

from mjxshift.errors import UsageError
from mjxshift.learning.collector import Experience
from mjxshift.learning.learner import setting
from mjxshift.learning.networks.inputs import Draws
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.networks.settings import Activation, typical_reward
from mjxshift.learning.online import Metrics, Online, OnlineSettings
from shifts.draws import key_data
from shifts.pytree import PyTreeNode

MAX_MEMORY_BYTES = 16 * 2**30
# A hosted step is dear, so more is learnt from each, and each lane is an environment to build.
_HOSTED_DEFAULTS = {"steps": 200_000, "num_envs": 8, "unroll": 32}


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicySettings(OnlineSettings):
    """The hyperparameters of the algorithms that learn from a replay memory of past steps.

    An update takes `unroll` steps in each lane, and then `gradient_steps` on samples from the
    memory. Time limits and diverged steps are treated as in PPO. The critics read the same entries
    of the observation as the policy.

    Attributes:
        gradient_steps: The number of gradient steps in an update.
        batch_size: The number of samples in each gradient step.
        buffer_size: The number of steps that the replay memory holds. It may take up to 16 GiB.
        n_step: The number of rewards that a target sums before it looks up a value.
        gamma: The discount factor.
        tau: The share of the way by which the target networks follow in each gradient step.
    """

    num_envs: int = setting(32, 1)
    unroll: int = setting(16, 1)
    gradient_steps: int = setting(32, 1, 2**16)
    batch_size: int = setting(256, 1, 2**20)
    buffer_size: int = setting(500_000, 1)
    n_step: int = setting(3, 1, 64)
    gamma: float = setting(0.99, 0, 1)
    tau: float = setting(0.02, 0, 1)
    activation: Activation = "relu"


class ReplayBatch(NamedTuple):
    """The value of `action` is `reward` plus `discount` times the value of `next_obs`.

    `weight` is 0 for a step that blew up, from which nothing is learnt, and otherwise 1. With
    `critic_draws`, the shifts' draws follow the policy's inputs in both observations.
    """

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_obs: jax.Array
    weight: jax.Array


class Agent(PyTreeNode):
    """`target` trails the parameters of the value networks."""

    params: Any
    optimizer: Any
    target: Any


class OffPolicyState(PyTreeNode):
    """A row of `replay` is one transition of a `ReplayBatch`, its parts side by side."""

    key: jax.Array
    updates: jax.Array
    agent: Agent
    obs_moments: Moments
    reward_moments: Moments
    replay: jax.Array
    lanes: Any = None
    extra: Any = None


class OffPolicy(Online):
    """`learn` is `store`, `sample` and `fit`, which calls `improve` on each batch.

    `seen` is how many numbers an observation in a `ReplayBatch` has.
    """

    settings: OffPolicySettings

    def __init__(self, env: Any, steps: int, settings: OffPolicySettings) -> None:
        super().__init__(env, steps, settings)
        self.optimizer = settings.make_optimizer()
        self.draws = Draws.of(env) if settings.critic_draws else Draws()
        self.info, self.seen = (*self.info, *self.draws.names), self.inputs.size + self.draws.size
        self._blocks = min(-(-settings.buffer_size // self.steps_per_update), self.num_updates)
        columns = 2 * self.seen + self.actions.size + 3
        self._shape = (self._blocks * self.steps_per_update, columns)
        if 4 * self._shape[0] * self._shape[1] > MAX_MEMORY_BYTES:
            raise UsageError(
                f"A replay memory of {self._shape[0]:,} steps would take more than "
                f"{MAX_MEMORY_BYTES // 2**30} GiB on this task. Lower 'buffer_size'."
            )

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        return dict(_HOSTED_DEFAULTS) if isinstance(env, gymnasium.Env) else {"steps": 1_000_000}

    @abc.abstractmethod
    def new_agent(self, key: jax.Array) -> Agent: ...

    @abc.abstractmethod
    def explore(self, state: OffPolicyState, obs: jax.Array, noise: jax.Array) -> jax.Array:
        """Returns (lanes, actions.size), for scaled observations."""

    @abc.abstractmethod
    def improve(self, state: OffPolicyState, batch: ReplayBatch, noise: Any) -> tuple[Agent, Any]:
        """Returns `state.agent` after one gradient step on a scaled batch, and metrics."""

    def new_state(self, key: jax.Array) -> tuple[OffPolicyState, jax.Array]:
        key, agent_key, lanes_key = jax.random.split(key, 3)
        state = OffPolicyState(
            key=key_data(key),
            updates=jnp.int32(0),
            agent=self.new_agent(agent_key),
            obs_moments=Moments.unit((self.seen,)),
            reward_moments=Moments.unit(),
            replay=jnp.zeros(self._shape),
        )
        return state, lanes_key

    def act(self, state: OffPolicyState, obs: Any, memory: Any, noise: Any) -> tuple[Any, Any, Any]:
        """The choice is the action as `explore` gives it."""
        action = self.explore(state, self.actor_moments(state).scale(self.inputs.of(obs)), noise)
        return self.actions.to_env(action), memory, action

    def learn(
        self, state: OffPolicyState, experience: Experience
    ) -> tuple[OffPolicyState, Metrics]:
        state = self.store(state, experience)
        return self.fit(state, self.sample(state))

    def store(self, state: OffPolicyState, experience: Experience) -> OffPolicyState:
        """Returns the state with these steps in its replay memory and in its statistics."""
        steps, settings = experience.seen_through(self.inputs, self.draws), self.settings
        parts = transitions(steps, steps.choice, settings.gamma, settings.n_step)
        block = jnp.hstack([part.reshape(self.steps_per_update, -1) for part in parts], float)
        first = state.updates % self._blocks * self.steps_per_update
        return state.replace(
            obs_moments=state.obs_moments.updated(steps.obs),
            reward_moments=state.reward_moments.updated(steps.reward),
            replay=jax.lax.dynamic_update_slice_in_dim(state.replay, block, first, 0),
        )

    def sample(self, state: OffPolicyState) -> ReplayBatch:
        """Returns this update's batches, as arrays of the shape (gradient_steps, batch_size, ...).

        They have the fields `obs`, `action`, `reward`, `discount`, `next_obs` and `weight`. The
        observations, actions and rewards are scaled.
        """
        shape = (self.settings.gradient_steps, self.settings.batch_size)
        filled = jnp.minimum(state.updates + 1, self._blocks) * self.steps_per_update
        rows = state.replay[jax.random.randint(self._keys(state)[1], shape, 0, filled)]
        end, moments = self.seen + self.actions.size, state.reward_moments
        size = jnp.maximum(jnp.hypot(moments.mean, moments.std), 1e-2)
        return ReplayBatch(
            obs=state.obs_moments.scale(rows[..., : self.seen]),
            action=rows[..., self.seen : end],
            reward=rows[..., end] * (typical_reward(self.settings.gamma) / size),
            discount=rows[..., end + 1],
            next_obs=state.obs_moments.scale(rows[..., end + 2 : -1]),
            weight=rows[..., -1],
        )

    def fit(self, state: OffPolicyState, batches: ReplayBatch) -> tuple[OffPolicyState, Metrics]:
        """Takes a gradient step on each batch, and returns `state, metrics`."""
        agent, metrics = jax.lax.scan(
            lambda agent, given: self.improve(state.replace(agent=agent), *given),
            state.agent,
            (batches, self.noise(self._keys(state)[2], batches.reward.shape)),
        )
        return state.replace(agent=agent), jax.tree.map(jnp.mean, metrics)

    def rate(self, state: OffPolicyState) -> jax.Array:
        return self.settings.learning_rate * self.remaining(state.updates)

    def updated_target(self, target: Any, params: Any) -> Any:
        return optax.incremental_update(params, target, self.settings.tau)

    def actor_moments(self, state: OffPolicyState) -> Moments:
        moments, size = state.obs_moments, self.inputs.size
        return moments.replace(mean=moments.mean[:size], variance=moments.variance[:size])

    def _keys(self, state: OffPolicyState) -> jax.Array:
        return jax.random.split(jax.random.fold_in(state.key, state.updates), 3)

    def _noise_of_update(self, state: OffPolicyState) -> Any:
        return self.noise(self._keys(state)[0], (self.settings.unroll, self.settings.num_envs))

    def _for_hooks(self, state: OffPolicyState) -> Any:
        return super()._for_hooks(state.replace(replay=None))


def transitions(steps: Experience, action: jax.Array, gamma: float, n_step: int) -> ReplayBatch:
    """Looks up to `n_step` steps ahead, within the episode and the (steps, lanes) at hand.

    A time limit keeps the value beyond it. So does the step before a blow-up: taken as an end,
    the simulator's failure would reward or punish the policy.
    """
    ahead = own = steps.reward, jnp.where(steps.terminated, 0, gamma), steps.next_obs
    goes_on = ~(steps.ended | jnp.roll(steps.diverged, -1, 0)).at[-1].set(True)
    for _ in range(n_step - 1):
        later = [jnp.roll(part, -1, 0) for part in ahead]
        ahead = (
            own[0] + jnp.where(goes_on, gamma * later[0], 0),
            jnp.where(goes_on, gamma * later[1], own[1]),
            jnp.where(goes_on[..., None], later[2], own[2]),
        )
    return ReplayBatch(steps.obs, action, *ahead, ~steps.diverged)

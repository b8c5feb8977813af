"""What SAC and DQN share: lanes that fill a replay memory, and gradient steps on its samples."""

import abc
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.learning.collector import Collector, Experience, Lanes
from mjxshift.learning.learner import Learner, Progress, setting
from mjxshift.learning.networks.inputs import actor_inputs
from mjxshift.learning.networks.mlp import Activation, NetworkSettings
from mjxshift.learning.networks.moments import Moments
from shifts.draws import key_data
from shifts.pytree import PyTreeNode

MAX_MEMORY_BYTES = 16 * 2**30
# Rewards are scaled so that the value of a typical one, earned for ever, is this.
_TYPICAL_VALUE = 5.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicySettings(NetworkSettings):
    """An update takes `unroll` steps in each of `num_envs` lanes, then `gradient_steps`."""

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

    `weight` is 0 for a step that blew up, from which nothing is learnt, and otherwise 1.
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
    lanes: Lanes


class OffPolicy(Learner):
    settings: OffPolicySettings
    actions: Any

    def __init__(self, env: Env, steps: int, settings: OffPolicySettings, actions: Any) -> None:
        super().__init__(steps, settings.num_envs * settings.unroll)
        self.settings, self.actions, self.optimizer = settings, actions, settings.make_optimizer()
        self.collector = Collector(env, settings.num_envs)
        self.inputs = actor_inputs(env, settings.actor_obs)
        self._blocks = min(-(-settings.buffer_size // self.steps_per_update), self.num_updates)
        columns = 2 * self.inputs.size + actions.size + 3
        self._shape = (self._blocks * self.steps_per_update, columns)
        if 4 * self._shape[0] * self._shape[1] > MAX_MEMORY_BYTES:
            raise UsageError(
                f"A replay memory of {self._shape[0]:,} steps would take more than "
                f"{MAX_MEMORY_BYTES // 2**30} GiB on this task. Lower 'buffer_size'."
            )

    @abc.abstractmethod
    def new_agent(self, key: jax.Array) -> Agent: ...

    @abc.abstractmethod
    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Draws for `explore` or `improve`, shaped (*shape, ...). One big draw is cheapest."""

    @abc.abstractmethod
    def explore(self, state: OffPolicyState, obs: jax.Array, noise: jax.Array) -> jax.Array:
        """Returns (lanes, actions.size), for scaled observations."""

    @abc.abstractmethod
    def improve(self, agent: Agent, batch: ReplayBatch, noise: Any, rate: Any) -> tuple[Agent, Any]:
        """Takes one gradient step on a scaled batch, and returns metrics for the progress."""

    def init(self, key: jax.Array) -> OffPolicyState:
        key, agent_key, lanes_key = jax.random.split(key, 3)
        updates = jnp.int32(0)
        return OffPolicyState(
            key=key_data(key),
            updates=updates,
            agent=self.new_agent(agent_key),
            obs_moments=Moments.unit((self.inputs.size,)),
            reward_moments=Moments.unit(),
            replay=jnp.zeros(self._shape),
            lanes=self.collector.start(lanes_key, self.severity(updates)),
        )

    def update(self, state: OffPolicyState) -> tuple[OffPolicyState, Progress]:
        settings = self.settings
        keys = jax.random.split(jax.random.fold_in(state.key, state.updates), 3)
        state, steps = self._collect(state, keys[0])
        shape = (settings.gradient_steps, settings.batch_size)
        filled = jnp.minimum(state.updates + 1, self._blocks) * self.steps_per_update
        batches = self._scaled(state, state.replay[jax.random.randint(keys[1], shape, 0, filled)])
        rate = settings.learning_rate * self.remaining(state.updates)
        agent, metrics = jax.lax.scan(
            lambda agent, given: self.improve(agent, *given, rate),
            state.agent,
            (batches, self.noise(keys[2], shape)),
        )
        state = state.replace(updates=state.updates + 1, agent=agent)
        return state, steps.progress(jax.tree.map(jnp.mean, metrics))

    def updated_target(self, target: Any, params: Any) -> Any:
        return optax.incremental_update(params, target, self.settings.tau)

    def _collect(self, state: OffPolicyState, key: jax.Array) -> tuple[OffPolicyState, Experience]:
        settings, severity = self.settings, self.severity(state.updates)

        def act(episodes: State, memory: Any, noise: jax.Array) -> tuple[jax.Array, Any, jax.Array]:
            obs = state.obs_moments.scale(self.inputs.of(episodes.obs))
            action = self.explore(state, obs, noise)
            return self.actions.to_env(action), memory, action

        noise = self.noise(key, (settings.unroll, settings.num_envs))
        lanes, steps, action = self.collector.collect(state.lanes, act, noise, severity)
        steps = steps.seen_through(self.inputs)
        parts = transitions(steps, action, settings.gamma, settings.n_step)
        block = jnp.hstack([part.reshape(self.steps_per_update, -1) for part in parts], float)
        first = state.updates % self._blocks * self.steps_per_update
        state = state.replace(
            obs_moments=state.obs_moments.updated(steps.obs),
            reward_moments=state.reward_moments.updated(steps.reward),
            replay=jax.lax.dynamic_update_slice_in_dim(state.replay, block, first, 0),
            lanes=lanes,
        )
        return state, steps

    def _scaled(self, state: OffPolicyState, rows: jax.Array) -> ReplayBatch:
        end, moments = self.inputs.size + self.actions.size, state.reward_moments
        typical = jnp.maximum(jnp.hypot(moments.mean, moments.std), 1e-2)
        return ReplayBatch(
            obs=state.obs_moments.scale(rows[..., : self.inputs.size]),
            action=rows[..., self.inputs.size : end],
            reward=rows[..., end] * (_TYPICAL_VALUE * max(1 - self.settings.gamma, 1e-3) / typical),
            discount=rows[..., end + 1],
            next_obs=state.obs_moments.scale(rows[..., end + 2 : -1]),
            weight=rows[..., -1],
        )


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

"""Proximal policy optimisation, for continuous, discrete and multi-discrete actions."""

import dataclasses
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.quick_random import quick
from mjxshift.errors import UsageError
from mjxshift.learning.collector import Experience, merge_leading_axes
from mjxshift.learning.learner import horizon_of, max_plans_of, setting
from mjxshift.learning.networks.actions import Choices, Continuous, actions_of
from mjxshift.learning.networks.distributions import Categorical, Gaussian
from mjxshift.learning.networks.inputs import Draws, EntryNames, critic_inputs
from mjxshift.learning.networks.moments import Moments, mean_over
from mjxshift.learning.networks.settings import apply_gradients
from mjxshift.learning.on_policy import Choice, Samples, advantages, next_values, standardised
from mjxshift.learning.online import Metrics, Online, OnlineSettings
from mjxshift.policies.policy import Policy
from shifts.draws import fold_in, key_data, nth_key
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
# A hosted step costs far more than learning from it, and each lane is an environment to build.
_HOSTED_DEFAULTS = {"steps": 500_000, "num_envs": 16, "unroll": 128, "epochs": 4}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PpoSettings(OnlineSettings):
    """Proximal policy optimisation (PPO) learns from fresh steps, and limits each policy change.

    It takes continuous, discrete, multi-discrete and one-hot actions. Its default optimiser is
    `soap` instead of the usual Adam. At a time limit it looks up the value of the last state,
    because the episode could have gone on. It learns nothing from a step in which the simulation
    diverges, and begins a new episode.

    PPO is the one algorithm that splits its lanes over all devices, and averages their gradients.
    The random draws do not depend on the number of devices, and an update agrees with that of one
    device up to rounding. The methods built on PPO use one device.

    Attributes:
        epochs: The number of passes over the samples of an update.
        minibatches: The number of gradient steps in each pass. It must divide `unroll`, or
            `num_envs` if the policy has memory.
        gamma: The discount factor.
        gae_lambda: The decay of the generalised advantage estimate.
        clip: How far the ratio of the new and old probabilities of an action may move from 1.
        entropy: The weight of the policy's entropy bonus.
        initial_std: The standard deviation of the exploration noise at the start, on a scale on
            which a bounded action runs from -1 to 1.
        final_std: If it is set, the deviation is not learnt but falls geometrically from
            `initial_std` to this value, and `entropy` has no effect. It needs continuous actions.
        critic_obs: The entries of a dict observation that the critic reads, given as for
            `actor_obs`. By default it reads all, but leaves out a robot's `state` if there is a
            `privileged_state`. It then has its own running statistics.
    """

    epochs: int = setting(2, 1)
    minibatches: int = setting(8, 1)
    gamma: float = setting(0.995, 0, 1)
    gae_lambda: float = setting(0.95, 0, 1)
    clip: float = setting(0.2)
    entropy: float = setting(0.002)
    initial_std: float = setting(0.6, 1e-6)
    final_std: float | None = setting(None, 1e-6)
    critic_obs: EntryNames = None


class PpoState(PyTreeNode):
    """`critic_moments` is None where the critic reads what the actor does."""

    key: jax.Array
    updates: jax.Array
    params: Any
    optimizer: Any
    obs_moments: Moments
    value_moments: Moments
    lanes: Any = None
    critic_moments: Moments | None = None
    extra: Any = None


class Ppo(Online):
    """PPO, as a base class whose hooks a method of your own can override.

    An update calls `act` and `step` `unroll` times in each of `num_envs` lanes, and then calls
    `learn` once. All hooks are pure JAX. Their argument `state` is the learner's state, in which
    `state.updates` counts the updates and `state.extra` is yours. `act`, `reset` and `step` get the
    state without its `lanes`, and in `Sac` without the replay memory. A subclass runs on one
    device, with the defaults of a CPU.

    To have every lane begin a whole episode in each update, override `update` and replace
    `state.lanes` with `self.collector.restarted(state.lanes)`.

    Attributes:
        env: The environment that it trains in.
        settings: The hyperparameters of the run.
        info: The entries of a step's `info` to keep in the experience, such as `("cost",)`.
        reward_shape: The shape of one step's reward, as `estimate` gets it. With `(2,)` the critic
            values two rewards.
        actor: The policy's network, whose parameters are `state.params["actor"]`.
        critic: The value network, whose parameters are `state.params["critic"]`.
    """

    settings: PpoSettings
    settings_type = PpoSettings
    reward_shape: ClassVar[tuple[int, ...]] = ()

    def __init__(self, env: Any, steps: int, settings: PpoSettings) -> None:
        super().__init__(env, steps, settings)
        actions = self.actions
        if settings.final_std and isinstance(actions, Choices):
            raise UsageError("'final_std' is for continuous actions; leave it out on this task.")
        self.distribution = (
            Categorical(actions)
            if isinstance(actions, Choices)
            else Gaussian(actions, settings.initial_std)
        )
        self.actor = settings.actor(self.inputs, actions.outputs, 0.01)
        self.first_memory = self.actor.first_memory
        self._remembered = sum(part.size for part in jax.tree.leaves(self.first_memory))
        self._check_minibatches()
        self.critic_inputs = critic_inputs(env, settings.critic_obs)
        self.draws = Draws.of(env) if settings.critic_draws else Draws()
        self.info = (*self.info, *self.draws.names)
        values = self.reward_shape[0] if self.reward_shape else 1
        # A module of the user's own may fit the policy's entries alone.
        self.critic = (
            settings.critic(self.inputs, self.draws.size, values, 1.0)
            if self.critic_inputs == self.inputs
            else settings.mlp(values)
        )
        self.optimizer = settings.make_optimizer()
        # What a method computes over the lanes would be wrong over a share of them.
        self.lanes = settings.num_envs if type(self) is Ppo and self.pure else 0

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        return None if actions_of(env) else "needs continuous, discrete or multi-discrete actions"

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """By default it takes 3,000,000 `steps`. Some tasks and devices have other defaults.

        - On a hosted task it takes 500,000 steps, with `num_envs=16`, `unroll=128` and `epochs=4`.
        - On a movement-primitive task it has `unroll=8`, and takes 100,000 steps for each plan of
          an episode, up to 400,000. If that task is hosted, it takes 10,000.
        - On a robot with continuous actions it takes 30,000,000 steps, with `num_envs=512`,
          `unroll=32`, `epochs=3`, `width=128`, `activation=silu`, `learning_rate=0.001`,
          `gamma=0.95`, `gae_lambda=0.9`, `initial_std=0.38` and `final_std=0.05`.
        - Where the physics runs on a GPU, plain PPO has more lanes and a shorter `unroll`.

        A robot's exploration follows a schedule because a legged robot earns most of its return by
        standing still, and a learnt deviation shrinks until it does only that. Under the schedule
        Go1 first walks backwards, and forwards some millions of steps later. Set `final_std=null`
        to have the deviation learnt.
        """
        if isinstance(env, gymnasium.Env):
            plans = {"steps": 10_000, "unroll": 8} if max_plans_of(env) else {}
            return _HOSTED_DEFAULTS | plans
        if max_plans_of(env):
            # Each of its steps is a whole plan.
            return {"steps": 100_000 * min(horizon_of(env), 4), "unroll": 8}
        if env.task.is_robot and isinstance(actions_of(env), Continuous):
            return dict(_ROBOT_DEFAULTS)
        return {"steps": 3_000_000}

    def new_state(self, key: jax.Array) -> tuple[PpoState, jax.Array]:
        key, actor_key, critic_key, lanes_key = jax.random.split(key, 4)
        seen = self.critic_inputs.size + self.draws.size
        params = {
            "actor": self.actor.init_params(actor_key, self.inputs.size),
            "critic": self.critic.init_params(critic_key, seen + self._remembered),
            **self.distribution.params(),
        }
        is_shared = self.critic_inputs == self.inputs and not self.draws.size
        state = PpoState(
            key=key_data(key),
            updates=jnp.int32(0),
            params=params,
            optimizer=self.optimizer.init(params),
            obs_moments=Moments.unit((self.inputs.size,)),
            value_moments=Moments.unit(self.reward_shape),
            critic_moments=None if is_shared else Moments.unit((seen,)),
        )
        return state, lanes_key

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        """Returns the random numbers that `act` needs, in arrays that begin with `shape`."""
        return self.distribution.noise(key, shape)

    def act(self, state: PpoState, obs: Any, memory: Any, noise: Any) -> tuple[Any, Any, Any]:
        """Returns `action, memory, choice`, each with a row for each lane.

        Override it to change what the policy sees or does. `learn` finds `choice` in the
        experience. `obs` may also be the array (lanes, inputs.size) that `self.inputs.of` makes of
        the observations.
        """
        params = state.params | self._scheduled(state.updates)
        scaled = state.obs_moments.scale(self.inputs.of(obs))
        outputs, after = self.actor.step(params["actor"], scaled, memory)
        action = self.distribution.sample(params, outputs, noise)
        log_prob = self.distribution.log_prob(params, outputs, action)
        return self.actions.to_env(action), after, Choice(scaled, action, log_prob, after)

    def learn(self, state: PpoState, experience: Experience) -> tuple[PpoState, Metrics]:
        """Learns from one update's steps by `estimate` and `fit`, and returns `state, metrics`.

        Override it to change the rewards, the advantages or `state.extra`. Each metric becomes a
        column of the progress.
        """
        return self.fit(*self.estimate(state, experience))

    def estimate(self, state: PpoState, experience: Experience) -> tuple[PpoState, Samples]:
        """Computes the advantages, updates the running statistics, and returns `state, samples`.

        The samples have the fields `obs` (scaled), `action`, `log_prob`, `advantage` and `target`.
        You may set their `weight`, which says how much each sample counts, and their `extra`, which
        reaches `loss` in the same minibatches.
        """
        settings, choice, own = self.settings, experience.choice, state.critic_moments
        seen = experience.seen_through(self.critic_inputs, self.draws)

        def critic_obs(obs: jax.Array, memory: Any) -> jax.Array:
            # The policy's memory tells the critic of the episode's past.
            kept = [part.reshape(*obs.shape[:2], -1) for part in jax.tree.leaves(memory)]
            return jnp.concatenate([(own or state.obs_moments).scale(obs), *kept], -1)

        def value(obs: jax.Array) -> jax.Array:
            scaled = self.critic.run(state.params["critic"], merge_leading_axes(obs))
            return state.value_moments.unscale(scaled.reshape(-1, *experience.reward.shape[1:]))

        before = critic_obs(seen.obs, experience.memory)
        values, after = value(before), critic_obs(seen.next_obs, choice.memory)
        later = next_values(value, before, values, after, experience.terminated)
        advantage = advantages(experience, values, later, settings.gamma, settings.gae_lambda)
        sensed = self.inputs.of(experience.obs, 2)
        state = state.replace(
            obs_moments=state.obs_moments.updated(sensed, self.axis_name),
            critic_moments=own and own.updated(seen.obs, self.axis_name),
            value_moments=state.value_moments.updated(values + advantage, self.axis_name),
        )
        return state, Samples(
            obs=choice.obs,
            critic_obs=before,
            memory=experience.memory,
            is_first=experience.length == 1,
            action=choice.action,
            log_prob=choice.log_prob,
            advantage=advantage,
            target=state.value_moments.scale(values + advantage),
        )

    def fit(self, state: PpoState, samples: Samples) -> tuple[PpoState, Metrics]:
        """Standardises the advantages and descends `loss`. Returns `state, metrics`."""
        settings, scheduled = self.settings, self._scheduled(state.updates)
        rate = settings.learning_rate * self.remaining(state.updates)
        samples = samples.replace(advantage=standardised(samples, self.axis_name))
        # Lanes are independent, so whole rows of them mix as well as samples do, and copy faster.
        # A memory needs its lane's steps in their order.
        axis = 1 if self._remembered else 0
        key = fold_in(state.key, state.updates)
        shape = settings.epochs, samples.log_prob.shape[axis]
        order = jnp.argsort(quick(jax.random.bits, key, shape))
        chosen = order.reshape(settings.epochs * settings.minibatches, -1)

        def descend(carry: tuple[Any, Any], given: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
            (params, optimizer), (rows, number) = carry, given
            batch = jax.tree.map(
                lambda x: merge_leading_axes(x[:, rows] if axis else x[rows]), samples
            )
            own_key = nth_key(key, number)
            slope = jax.grad(
                lambda p: self.loss(state, p | scheduled, batch, own_key), has_aux=True
            )
            gradients, metrics = mean_over(slope(params), self.axis_name)
            return apply_gradients(self.optimizer, params, optimizer, gradients, rate), metrics

        first, numbers = (state.params | scheduled, state.optimizer), jnp.arange(len(chosen)) + 1
        (params, optimizer), metrics = jax.lax.scan(descend, first, (chosen, numbers))
        return state.replace(params=params, optimizer=optimizer), jax.tree.map(jnp.mean, metrics)

    def loss(
        self, state: PpoState, params: Any, batch: Samples, key: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        """Returns `loss, metrics` for a minibatch. The gradient is with respect to `params`."""
        outputs, clip = self.outputs(params, batch), self.settings.clip
        log_ratio = self.distribution.log_prob(params, outputs, batch.action) - batch.log_prob
        ratio = jnp.exp(jnp.minimum(log_ratio, 3.0))
        clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
        gain = batch.mean(jnp.minimum(ratio * batch.advantage, clipped * batch.advantage))
        values = self.critic.run(params["critic"], batch.critic_obs)
        value_loss = batch.mean(jnp.square(values - batch.target.reshape(values.shape)).sum(-1))
        entropy, kl = self.distribution.entropy(params, outputs), batch.mean(ratio - 1 - log_ratio)
        loss = value_loss - gain - self.settings.entropy * entropy
        return loss, {"value_loss": value_loss, "entropy": entropy, "kl": kl}

    def outputs(self, params: Any, batch: Samples) -> jax.Array:
        """Returns the actor's means or logits for a minibatch, as an array (samples, outputs)."""
        if not self._remembered:
            return self.actor.run(params["actor"], batch.obs)
        steps = jax.tree.map(lambda x: x.reshape(self.settings.unroll, -1, *x.shape[1:]), batch)
        memory = jax.tree.map(lambda part: part[0], steps.memory)
        return self.actor.unrolled(params["actor"], steps.obs, memory, steps.is_first)  # type: ignore[union-attr]

    def policy(self, state: PpoState) -> Policy:
        params = state.params["actor"]
        return self.actor.as_policy(params, self.inputs, state.obs_moments, self.actions)

    def _scheduled(self, updates: jax.Array) -> dict[str, jax.Array]:
        """The parameters that follow a schedule instead of their gradient."""
        first, last = self.settings.initial_std, self.settings.final_std
        if last is None:
            return {}
        # Geometric, since a policy needs long under little noise to stop relying on it.
        std = last * (first / last) ** self.remaining(updates)
        return {"log_std": jnp.full(self.actions.size, jnp.log(std), float)}

    def _noise_of_update(self, state: PpoState) -> Any:
        def noise_of(lane_key: jax.Array) -> Any:
            # By lane, so that it is the same on any number of devices. Episodes count upwards.
            key = fold_in(lane_key, ~state.updates)
            return self.noise(key, (self.settings.unroll,))

        return jax.vmap(noise_of, out_axes=1)(state.lanes.key)

    def _check_minibatches(self) -> None:
        count = self.settings.minibatches
        name, part = (
            ("num_envs", "all the steps of some lanes, for the policy's memory")
            if self._remembered
            else ("unroll", "some of the steps of all the lanes")
        )
        if (size := getattr(self.settings, name)) % count:
            raise UsageError(
                f"'minibatches' ({count}) must divide {name!r} ({size}): a minibatch is {part}."
            )

"""Behaviour cloning and DAgger (Ross et al., 2011), from a task's `query_expert`."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from mjxshift.core.task import Task
from mjxshift.errors import UsageError
from mjxshift.learning.collector import Collector, Experience, Lanes, merge_leading_axes
from mjxshift.learning.learner import Learner, Progress, Settings, setting
from mjxshift.learning.networks.actions import Choices, actions_of
from mjxshift.learning.networks.inputs import EntryNames, actor_inputs
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.networks.soap import scale_by_soap
from mjxshift.policies import vision_network as network
from mjxshift.policies.vision import RecurrentState, VisionPolicy
from shifts import draws
from shifts.draws import key_data
from shifts.pytree import PyTreeNode
from shifts.spaces import shapes_in

MAX_DEMONSTRATION_BYTES = 16 * 2**30

_WARM_UP = 40
# A choice that has hardly been seen yet would otherwise be scaled up to a huge input.
_LEAST_CHOICE_STD = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class CloningSettings(Settings):
    """Behaviour cloning: the task's expert acts, and the policy learns to predict its actions.

    It needs a task that defines `query_expert`, with continuous or discrete actions. It runs on one
    device, for 500,000 steps by default. Steps at which the expert does not know are left out of
    the loss, and the learner acts in them. `progress.csv` also has the task's metrics.

    The policy is a convolutional network with a recurrent layer, a GRU. Entries of the observation
    with three axes are its pictures, which must all have one size. The other entries, such as a
    goal, join after the convolutions, and also choose two 1 x 1 filters that go before them. The
    policy draws a discrete action from its logits with the episode's key, because an agent that
    always took the best one would search in circles.

    Attributes:
        num_envs: The episodes that run side by side.
        unroll: The steps that each of them takes in an update. Gradients reach back that far.
        history: How many updates' steps are kept to learn from, up to 16 GiB of observations.
        gradient_steps: The gradient steps in each update.
        batch_size: How many runs of `unroll` steps make up a batch.
        learning_rate: The step size of the optimiser, SOAP. It falls linearly to 0.
        channels: The channels of the convolutions.
        width: The units of the GRU and of the dense layers.
        temperature: The logits are divided by this before an action is drawn.
        caution: Each action's logit is lowered by this times the share of its uses that terminated
            an episode. So an action such as `End` needs better odds than a move.
        recall_action: Whether the GRU is given the last action. Cloning would learn to repeat it.
        actor_obs: The entries of a dict observation that the policy reads. By default it reads all
            but a robot's privileged one.
    """

    num_envs: int = setting(64, 1)
    unroll: int = setting(32, 1)
    history: int = setting(8, 1)
    gradient_steps: int = setting(6, 1)
    batch_size: int = setting(16, 1)
    learning_rate: float = setting(2e-3)
    channels: int = setting(32, 1)
    width: int = setting(128, 1)
    temperature: float = setting(0.7, 1e-3)
    caution: float = setting(2.0)
    recall_action: bool = False
    actor_obs: EntryNames = None

    def expert_share(self, done: Any) -> Any:
        """The share of the steps in which the expert acts, when `done` of the training is done."""
        return 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class DaggerSettings(CloningSettings):
    """DAgger (Ross, Gordon and Bagnell, 2011): cloning in which the learner takes over the acting.

    The expert then also labels the states that the learner's mistakes lead to.

    Attributes:
        handover: The share of the training over which the expert's part of the acting falls to 0.
        recall_action: Whether the GRU is given the last action.
    """

    handover: float = setting(0.2, 1e-9, 1)
    recall_action: bool = True

    def expert_share(self, done: Any) -> Any:
        return jnp.maximum(1 - done / self.handover, 0.0)


class Demonstration(PyTreeNode):
    """What is learnt from one step. Actions are as `VisionPolicy.encode` gives them.

    Attributes:
        first: whether the step begins an episode.
        label, known: the expert's action, and whether the expert stands by it.
    """

    obs: Any
    first: jax.Array
    last_action: jax.Array
    label: jax.Array
    known: jax.Array


class ImitationState(PyTreeNode):
    """`demonstrations` are (rows, unroll, ...), and `hidden` is the GRU's state before each row.

    `taken` counts how often each option of a choice was taken, `fatal` how often it terminated.
    """

    key: jax.Array
    updates: jax.Array
    layers: network.Layers
    optimizer: Any
    moments: Moments
    taken: jax.Array
    fatal: jax.Array
    lanes: Lanes
    demonstrations: Demonstration
    hidden: jax.Array


class Cloning(Learner):
    """Learns from the steps of the last `history` updates, in all of which the expert acts."""

    settings: CloningSettings
    settings_type = CloningSettings

    @classmethod
    def unsupported_reason(cls, env: Env) -> str | None:
        if type(env.task).query_expert is Task.query_expert:
            return "needs a task that defines `query_expert`"
        if env.action_space != env.unwrapped.action_space:
            return "needs the task's own actions, which its expert gives, and no transform of them"
        return "needs continuous or discrete actions" if actions_of(env) is None else None

    @classmethod
    def defaults(cls, env: Env) -> dict[str, Any]:
        return {"steps": 500_000}

    def __init__(self, env: Env, steps: int, settings: CloningSettings) -> None:
        super().__init__(steps, settings.num_envs * settings.unroll)
        actions = actions_of(env)
        assert actions is not None, "`unsupported_reason` has ruled this out"
        self.env, self.actions, self.settings = env, actions, settings
        _check_memory(env, min(settings.history, self.num_updates) * self.steps_per_update)
        memory = RecurrentState(jnp.zeros(settings.width), jnp.zeros(actions.outputs))
        self.collector = Collector(env, settings.num_envs, memory)
        keys = actor_inputs(env, settings.actor_obs).keys
        offered = network.entries_of(env.observation_space)
        self.entries = tuple(entry for entry in offered if not keys or entry.name in keys)
        ordered = sorted(self.entries, key=lambda entry: not entry.is_picture)
        floors = [[_LEAST_CHOICE_STD if e.options else 1e-2] * e.width for e in ordered]
        self._least_std = np.concatenate(floors, dtype=np.float32)
        total = self.num_updates * settings.gradient_steps
        self.optimizer = optax.chain(
            optax.clip_by_global_norm(1.0),
            scale_by_soap(),
            optax.scale_by_learning_rate(
                lambda n: settings.learning_rate * jnp.minimum((n + 1) / _WARM_UP, 1 - n / total)
            ),
        )

    def init(self, key: jax.Array) -> ImitationState:
        settings, outputs = self.settings, self.actions.outputs
        key, layers_key, lanes_key = jax.random.split(key, 3)
        sizes = (outputs, settings.channels, settings.width, settings.recall_action)
        layers = network.init_layers(layers_key, self.entries, *sizes)
        moments, counts = Moments.unit(self._least_std.shape), jnp.zeros(outputs)
        rows = (min(settings.history, self.num_updates) * settings.num_envs, settings.unroll)
        flags, actions = jnp.zeros(rows, bool), jnp.zeros((*rows, outputs))
        obs = jax.tree.map(
            lambda part: jnp.zeros((*rows, *part.shape), part.dtype),
            shapes_in(self.env.observation_space),
        )
        updates = jnp.int32(0)
        return ImitationState(
            key=key_data(key),
            updates=updates,
            layers=layers,
            optimizer=self.optimizer.init(layers),
            moments=moments,
            taken=counts,
            fatal=counts,
            lanes=self.collector.start(
                lanes_key, self.collector.at_severity(self.severity(updates))
            ),
            demonstrations=Demonstration(obs, flags, actions, actions, flags),
            hidden=jnp.zeros((rows[0], settings.width)),
        )

    def update(self, state: ImitationState) -> tuple[ImitationState, Progress]:
        state, steps = self._collect(state)
        layers, optimizer, metrics = self._learn(state)
        for name, values in steps.metrics.items():
            per_step = values.reshape(*steps.finished.shape, -1).mean(-1)
            metrics[name] = per_step.mean(where=steps.finished)
        state = state.replace(updates=state.updates + 1, layers=layers, optimizer=optimizer)
        return state, steps.progress(metrics)

    def policy(self, state: ImitationState) -> VisionPolicy:
        layers, moments, fatality = state.layers, state.moments, state.fatal / (state.taken + 1)
        actions, settings = self.actions, self.settings
        offset: Any
        if isinstance(actions, Choices):
            low, high, choices = actions.first, actions.last, actions.counts
            # An action that ends the episode cannot be taken back, so it needs better odds.
            offset = -settings.caution * fatality / settings.temperature
            scale = np.full(actions.outputs, 1 / settings.temperature, np.float32)
        else:
            low, high, choices = actions.space.low, actions.space.high, ()
            offset, scale = actions.centre_and_radius
            scale = np.where(scale > 0, scale, 1)
        std = jnp.maximum(moments.std, self._least_std)
        entries = tuple(map(tuple, self.entries))
        return VisionPolicy(layers, moments.mean, std, low, high, offset, scale, entries, choices)

    def _collect(self, state: ImitationState) -> tuple[ImitationState, Experience]:
        settings, policy = self.settings, self.policy(state)
        share = settings.expert_share(state.updates / self.num_updates)

        def act(episode: State, memory: RecurrentState, _: jax.Array) -> tuple[Any, Any, Any]:
            key = stream_key(episode.key, Stream.POLICY, episode.t + 1)
            own, memory = policy.act(episode.obs, memory, key)
            advice, known = self._advice(episode)
            guided = known & (draws.uniform(draws.nth_key(key, 1)) < share)
            action = jnp.where(guided, advice, own)
            taken = policy.encode(action)
            return action, memory._replace(action=taken), (taken, policy.encode(advice), known)

        lanes, steps, (taken, label, known) = self.collector.collect(
            state.lanes,
            jax.vmap(act, (0, 0, None)),
            jnp.arange(settings.unroll),
            self.collector.at_severity(self.severity(state.updates)),
        )
        recent = Demonstration(steps.obs, steps.length == 1, steps.memory.action, label, known)
        row = state.updates % (len(state.hidden) // settings.num_envs) * settings.num_envs
        kept, hidden = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, row, 0),
            (state.demonstrations, state.hidden),
            (jax.tree.map(lambda x: x.swapaxes(0, 1), recent), state.lanes.memory.hidden),
        )
        # Four of the steps show the scale of the observations well enough.
        stride = math.ceil(settings.unroll / 4)
        some = jax.tree.map(lambda x: merge_leading_axes(x[::stride]), steps.obs)
        state = state.replace(
            moments=state.moments.updated(network.inputs_of(self.entries, some).samples()),
            taken=state.taken + taken.sum((0, 1)),
            fatal=state.fatal + (taken * steps.terminated[..., None]).sum((0, 1)),
            lanes=lanes,
            demonstrations=kept,
            hidden=hidden,
        )
        return state, steps

    def _advice(self, state: State) -> tuple[jax.Array, jax.Array]:
        answer = self.env.task.query_expert(self.env.unwrapped.scene(state))
        expected = shapes_in(self.env.action_space)
        is_pair = isinstance(answer, tuple) and len(answer) == 2
        if not is_pair or [jnp.shape(part) for part in answer] != [expected.shape, ()]:
            raise UsageError(
                f"`query_expert` must return an action of the shape {expected.shape} and one flag "
                "that says whether the expert knows."
            )
        action = jnp.asarray(answer[0], expected.dtype)
        # Just before a blow-up, the expert's numbers may already have overflowed.
        known = jnp.asarray(answer[1], bool) & jnp.isfinite(action).all()
        return jnp.where(known, action, 0), known

    def _learn(self, state: ImitationState) -> tuple[Any, Any, dict[str, jax.Array]]:
        settings, policy = self.settings, self.policy(state)

        def descend(carry: tuple[Any, Any], rows: jax.Array) -> tuple[Any, Any]:
            layers, optimizer = carry
            batch = jax.tree.map(lambda part: part[rows], (state.demonstrations, state.hidden))
            loss, gradients = jax.value_and_grad(
                lambda layers: imitation_loss(policy.replace(layers=layers), *batch)
            )(layers)
            changes, optimizer = self.optimizer.update(gradients, optimizer)
            return (optax.apply_updates(layers, changes), optimizer), loss

        filled = jnp.minimum(state.updates + 1, settings.history) * settings.num_envs
        key = jax.random.fold_in(state.key, state.updates)
        rows = jax.random.randint(key, (settings.gradient_steps, settings.batch_size), 0, filled)
        (layers, optimizer), losses = jax.lax.scan(descend, (state.layers, state.optimizer), rows)
        return layers, optimizer, {"loss": losses.mean()}


class Dagger(Cloning):
    """The learner comes to act itself, so the expert also labels where its mistakes lead."""

    settings_type = DaggerSettings


def imitation_loss(
    policy: VisionPolicy, demonstrations: Demonstration, hidden: jax.Array
) -> jax.Array:
    """The mean cross-entropy, or squared error, over the labels (rows, steps) that are known."""
    layers, shape = policy.layers, demonstrations.first.shape
    features, gates = (
        part.reshape(*shape, -1)
        for part in policy.perceive(jax.tree.map(merge_leading_axes, demonstrations.obs))
    )
    gates = network.with_action(layers, gates, demonstrations.last_action)

    def step(hidden: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        hidden = network.remember(layers, jnp.where(now[1][:, None], 0, hidden), now[0])
        return hidden, hidden

    _, states = jax.lax.scan(step, hidden, (gates.swapaxes(0, 1), demonstrations.first.T))
    outputs = network.decide(layers, features, states.swapaxes(0, 1))
    if policy.choices:
        log_odds = jnp.concatenate([jax.nn.log_softmax(x) for x in policy.split(outputs)], -1)
        losses = -(demonstrations.label * log_odds).sum(-1)
    else:
        losses = jnp.square(outputs - demonstrations.label).mean(-1)
    return jnp.where(demonstrations.known, losses, 0).sum() / jnp.maximum(
        demonstrations.known.sum(), 1
    )


def _check_memory(env: Env, steps: int) -> None:
    parts = jax.tree.leaves(shapes_in(env.observation_space))
    size = steps * sum(part.size * part.dtype.itemsize for part in parts)
    if size > MAX_DEMONSTRATION_BYTES:
        raise UsageError(
            f"Keeping {steps:,} observations takes {size / 2**30:.1f} GiB; the limit is "
            f"{MAX_DEMONSTRATION_BYTES // 2**30}. Lower 'history', 'num_envs' or 'unroll'."
        )

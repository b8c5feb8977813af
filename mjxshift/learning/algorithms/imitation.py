"""Behaviour cloning and DAgger (Ross et al., 2011), from a task's `query_expert`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mjxshift.core.env import Env
from mjxshift.core.spaces import shapes_in
from mjxshift.core.task import Task
from mjxshift.errors import UsageError
from mjxshift.learning.imitation_lanes import Classroom, Lanes, Lesson, Result
from mjxshift.learning.learner import Learner, Progress, Settings, setting
from mjxshift.learning.networks.actions import Choices, actions_of
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.networks.soap import scale_by_soap
from mjxshift.policies import vision_network as network
from mjxshift.policies.vision import VisionPolicy
from shifts.keys import key_data
from shifts.pytree import PyTreeNode

MAX_LESSON_BYTES = 16 * 2**30

_WARM_UP = 40
# A choice that has hardly been seen yet would otherwise be scaled up to a huge input.
_LEAST_CHOICE_STD = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class CloningSettings(Settings):
    """An update takes `unroll` steps in each of `num_envs` lanes; see docs/objectnav.md."""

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

    def expert_share(self, done: Any) -> Any:
        """The share of the steps in which the expert acts, when `done` of the training is done."""
        return 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class DaggerSettings(CloningSettings):
    """Over the first `handover` of the training, the acting passes from expert to learner."""

    handover: float = setting(0.2, 1e-9, 1)
    recall_action: bool = True

    def expert_share(self, done: Any) -> Any:
        return jnp.maximum(1 - done / self.handover, 0.0)


class ImitationState(PyTreeNode):
    """`lessons` are (rows, unroll, ...), and `hidden` is the GRU's state before each row.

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
    lessons: Lesson
    hidden: jax.Array


class Cloning(Learner):
    """Learns from the steps of the last `history` updates, in all of which the expert acts."""

    settings: CloningSettings
    settings_type = CloningSettings

    @classmethod
    def objection(cls, env: Env) -> str | None:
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
        assert actions is not None, "`objection` has ruled this out"
        self.env, self.actions, self.settings = env, actions, settings
        _check_memory(env, min(settings.history, self.num_updates) * self.steps_per_update)
        self.classroom = Classroom(env, settings.num_envs)
        self.entries = network.entries_of(env.observation_space)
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
        layers = network.draw_layers(layers_key, self.entries, *sizes)
        moments, counts = Moments.unit(self._least_std.shape), jnp.zeros(outputs)
        rows = (min(settings.history, self.num_updates) * settings.num_envs, settings.unroll)
        flags, actions = jnp.zeros(rows, bool), jnp.zeros((*rows, outputs))
        obs = jax.tree.map(
            lambda part: jnp.zeros((*rows, *part.shape), part.dtype),
            shapes_in(self.env.observation_space),
        )
        updates, policy = jnp.int32(0), self._policy(layers, moments, counts)
        return ImitationState(
            key=key_data(key),
            updates=updates,
            layers=layers,
            optimizer=self.optimizer.init(layers),
            moments=moments,
            taken=counts,
            fatal=counts,
            lanes=self.classroom.start(lanes_key, policy, self.severity(updates)),
            lessons=Lesson(obs, flags, actions, actions, flags),
            hidden=jnp.zeros((rows[0], settings.width)),
        )

    def update(self, state: ImitationState) -> tuple[ImitationState, Progress]:
        state, results = self._collect(state)
        layers, optimizer, figures = self._learn(state)
        episodes = results.ended.sum()
        figures |= {name: totals.sum() / episodes for name, totals in results.metrics.items()}
        totals = (episodes, results.score.sum(), results.length.sum(), results.diverged.sum())
        state = state.replace(updates=state.updates + 1, layers=layers, optimizer=optimizer)
        return state, Progress(*totals, figures)

    def policy(self, state: ImitationState) -> VisionPolicy:
        return self._policy(state.layers, state.moments, state.fatal / (state.taken + 1))

    def _policy(self, layers: network.Layers, moments: Moments, fatality: Any) -> VisionPolicy:
        actions, settings = self.actions, self.settings
        if isinstance(actions, Choices):
            low, choices = actions.first, actions.counts
            high = low + np.reshape(choices, low.shape).astype(np.int32) - 1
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

    def _collect(self, state: ImitationState) -> tuple[ImitationState, Result]:
        settings, policy = self.settings, self.policy(state)
        share = settings.expert_share(state.updates / self.num_updates)
        severity = self.severity(state.updates)

        def step(lanes: Lanes, _: None) -> tuple[Lanes, tuple[Lesson, Result]]:
            lanes, lesson, result = self.classroom.step(lanes, policy, share, severity)
            return lanes, (lesson, result)

        lanes, (lessons, results) = jax.lax.scan(step, state.lanes, length=settings.unroll)
        row = state.updates % (len(state.hidden) // settings.num_envs) * settings.num_envs
        kept, hidden = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, row, 0),
            (state.lessons, state.hidden),
            (jax.tree.map(lambda x: x.swapaxes(0, 1), lessons), state.lanes.memory.hidden),
        )
        some = jax.tree.map(lambda x: _merged(x[:: -(-len(x) // 4)]), lessons.obs)
        state = state.replace(
            moments=state.moments.updated(network.inputs_of(self.entries, some).samples()),
            taken=state.taken + results.action.sum((0, 1)),
            fatal=state.fatal + (results.action * results.terminated[..., None]).sum((0, 1)),
            lanes=lanes,
            lessons=kept,
            hidden=hidden,
        )
        return state, results

    def _learn(self, state: ImitationState) -> tuple[Any, Any, dict[str, jax.Array]]:
        settings, policy = self.settings, self.policy(state)

        def descend(carry: tuple[Any, Any], rows: jax.Array) -> tuple[Any, Any]:
            layers, optimizer = carry
            batch = jax.tree.map(lambda part: part[rows], (state.lessons, state.hidden))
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


def imitation_loss(policy: VisionPolicy, lessons: Lesson, hidden: jax.Array) -> jax.Array:
    """The mean cross-entropy, or squared error, over the labels (rows, steps) that are known."""
    layers, shape = policy.layers, lessons.first.shape
    features, gates = (
        part.reshape(*shape, -1) for part in policy.perceive(jax.tree.map(_merged, lessons.obs))
    )
    gates = network.with_action(layers, gates, lessons.last_action)

    def step(hidden: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        hidden = network.remember(layers, jnp.where(now[1][:, None], 0, hidden), now[0])
        return hidden, hidden

    _, states = jax.lax.scan(step, hidden, (gates.swapaxes(0, 1), lessons.first.T))
    outputs = network.decide(layers, features, states.swapaxes(0, 1))
    if policy.choices:
        log_odds = jnp.concatenate([jax.nn.log_softmax(x) for x in policy.split(outputs)], -1)
        losses = -(lessons.label * log_odds).sum(-1)
    else:
        losses = jnp.square(outputs - lessons.label).mean(-1)
    return jnp.where(lessons.known, losses, 0).sum() / jnp.maximum(lessons.known.sum(), 1)


def _check_memory(env: Env, steps: int) -> None:
    parts = jax.tree.leaves(shapes_in(env.observation_space))
    size = steps * sum(part.size * part.dtype.itemsize for part in parts)
    if size > MAX_LESSON_BYTES:
        raise UsageError(
            f"Keeping {steps:,} observations takes {size / 2**30:.1f} GiB; the limit is "
            f"{MAX_LESSON_BYTES // 2**30}. Lower 'history', 'num_envs' or 'unroll'."
        )


def _merged(x: jax.Array) -> jax.Array:
    return x.reshape(-1, *x.shape[2:])

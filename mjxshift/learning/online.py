"""What the learners that act step by step share: the lanes, and the hooks that a method changes."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import jax
from jax.tree_util import Partial

from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.learning.collector import Collector, Experience, Rules
from mjxshift.learning.hosted_collector import HostedCollector
from mjxshift.learning.learner import Learner, Progress, setting
from mjxshift.learning.networks.actions import Continuous, actions_of
from mjxshift.learning.networks.inputs import actor_inputs
from mjxshift.learning.networks.settings import OwnNetworkSettings
from shifts import Stack
from shifts.modes.attack import aimed, awaits_weights
from shifts.pytree import strongly_typed

Metrics = dict[str, jax.Array]

# Updates fold their numbers, which are smaller, into the state's key.
_EXTRA = 2**32 - 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnlineSettings(OwnNetworkSettings):
    """The size of an update, for the learners that act step by step.

    Attributes:
        num_envs: The number of episodes that run side by side, which are called lanes. On a hosted
            task each lane is an environment of its own, so give an id or a function that makes one.
            A ready-made environment needs `num_envs=1`.
        unroll: The number of steps that each lane takes in one update.
    """

    num_envs: int = setting(128, 1)
    unroll: int = setting(64, 1)


class Online(Learner):
    """An update is `unroll` calls of `act` and `step`, and then one of `learn`.

    The state has the fields `key`, `updates`, `lanes` and, for a method's own arrays, `extra`.

    Attributes:
        info: the entries of a step's `info` that `learn` finds in the experience.
        inputs, actions: what the policy reads of an observation, and what its outputs stand for.
        first_memory: the policy's, at the beginning of an episode.
    """

    settings: OnlineSettings
    actions: Any
    takes_hosted: ClassVar[bool] = True
    takes_attacks: ClassVar[bool] = True
    info: tuple[str, ...] = ()
    first_memory: Any = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A hosted task's episode is no value that a hook could be given.
        if (cls.reset, cls.step) != (Online.reset, Online.step):
            cls.takes_hosted = False

    def __init__(self, env: Any, steps: int, settings: OnlineSettings) -> None:
        super().__init__(steps, settings.num_envs * settings.unroll)
        self.env, self.settings, self.actions = env, settings, actions_of(env)
        self.inputs = actor_inputs(env, settings.actor_obs)
        self.pure = not isinstance(env, gymnasium.Env)
        if settings.ramp and not self.pure:
            raise UsageError("A hosted task cannot be ramped; leave out 'ramp'.")
        self._is_attacked = self.pure and awaits_weights(env.shifts)
        if self._is_attacked and not isinstance(self.actions, Continuous):
            raise UsageError(
                "An attack on the observation follows the gradient of the action, and this task's "
                "actions are discrete. Train under observation noise instead."
            )

    @abc.abstractmethod
    def new_state(self, key: jax.Array) -> tuple[Any, jax.Array]:
        """Returns a first state without `lanes` and `extra`, and a key for the lanes."""

    def init_extra(self, key: jax.Array) -> Any:
        """Returns the first `state.extra`, which may be any tree of arrays.

        Use it to keep a multiplier, a second network or a buffer. It is saved and resumed with the
        run, and `learn` changes it with `state.replace(extra=...)`.
        """
        return None

    def reset(self, state: Any, key: jax.Array, shifts: Stack) -> State:
        """Begins one episode, and returns its state.

        `shifts` are the task's, at the present severity of the ramp. To choose the episodes, pass
        on another key, or shifts with other numbers. A method that overrides this hook needs a
        native task.
        """
        return self.env.reset(key, None, shifts)

    def step(self, state: Any, episode: State, action: Any) -> State:
        """Advances one episode by its row of the actions that `act` has returned.

        Override it to intervene in the simulation, for example through `with_numbers`. A method
        that does so needs a native task.
        """
        return self.env.step(episode, action)

    @abc.abstractmethod
    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        """Returns what `act` needs of randomness, in arrays that begin with `shape`."""

    @abc.abstractmethod
    def act(self, state: Any, obs: Any, memory: Any, noise: Any) -> tuple[Any, Any, Any]:
        """Returns the actions, the next memories and the `choice`, with a row for each lane."""

    @abc.abstractmethod
    def learn(self, state: Any, experience: Experience) -> tuple[Any, Metrics]:
        """Returns the state that has learnt from one update's steps, and columns of progress."""

    def summary(self, experience: Experience, metrics: Metrics) -> Progress:
        """Returns the update's progress. By default it counts the episodes that are `finished`."""
        return experience.progress(metrics, self.axis_name)

    @abc.abstractmethod
    def _noise_of_update(self, state: Any) -> Any:
        """Returns `noise` as (unroll, lanes, ...)."""

    @functools.cached_property
    def collector(self) -> Collector | HostedCollector:
        kind = Collector if self.pure else HostedCollector
        return kind(self.env, self.settings.num_envs, self.first_memory, self.info)

    def init(self, key: jax.Array) -> Any:
        state, lanes_key = self.new_state(key)
        state = state.replace(extra=self.init_extra(jax.random.fold_in(state.key, _EXTRA)))
        return state.replace(lanes=self.collector.start(lanes_key, rules=self._rules(state)))

    def update(self, state: Any) -> tuple[Any, Progress]:
        draw, learn = (self._noise_of_update, self._learn) if self.pure else self._compiled_parts
        noise = draw(state)
        act = Partial(self._act, self._for_hooks(state))
        lanes, experience, choice = self.collector.collect(
            state.lanes, act, noise, rules=self._rules(state)
        )
        experience = experience.replace(choice=choice)
        return learn(state.replace(lanes=lanes), experience)

    def _learn(self, state: Any, experience: Experience) -> tuple[Any, Progress]:
        learnt, metrics = self.learn(state, experience)
        learnt = strongly_typed(learnt.replace(updates=state.updates + 1))
        return learnt, self.summary(experience, metrics)

    @functools.cached_property
    def _compiled_parts(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Around a hosted task nobody else can compile an update, so its parts are."""
        return jax.jit(self._noise_of_update), jax.jit(self._learn)

    def _for_hooks(self, state: Any) -> Any:
        """Returns the state without its bulk, which the loop over the steps must not carry."""
        return strongly_typed(state.replace(lanes=None)) if self.pure else state.replace(lanes=None)

    def _rules(self, state: Any) -> Rules:
        state = self._for_hooks(state)
        is_fixed = type(self).reset is Online.reset and not self.settings.ramp
        return Rules(Partial(self._reset, state), Partial(self._step, state), not is_fixed)

    def _act(self, state: Any, episodes: State, memory: Any, noise: Any) -> tuple[Any, Any, Any]:
        return self.act(state, episodes.obs, memory, noise)

    def _reset(self, state: Any, key: jax.Array) -> State:
        shifts = self._aimed(state, self.env.shifts.at_severity(self.severity(state.updates)))
        return self._aimed(None, self.reset(state, key, shifts))

    def _step(self, state: Any, episode: State, action: Any) -> State:
        return self._aimed(None, self.step(state, self._aimed(state, episode), action))

    def _aimed(self, state: Any, tree: Any) -> Any:
        """An attack holds the policy for one call only, so that no lane keeps a copy of it."""
        if not self._is_attacked:
            return tree
        return aimed(tree, None if state is None else self.policy(state))


def with_numbers(episode: State, position: int, **numbers: Any) -> State:
    """Returns a running episode in which one shift has other numbers, from the next step on.

    For example, `with_numbers(episode, -1, size=force)` sets the force of a push that is the last
    of the shifts.

    Args:
        episode: The state of the episode.
        position: The shift's place in the list of shifts. A negative one counts from the end.
        **numbers: The new values, by the names of that `Shift`'s fields.
    """
    stack = episode.episode.shifts
    layers = list(stack.layers)
    layers[position] = layers[position].replace(shift=layers[position].shift.replace(**numbers))
    shifts = stack.replace(layers=tuple(layers))
    return episode.replace(episode=episode.episode.replace(shifts=shifts))

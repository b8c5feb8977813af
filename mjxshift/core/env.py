"""The pure environment, and the base of those that wrap another."""

import abc
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import gymnasium
import jax

from mjxshift.core.scene import Scene
from mjxshift.core.state import State
from mjxshift.core.task import Task
from shifts import Stack

Start = Mapping[str, Any] | None

_DEFAULTS = {"engine": "analytic", "task": Task(), "shifts": Stack(), "physics_on_host": False}
_DEFAULTS |= dict.fromkeys(("task_info", "mj_model", "dt", "max_plans"))


class Transform(Protocol):
    """Anything that makes one environment out of another."""

    def wrap(self, env: "Env") -> "Env": ...


class Env(abc.ABC):
    """A pure environment, such as `load` returns. Its methods handle one episode.

    It keeps no state of its own: `reset` returns a `State`, and `step` takes one and returns the
    next. Add `jax.jit` for speed and `jax.vmap` for a batch.

    A subclass sets the two spaces and defines `reset`, `step`, `model` and `data`. The other
    attributes are for an environment that is built on a task.

    Attributes:
        observation_space: the Gymnasium space of one episode's observation.
        action_space: that of its action.
        engine: the name of the physics engine in use; `analytic` for a task that needs none.
        physics_on_host: whether the engine computes on the host's cores, wherever the rest runs.
        task: the `Task` that the environment was built from.
        shifts: its shifts, as a `Stack`.
        task_info: what tracing the task has shown, such as the fields that it reads and writes.
        mj_model: the task's nominal `MjModel`, if it has one.
        dt: the nominal seconds in a control step, if the task has a clock.
        max_plans: for a black box, whose step is a whole plan, the most steps in an episode.
        depth: how many wrappers lie between this environment and its task.
    """

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    engine: str
    physics_on_host: bool
    task: Task
    shifts: Stack
    task_info: Any
    mj_model: Any
    dt: float | None
    max_plans: int | None
    depth: int = 0

    if not TYPE_CHECKING:
        # A default on the class would hide what a subclass's own `__getattr__` forwards.
        def __getattr__(self, name: str) -> Any:
            if name not in _DEFAULTS:
                return object.__getattribute__(self, name)
            return getattr(self.env, name) if isinstance(self, Wrapper) else _DEFAULTS[name]

    @abc.abstractmethod
    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        """Begins an episode, all of whose randomness follows from `key`.

        `start` overrides what the task would draw, such as `qpos`, `qvel` or `goal`. `shifts`
        replaces `self.shifts` by a stack of the same structure with other numbers. Both may hold
        traced arrays.
        """

    @abc.abstractmethod
    def step(self, state: State, action: Any) -> State:
        """Advances by one control step."""

    @abc.abstractmethod
    def model(self, state: State) -> Any:
        """Returns the `mjx.Model` in force, or the constants of a task that has none."""

    @abc.abstractmethod
    def data(self, state: State) -> Any:
        """Returns the `mjx.Data` in force, or the variables of a task that has none."""

    def scene(self, state: State) -> Scene:
        """Returns the world as the task sees it: derived fields that it does not read are NaN."""
        return Scene(self.model(state), self.data(state), t=state.t, key=state.key)

    def with_memory(self, state: State, memory: Any) -> State:
        """Returns the episode with another `scene.memory`, of the same structure."""
        raise NotImplementedError(f"{type(self).__name__} keeps no memory of a task.")

    def metrics(self, state: State) -> Mapping[str, jax.Array]:
        """Returns the task's numbers that describe a finished episode."""
        return self.task.metrics(self.scene(state))

    def inner_states(self, state: State, action: Any) -> Iterable[State]:
        """For a black box: the state after each control step that `step(state, action)` takes."""
        return ()

    def to_gymnasium_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """Returns one step's `info`, which is on the host, as a Gymnasium adapter gives it."""
        return info

    @property
    def unwrapped(self) -> "Env":
        """The environment inside all wrappers."""
        return self

    def append_transform(self, transform: Transform) -> "Env":
        """Returns a new environment with `transform` outermost; this one stays as it is."""
        return transform.wrap(self)


class Wrapper(Env):
    """Passes everything on to `env`. Subclasses override what they change.

    All layers share one `State`. An inner one overwrites its `obs`, `reward` and `info` without
    reading them, and leaves alone what an outer one has put aside with `remember`.
    """

    def __init__(self, env: Env) -> None:
        self.env, self.depth = env, env.depth + 1
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        return self.env.reset(key, start, shifts)

    def step(self, state: State, action: Any) -> State:
        return self.env.step(state, action)

    def model(self, state: State) -> Any:
        return self.env.model(state)

    def data(self, state: State) -> Any:
        return self.env.data(state)

    def scene(self, state: State) -> Scene:
        return self.env.scene(state)

    def with_memory(self, state: State, memory: Any) -> State:
        return self.env.with_memory(state, memory)

    def to_gymnasium_info(self, info: dict[str, Any]) -> dict[str, Any]:
        return self.env.to_gymnasium_info(info)

    @property
    def unwrapped(self) -> Env:
        return self.env.unwrapped

    def remember(self, state: State, memory: Any) -> State:
        """Returns the state with `memory`, any pytree, put aside for this wrapper."""
        return state.replace(wrapped={**state.wrapped, self.depth: memory})

    def recall(self, state: State) -> Any:
        """Returns what this wrapper last put aside with `remember`."""
        return state.wrapped[self.depth]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env!r}>"


def wrapper_chain(env: Any) -> list[Any]:
    """Returns a pure or a Gymnasium environment and all that it wraps, outermost first."""
    is_wrapper = isinstance(env, Wrapper | gymnasium.Wrapper)
    return [env, *wrapper_chain(env.env)] if is_wrapper else [env]

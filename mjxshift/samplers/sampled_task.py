"""One task from a sampler, stepped by hand."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.devices import device_to_keep, on_device, running_on
from mjxshift.errors import UsageError, unknown_name
from mjxshift.rendering.frames import Viewer

_MODES = {"rgb": "rgb_array", "depth": "depth_array", "human": "human"}


class StepResult(NamedTuple):
    """`done` is termination or truncation."""

    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


class CompiledEnv:
    """The compiled functions and the viewers that all of a sampler's tasks share."""

    def __init__(self, env: Env) -> None:
        self.env, self.device, inner = env, device_to_keep(), env.unwrapped

        def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
            return running_on(self.device, jax.jit(function))

        self.reset, self.step = compiled(env.reset), compiled(env.step)
        self.metrics = compiled(inner.metrics)
        self.expert = compiled(lambda state: env.task.query_expert(inner.scene(state)))
        self._viewers: dict[str, Viewer] = {}

    def viewer(self, mode: str, options: Mapping[str, Any]) -> Viewer:
        name = repr((mode, options))
        if name not in self._viewers:
            self._viewers[name] = Viewer(self.env, mode, **options)
        return self._viewers[name]

    def close(self) -> None:
        while self._viewers:
            self._viewers.popitem()[1].close()
        self.env.task.close()


class SampledTask:
    """One running episode, as `next_task` returns it. It keeps its state, and gives NumPy values.

    Attributes:
        task_info: its start, and the name of its `condition` if the sampler has conditions.
        action_space: the task's space of actions.
        observation_space: its space of observations.
        action_names: the names of its actions, if it has such.
        env: the pure environment.
        state: where the episode stands in it.
        cumulative_reward: the sum of the rewards so far.
    """

    def __init__(self, compiled: CompiledEnv, state: State, task_info: dict[str, Any]) -> None:
        self._compiled, self.env, self.state = compiled, compiled.env, state
        self.task_info, self.cumulative_reward, self._steps = task_info, 0.0, 0

    @property
    def action_space(self) -> gymnasium.Space:
        return self.env.action_space

    @property
    def observation_space(self) -> gymnasium.Space:
        return self.env.observation_space

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.env.task.action_names

    def get_observations(self) -> Any:
        """Returns the current observation."""
        return jax.device_get(self.state.obs)

    def step(self, action: Any) -> StepResult:
        """Takes an action or its name, and returns `observation`, `reward`, `done` and `info`."""
        if self.is_done():
            raise UsageError("This task is done. Ask the sampler for its `next_task()`.")
        if isinstance(action, str):
            if action not in self.action_names:
                raise UsageError(unknown_name("action", action, self.action_names))
            action = self.action_names.index(action)
        space = self.action_space
        if isinstance(space, gymnasium.spaces.Discrete) and np.asarray(action) not in space:
            raise UsageError(f"The action must be a whole number in {space}, not {action!r}.")
        self.state = self._compiled.step(self.state, np.asarray(action, space.dtype))
        reward, info = float(self.state.reward), jax.device_get(self.state.info)
        self.cumulative_reward, self._steps = self.cumulative_reward + reward, self._steps + 1
        return StepResult(self.get_observations(), reward, self.is_done(), info)

    def num_steps_taken(self) -> int:
        """Returns the number of steps since the episode began."""
        return self._steps

    def reached_terminal_state(self) -> bool:
        """Whether the task itself has ended the episode, and not the time limit."""
        return bool(self.state.terminated)

    def is_done(self) -> bool:
        """Whether the episode has ended, by the task or by the time limit."""
        return bool(self.state.terminated) or bool(self.state.truncated)

    def metrics(self) -> dict[str, Any]:
        """The task's metrics; none until it is done."""
        found = self._compiled.metrics(self.state) if self.is_done() else {}
        return {name: np.asarray(value).tolist() for name, value in found.items()}

    def query_expert(self) -> tuple[Any, bool]:
        """Returns the expert's action, and whether the expert knows what to do."""
        action, known = self._compiled.expert(self.state)
        return np.asarray(action) if np.ndim(action) else action.item(), bool(known)

    def render(self, mode: str = "rgb", **options: Any) -> np.ndarray | None:
        """`mode` is `rgb`, `depth` or `human`; `options` go to `Viewer`."""
        with on_device(self._compiled.device):
            return self._compiled.viewer(_MODES.get(mode, mode), options).render(self.state)

    def close(self) -> None:
        """Frees what the task holds. The sampler's other tasks open it anew if they need it."""
        self._compiled.close()

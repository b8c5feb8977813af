"""The way into an adapted native task, for shifts on top of it and for `get_adapter`."""

import copy
import dataclasses
from typing import Any

import gymnasium
import numpy as np

from mjxshift.envs.task_info import TaskInfo
from mjxshift.hosted.simulator import Fields, Simulator
from shifts import Context
from shifts.model.fields import get_field


class NativeSimulator(Simulator):
    """`env` is a `GymnasiumEnv`. What is written lasts until its next reset."""

    def __init__(self, env: Any, task_info: TaskInfo) -> None:
        super().__init__(env)
        self._task_info = task_info

    def context(self, outer: gymnasium.Env) -> Context:
        spaces: Any = {
            "observation_space": outer.observation_space,
            "action_space": outer.action_space,
        }
        return dataclasses.replace(self._task_info.context(), pinned=self.env.pins(), **spaces)

    def pytrees(self) -> tuple[Any, Any]:
        return self._task_info.nominal.model, self._task_info.nominal.data

    def read(self, path: str) -> np.ndarray:
        return np.array(get_field(self.env.model, path), float)

    def read_data(self, path: str) -> np.ndarray:
        return np.array(get_field(self.env.data, path))

    def write(self, model: Fields, data: Fields) -> None:
        self.env.write(model, data)

    def __deepcopy__(self, memo: dict[int, Any]) -> "NativeSimulator":
        twin = memo[id(self)] = copy.copy(self)
        twin.env = copy.deepcopy(self.env, memo)
        return twin

    def goal(self) -> np.ndarray | None:
        if not self._task_info.context().has_goal:
            return None
        base = self.env.pure.unwrapped
        return np.asarray(base.task.goal(base.scene(self.env.pure_state)))

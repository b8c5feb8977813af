"""A Playground-style environment as a task."""

import copy
import dataclasses
import functools
import operator
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError
from mjxshift.physics.pytrees import put
from mjxshift.tasks.playground.bridge import run_bridged
from mjxshift.tasks.playground.model import simulated_model
from mjxshift.tasks.playground.scene_physics import ScenePhysics
from mjxshift.tasks.playground.survey import Survey, survey
from mjxshift.tasks.playground.twins import twin_of
from shifts import Writes
from shifts.arguments import convert
from shifts.model.fields import whole_fields


class Surveyed:
    """A copy of an environment, the model that it simulates, and what it needs of the physics."""

    def __init__(self, env: Any) -> None:
        self.env, self.mj_model = twin_of(env, env.mjx_model), simulated_model(env)
        self.survey = survey(self.env, put(self.mj_model))

    def __reduce__(self) -> tuple[Any, ...]:
        return Surveyed, (self.env,)

    def __repr__(self) -> str:
        return type(self.env).__name__


@dataclasses.dataclass(frozen=True, kw_only=True)
class MjxEnvTask(Task):
    """Its `scene.memory` is an `EnvMemory`.

    Attributes:
        frame_skip: must be the physics steps of `action_repeat` of the environment's own steps.
    """

    environment: Surveyed
    action_repeat: int = 1

    start_keys: ClassVar[tuple[str, ...]] = ()
    is_robot: ClassVar[bool] = True
    resets_in_shifted_model: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.frame_skip != self.action_repeat * sum(self._survey.calls):
            raise UsageError(
                f"The control period of {self.environment} is its own. Change `ctrl_dt` in its "
                "config, or give `action_repeat` where the task is made."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return task_of, (
            self.environment,
            self.max_episode_steps,
            self.action_repeat,
            self.is_robot,
        )

    @property
    def _survey(self) -> Survey:
        return self.environment.survey

    def make_model(self) -> mujoco.MjModel:
        return copy.copy(self.environment.mj_model)

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1, 1, (self.environment.env.action_size,), np.float32)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        bridged = ScenePhysics(self._survey, scene, physics, False)
        state = run_bridged(self.environment.env, scene.model, bridged, lambda env: env.reset(key))
        return bridged.ended(state)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        is_one_call = self.action_repeat * len(self._survey.calls) == 1
        if not (is_one_call or physics.substeps is self.frame_skip):
            raise UsageError(
                f"{self.environment} calls the physics several times in a control step, so no "
                "shift can stretch that step. Delay its actuators or its observation instead."
            )
        reward = 0.0
        for _ in range(self.action_repeat):
            scene = self._stepped(ScenePhysics(self._survey, scene, physics, is_one_call), action)
            reward += scene.memory.state["reward"]
        state = scene.memory.state
        return scene, Outcome(reward, state["done"] > 0, _info(state["metrics"]))

    def _stepped(self, bridged: ScenePhysics, action: Any) -> Scene:
        step = operator.methodcaller("step", bridged.state(), jnp.asarray(action))
        return bridged.ended(run_bridged(self.environment.env, bridged.scene.model, bridged, step))

    def observe(self, scene: Scene) -> Any:
        return scene.memory.state["obs"]

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"terminated": scene.memory.state["done"] > 0}

    def reads(self) -> tuple[str, ...]:
        return self._survey.reads

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        return Writes(data=whole_fields(self._survey.blank, self._survey.writes))


def _info(metrics: Mapping[str, Any]) -> dict[str, Any]:
    success = metrics.get("success", metrics.get("reward/success"))
    return dict(metrics) | ({} if success is None else {"success": success > 0})


def task_of(
    surveyed: Surveyed,
    max_episode_steps: int | None,
    action_repeat: int | None,
    is_robot: bool = True,
) -> Task:
    config = getattr(surveyed.env, "_config", {})
    if action_repeat is None and (trained := config.get("action_repeat", 1)) != 1:
        warnings.warn(
            f"Playground's training holds each action of {surveyed} for {trained} steps. Give "
            f"action_repeat={trained} for a policy from there, or action_repeat=1 for the bare "
            "environment that runs now.",
            stacklevel=3,
        )
    repeat = 1 if action_repeat is None else convert("action_repeat", action_repeat, int)
    if repeat < 1:
        raise UsageError(f"'action_repeat' must be 1 or more, not {repeat}.")
    if max_episode_steps is None:
        max_episode_steps = -(-config.get("episode_length", Task.max_episode_steps) // repeat)
    return _named_class(type(surveyed.env).__name__, is_robot)(
        environment=surveyed,
        max_episode_steps=convert("max_episode_steps", max_episode_steps, int),
        action_repeat=repeat,
        frame_skip=repeat * sum(surveyed.survey.calls),
    )


@functools.cache
def _named_class(name: str, is_robot: bool) -> type[MjxEnvTask]:
    """Reports and policies name a task after its class."""
    return type(name, (MjxEnvTask,), {"is_robot": is_robot})

"""A Playground-style environment as a task."""

import dataclasses
import functools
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
from mjxshift.physics.pytrees import INPUT_FIELDS, STATE_FIELDS, put
from mjxshift.tasks.playground.bridge import run_bridged, simulated_model
from mjxshift.tasks.playground.survey import Kept, Survey, survey
from shifts import Writes
from shifts.arguments import convert
from shifts.model.fields import get_fields, set_fields, whole_fields


class Surveyed:
    """An environment, the model that it simulates, and what it needs of the physics."""

    def __init__(self, env: Any) -> None:
        self.env, self.mj_model = env, simulated_model(env)
        self.survey = survey(env, put(self.mj_model))

    def __reduce__(self) -> tuple[Any, ...]:
        return Surveyed, (self.env,)

    def __repr__(self) -> str:
        return type(self.env).__name__


class _ScenePhysics:
    """The engine as the environment sees it: data in, data out. `scene` follows its steps."""

    def __init__(self, survey: Survey, scene: Scene, physics: Physics, is_one_call: bool) -> None:
        self._survey, self._physics, self._is_one_call = survey, physics, is_one_call
        self._given = [*STATE_FIELDS, "ctrl", *survey.writes]
        self.scene = scene

    def blank(self) -> Any:
        return self._survey.blank

    def step(self, data: Any, steps: Any) -> Any:
        self.scene = self._physics.step(self._with(data), None if self._is_one_call else steps)
        return self.shown(self.scene)

    def forward(self, data: Any) -> Any:
        return self.shown(self._physics.forward(self._with(data)))

    def shown(self, scene: Scene) -> Any:
        """The fields that nothing comes of are zero, where a scene's NaN could still spread."""
        inputs = [name for name in INPUT_FIELDS if name not in self._given]
        names = [*self._given, *inputs, *self._survey.reads]
        return set_fields(self._survey.blank, get_fields(scene.data, names))

    def ended(self, state: Any) -> Scene:
        scene = self._with(state.data).with_data(**get_fields(state.data, self._survey.reads))
        kept = jax.tree.map(
            lambda leaf, like: jnp.asarray(leaf, like.dtype), Kept.of(state), self._survey.kept
        )
        return scene.replace(memory=kept)

    def _with(self, data: Any) -> Scene:
        own = self.scene.data
        given = get_fields(data, self._given)
        # What it leaves alone keeps its identity, by which the shifts tell what a task drives.
        return self.scene.with_data(**{n: v for n, v in given.items() if v is not getattr(own, n)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class MjxEnvTask(Task):
    """Its `scene.memory` has the `obs`, `reward`, `done`, `metrics` and `info` of the state.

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

    @property
    def _survey(self) -> Survey:
        return self.environment.survey

    def make_model(self) -> mujoco.MjModel:
        return self.environment.mj_model

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1, 1, (self.environment.env.action_size,), np.float32)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        bridged = _ScenePhysics(self._survey, scene, physics, False)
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
            scene = self._stepped(
                scene, action, _ScenePhysics(self._survey, scene, physics, is_one_call)
            )
            reward += scene.memory.reward
        return scene, Outcome(reward, scene.memory.done > 0, _info(scene.memory.metrics))

    def _stepped(self, scene: Scene, action: Any, bridged: _ScenePhysics) -> Scene:
        # The environment changes the dicts of its state in place, so it gets new ones.
        kept = jax.tree.map(jnp.asarray, scene.memory)
        state = self._survey.kind(data=bridged.shown(scene), **kept._asdict())
        action = jnp.asarray(action)
        return bridged.ended(
            run_bridged(
                self.environment.env, scene.model, bridged, lambda env: env.step(state, action)
            )
        )

    def observe(self, scene: Scene) -> Any:
        return scene.memory.obs

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"terminated": scene.memory.done > 0}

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

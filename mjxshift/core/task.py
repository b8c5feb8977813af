"""What defines a task."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.sensors import SensorLike, read_sensors
from mjxshift.errors import UsageError
from shifts import Parameter, Writes
from shifts.model.parameters import PARAMETERS


class Outcome(NamedTuple):
    """The result of a step, besides the observation. The environment adds the time limit.

    Attributes:
        reward: what the step earned.
        terminated: whether the task has ended, as by a fall or at its goal.
        info: further values by name. `evaluate` reports `success` as a success rate, and `cost` as
            a cost.
        truncated: whether the task cuts the episode short without its having ended.
    """

    reward: Any
    terminated: Any = False
    info: Mapping[str, Any] = {}
    truncated: Any = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """The definition of a task, as pure JAX functions of one episode's `Scene`.

    A subclass is a frozen dataclass, and its fields are the arguments that `load` takes. A MuJoCo
    task defines `make_model` and `judge`, and overrides whatever else differs. A task without a
    MuJoCo model defines `constants`, `variables`, `action_space`, `reset`, `step` and `observe`
    instead.

    Attributes:
        max_episode_steps: the time limit, in control steps.
        frame_skip: the physics steps in a control step.
        start_keys: the names that `start` may hold at a reset, and so what a `TaskSampler` can
            range over.
        score_anchors: the returns that count as a score of 0 and of 100, if there are such.
        action_names: makes the action a number, which stands for the name in that place.
        observes_float64: whether the Gymnasium adapters widen the observation. The task of another
            suite keeps that suite's space, since a saved agent loads only onto an equal one.
        is_robot: whether it simulates real hardware, and so gets a robot's default grid and
            training settings.
        resets_in_shifted_model: whether `reset` is given the model as the shifts will edit it, as
            it must be if it keeps the first observation. Such a `reset` leaves the model alone.
    """

    max_episode_steps: int = 1000
    frame_skip: int = 1

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel")
    score_anchors: ClassVar[tuple[float, float] | None] = None
    action_names: ClassVar[tuple[str, ...]] = ()
    observes_float64: ClassVar[bool] = False
    is_robot: ClassVar[bool] = False
    resets_in_shifted_model: ClassVar[bool] = False

    def make_model(self) -> mujoco.MjModel | None:
        """Returns the nominal MuJoCo model, usually from `load_mjcf`; None if the task has none."""
        return None

    def constants(self) -> Mapping[str, Any]:
        """Without a MuJoCo model: the numbers in `scene.model`, which shifts may edit."""
        return {}

    def variables(self) -> Mapping[str, Any]:
        """Without a MuJoCo model: the arrays in `scene.data`, as they are before a reset."""
        return {}

    def parameters(self) -> Mapping[str, Parameter]:
        """What `dynamics` shifts can address, by name."""
        return {name: Parameter(name) for name in self.constants()} or PARAMETERS

    def control_period(self, mj_model: mujoco.MjModel | None) -> float | None:
        """The seconds in a control step; None if the task has no clock."""
        return None if mj_model is None else mj_model.opt.timestep * self.frame_skip

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        """By default the actuators' control ranges, or a choice among `action_names`."""
        if self.action_names:
            return gymnasium.spaces.Discrete(len(self.action_names))
        bounds = np.where(
            mj_model.actuator_ctrllimited[:, None], mj_model.actuator_ctrlrange, [-np.inf, np.inf]
        )
        low, high = bounds.T.astype(np.float32)
        return gymnasium.spaces.Box(low, high, dtype=np.float32)

    def observation_space(self, sample: Any) -> gymnasium.Space:
        """By default unbounded; `sample` has the shapes and dtypes that `observe` returns."""
        if isinstance(sample, Mapping):
            parts = {name: Task.observation_space(self, part) for name, part in sample.items()}
            for sensor in self._sensors:
                parts |= {name: space for name, space in sensor.spaces().items() if name in parts}
            return gymnasium.spaces.Dict(parts)
        if np.issubdtype(sample.dtype, np.integer):
            limits = np.iinfo(sample.dtype)
            return gymnasium.spaces.Box(limits.min, limits.max, sample.shape, sample.dtype.type)
        return gymnasium.spaces.Box(-np.inf, np.inf, sample.shape, sample.dtype.type)

    def start_values(self, name: str, values: np.ndarray) -> np.ndarray:
        """Checks the values that a sampler lists for a start key, and may turn names to numbers."""
        return values

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        """Returns the `qpos` and `qvel` that the default `reset` starts from."""
        return scene.data.qpos, scene.data.qvel

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        """Returns the scene in which an episode begins. It gets the nominal one; shifts act later.

        Override it to place a goal, edit the model or let things settle. `start` holds what the
        caller has fixed, by the names in `start_keys`. By default it takes `initial_state` and runs
        a forward pass.
        """
        qpos, qvel = self.initial_state(scene, key)
        placed = scene.with_data(qpos=start.get("qpos", qpos), qvel=start.get("qvel", qvel))
        return physics.forward(placed)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        """Returns the scene after one control step, and the step's `Outcome`.

        By default it writes the action to `ctrl`, calls `physics.step`, and asks `judge`. Override
        it if the action is something else.
        """
        after = physics.step(scene.with_data(ctrl=action))
        return after, self.judge(scene, action, after, physics.dt)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        """Returns what the default `step` earned in `dt` seconds, and whether it was the last."""
        raise NotImplementedError(f"{type(self).__name__} must define `judge` or `step`.")

    def observe(self, scene: Scene) -> Any:
        """Returns an array or a dict of arrays; by default the sensors', or `qpos` and `qvel`."""
        if self._sensors:
            return read_sensors(self._sensors, scene)
        return jnp.concatenate([scene.data.qpos, scene.data.qvel])

    def sensors(self) -> Sequence[SensorLike]:
        """Returns the sensors whose readings make up a dict observation. It is called once."""
        return ()

    @functools.cached_property
    def _sensors(self) -> tuple[SensorLike, ...]:
        with jax.ensure_compile_time_eval():
            return tuple(self.sensors())

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        """Returns the entries of `info` at a reset."""
        return {}

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        """Returns numbers that describe a finished episode.

        `evaluate` keeps each as the column `metric/<name>`, and averages it.
        """
        return {}

    def query_expert(self, scene: Scene) -> tuple[Any, Any]:
        """Returns what an expert would do now, and whether it knows; DAgger learns from it."""
        raise UsageError(f"{type(self).__name__} has no expert: it defines no `query_expert`.")

    def training_defaults(self, algo: str, primitive: str | None) -> Mapping[str, Any]:
        """Returns the `steps` and hyperparameters that suit the task better than a learner's own.

        `algo` is a name such as `ppo`. `primitive` is `ProMP`, `DMP` or `ProDMP` if the learner
        chooses the parameters of one, and None if it chooses the task's own actions.
        """
        return {}

    def camera(self) -> Any:
        """Returns the camera that shows the task best; with None, `track` or else the first."""
        return None

    def render(self, scene: Scene, width: int, height: int) -> Any:
        """A task that defines this draws its own (height, width, 3) uint8 picture, in JAX.

        Otherwise a viewer draws the MuJoCo model.
        """
        raise UsageError(f"{type(self).__name__} does not draw itself. Use mjxshift.Viewer.")

    def close(self) -> None:
        """Frees what the task holds outside JAX, such as a file. Most tasks hold nothing."""

    def goal(self, scene: Scene) -> Any:
        """Returns the (2,) point that a maze's agent heads for; None for any other task."""
        return None

    def reads(self) -> tuple[str, ...] | None:
        """The derived fields of the data that the task reads. With None, tracing finds them."""
        return None

    def writes(self, mj_model: mujoco.MjModel) -> Writes | None:
        """The elements that the task writes. With None, tracing finds the fields that hold them."""
        return None

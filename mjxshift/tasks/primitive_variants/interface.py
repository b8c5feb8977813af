"""What a task tells a black box: the state to control, the context, and which plans are valid."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError
from mjxshift.references import import_reference

Bound = tuple[float, float]

_ON_JOINT = int(mujoco.mjtTrn.mjTRN_JOINT)
_SCALAR_JOINTS = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
# What Fancy Gym's wrappers ask of mujoco-py's and of Shimmy's environments.
_OLDER_NAMES: dict[str, Any] = {
    "sim": lambda get: SimpleNamespace(model=get("model"), data=get("data")),
    "control_timestep": lambda get: lambda: get("dt"),
}


class MissingProperty(UsageError, NotImplementedError):
    """Fancy Gym's wrappers raise the second kind."""


class PlanHooks:
    """Both kinds of interface may override these members.

    A plan has T rows of D controlled dimensions. In each hook, `action` is the parameter vector
    before it is clipped.

    Attributes:
        mp_config: Maps `ProMP`, `DMP` or `ProDMP` to the configuration dictionaries in which this
            task departs from that type's defaults.
    """

    mp_config: ClassVar[Mapping[str, Any]] = {}
    observation_space: gymnasium.Space

    @property
    def observation_size(self) -> int:
        return gymnasium.spaces.flatdim(self.observation_space)

    @property
    def context_mask(self) -> np.ndarray:
        """One bool for each entry of the flattened observation: whether the policy sees it.

        By default the policy sees every entry.
        """
        return np.ones(self.observation_size, bool)

    def mask_of(self, *indices: Any) -> np.ndarray:
        """Returns a context mask that holds the given indices and slices."""
        mask = np.zeros(self.observation_size, bool)
        for index in indices:
            mask[index] = True
        return mask

    def set_episode_arguments(self, action: Any, positions: Any, velocities: Any) -> Any:
        """Returns the (T, D) positions and velocities to track in place of the generated ones."""
        return positions, velocities

    def preprocessing_and_validity_callback(
        self, action: Any, positions: Any, velocities: Any, tau_bound: Bound, delay_bound: Bound
    ) -> Any:
        """Returns whether the plan may run, and its positions and velocities."""
        return True, positions, velocities

    def invalid_traj_callback(
        self,
        action: Any,
        positions: Any,
        velocities: Any,
        return_contextual_obs: bool,
        tau_bound: Bound,
        delay_bound: Bound,
    ) -> Any:
        """Returns the obs, reward, terminated, truncated and info of a plan that may not run.

        By default they are zeros, and the episode terminates. The obs is the whole observation, the
        context alone, or one number for every entry. None stands for the task's current
        observation, with a time of 0. A list in info holds a value for each step.
        """
        return 0.0, 0.0, True, False, {}

    @property
    def inspects_plans(self) -> bool:
        """Whether a hook needs the whole plan before it runs."""
        hooks = ("set_episode_arguments", "preprocessing_and_validity_callback")
        return any(getattr(type(self), hook) is not getattr(PlanHooks, hook) for hook in hooks)


class RawInterface(PlanHooks):
    """Tells a black box which state of a native task to control, and what the context is.

    Pass a subclass to `BlackBox`, `make_bb` or `upgrade`. An episode then runs as one compiled
    scan. The methods are traced, so write them with `jax.numpy`. Without overrides, it controls the
    joints that the actuators drive, and the context is the whole observation.
    """

    def __new__(cls, env: Any, *args: Any, **kwargs: Any) -> Any:
        """Around a Gymnasium environment it gives a Gymnasium wrapper, as in Fancy Gym."""
        if isinstance(env, gymnasium.Env):
            bridge = import_reference("mjxshift.adapters.black_box.bridge:NativeBridge")
            return bridge(env, cls, *args, **kwargs)
        return super().__new__(cls)

    def __getnewargs__(self) -> tuple[None]:
        return (None,)

    def __init__(self, env: Env) -> None:
        self.task: Any = env.task
        self.mj_model = env.unwrapped.mj_model
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def current_pos(self, scene: Scene) -> Any:
        """Returns the (D,) positions that the action controls."""
        entries = self.driven_entries[0]
        return scene.data.qpos[entries]

    def current_vel(self, scene: Scene) -> Any:
        """Returns the (D,) velocities that the action controls."""
        entries = self.driven_entries[1]
        return scene.data.qvel[entries]

    @property
    def driven_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each actuator's joint is in `qpos` and in `qvel`."""
        model = self.mj_model
        if model is not None and model.nu and np.all(model.actuator_trntype == _ON_JOINT):
            joints = model.actuator_trnid[:, 0]
            if np.isin(model.jnt_type[joints], _SCALAR_JOINTS).all():
                return model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        raise UsageError(
            f"The actions of {type(self.task).__name__} do not each drive one hinge or slide. "
            "Define `current_pos(self, scene)` and `current_vel(self, scene)` in a subclass of "
            "mjxshift.RawInterface."
        )

    def memory_for_plan(self, scene: Scene, timing: Mapping[str, Any]) -> Any:
        """Returns the task's memory as a plan begins.

        `timing` holds the plan's learned `tau` and `delay`, after clipping.
        """
        return scene.memory

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        """Returns the positions and velocities as the flattened, shifted `obs` reports them.

        Only `measure="observation"` needs it.
        """
        raise UsageError(
            f"With measure='observation', {type(self).__name__} must define "
            "`observed(self, scene, obs)`. Define it, or set measure to 'state'."
        )


class TransparentWrapper(gymnasium.Wrapper):
    """Shows the attributes of all that it wraps, as wrappers did before Gymnasium 1.0."""

    def __getattr__(self, name: str) -> Any:
        # A property whose code raises AttributeError also leads here; its error must not be lost.
        if name == "env" or name.startswith("__") or hasattr(type(self), name):
            return object.__getattribute__(self, name)
        if name in _OLDER_NAMES and not self.env.has_wrapper_attr(name):
            return _OLDER_NAMES[name](self.env.get_wrapper_attr)
        return self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if name not in dir(self) and self.env.set_wrapper_attr(name, value, force=False):
            return True
        return super().set_wrapper_attr(name, value, force=force)


class RawInterfaceWrapper(PlanHooks, TransparentWrapper):  # type: ignore[misc]
    """Tells a black box which state of a Gymnasium environment to control, as in Fancy Gym.

    An episode then runs as a Python loop. What a subclass does not define comes from the
    environment, `current_pos`, `current_vel` and `context_mask` included. `self.data` and
    `self.env.data` both reach through any wrappers.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(TransparentWrapper(env))

    @property
    def context_mask(self) -> np.ndarray:
        if self.env.has_wrapper_attr("context_mask"):
            return self.env.get_wrapper_attr("context_mask")
        return super().context_mask

    @property
    def current_pos(self) -> Any:
        """The (D,) positions that the action controls."""
        return self._required("current_pos", "the positions that the action controls")

    @property
    def current_vel(self) -> Any:
        """The (D,) velocities that the action controls."""
        return self._required("current_vel", "the velocities that the action controls")

    @property
    def dt(self) -> float:
        """The seconds in a control step."""
        return self._required("dt", "the seconds in one step")

    def _required(self, name: str, meaning: str) -> Any:
        if not self.env.has_wrapper_attr(name):
            raise MissingProperty(
                f"{type(self.unwrapped).__name__} has no `{name}`, {meaning}. Define that "
                "property there, or in a subclass of mjxshift.RawInterfaceWrapper."
            )
        return self.env.get_wrapper_attr(name)

    def announce_plan(self, timing: Mapping[str, Any]) -> None:
        """Is called before a plan runs; `timing` holds its learned tau and delay."""

    def observed(self, obs: Any) -> tuple[Any, Any]:
        """Returns the positions and velocities as the flattened, shifted `obs` reports them.

        Only `measure="observation"` needs it.
        """
        raise UsageError(
            f"With measure='observation', {type(self).__name__} must define "
            "`observed(self, obs)`. Define it, or set measure to 'state'."
        )

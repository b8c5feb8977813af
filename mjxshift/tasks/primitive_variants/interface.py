"""What a task tells a black box: the state to control, the context, and which plans are valid."""

from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError

Bound = tuple[float, float]


class PlanHooks:
    """What both kinds of interface may override. `action` is the unclipped parameter vector.

    Attributes:
        mp_config: for `ProMP`, `DMP` or `ProDMP`, this task's departures from the defaults.
    """

    mp_config: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    observation_space: gymnasium.Space

    @property
    def observation_size(self) -> int:
        return gymnasium.spaces.flatdim(self.observation_space)

    @property
    def context_mask(self) -> np.ndarray:
        """One bool for each entry of the flattened observation: whether the policy sees it."""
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
        """Returns the obs, reward, terminated, truncated and info of a plan that may not run."""
        size = np.sum(self.context_mask) if return_contextual_obs else self.observation_size + 1
        return np.zeros(size), 0.0, True, False, {}

    @property
    def inspects_plans(self) -> bool:
        """Whether a hook needs the whole plan before it runs."""
        hooks = ("set_episode_arguments", "preprocessing_and_validity_callback")
        return any(getattr(type(self), hook) is not getattr(PlanHooks, hook) for hook in hooks)


class RawInterface(PlanHooks):
    """The interface of a native task. Its methods are traced, so write them with `jax.numpy`."""

    def __init__(self, env: Env) -> None:
        self.task: Any = env.task
        self.mj_model = env.unwrapped.survey.mj_model  # type: ignore[attr-defined]
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def current_pos(self, scene: Scene) -> Any:
        """Returns the (D,) positions that the action controls."""
        raise UsageError(f"{type(self).__name__} must define `current_pos(self, scene)`.")

    def current_vel(self, scene: Scene) -> Any:
        """Returns their (D,) velocities."""
        raise UsageError(f"{type(self).__name__} must define `current_vel(self, scene)`.")

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        """Returns those positions and velocities as the flattened, shifted `obs` reports them."""
        raise UsageError(
            f"With measure='observation', {type(self).__name__} must define "
            "`observed(self, scene, obs)`. Define it, or set measure to 'state'."
        )


class RawInterfaceWrapper(PlanHooks, gymnasium.Wrapper):  # type: ignore[misc]
    """The interface of a Gymnasium environment, as in Fancy Gym."""

    @property
    def current_pos(self) -> Any:
        """The (D,) positions that the action controls."""
        raise UsageError(f"{type(self).__name__} must define the property `current_pos`.")

    @property
    def current_vel(self) -> Any:
        """Their (D,) velocities."""
        raise UsageError(f"{type(self).__name__} must define the property `current_vel`.")

    @property
    def dt(self) -> float:
        """The seconds in a control step."""
        if not self.env.has_wrapper_attr("dt"):
            raise UsageError(
                f"{type(self.unwrapped).__name__} has no `dt`, the seconds in one step. Define "
                f"it there or in {type(self).__name__}."
            )
        return self.env.get_wrapper_attr("dt")

    def observed(self, obs: Any) -> tuple[Any, Any]:
        """Returns the positions and velocities as the flattened, shifted `obs` reports them."""
        raise UsageError(
            f"With measure='observation', {type(self).__name__} must define "
            "`observed(self, obs)`. Define it, or set measure to 'state'."
        )

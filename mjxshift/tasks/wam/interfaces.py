"""What TableTennis and BeerPong tell a black box, with their primitives' defaults."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.primitive_variants.fancy import observed_angles
from mjxshift.tasks.primitive_variants.interface import Bound, RawInterface
from mjxshift.tasks.wam.table_tennis import NO_LANDING

_TENNIS_GAINS = {
    "p_gains": (0.5, 2.0, 1.0, 2.0, 0.5, 2.0, 0.5),
    "d_gains": (0.05, 0.2, 0.1, 0.2, 0.05, 0.2, 0.05),
}
_STROKE_BOUNDS = {"tau_bound": (0.8, 1.5), "delay_bound": (0.05, 0.15)}
_TIMED_STROKE = {
    "controller_kwargs": _TENNIS_GAINS,
    "phase_kwargs": {"learn_tau": True, "learn_delay": True, **_STROKE_BOUNDS},
}
_TIMING_PENALTY = 3.0
_THROW = {
    "controller_kwargs": {
        "p_gains": (1.5, 5.0, 2.55, 3.0, 2.0, 2.0, 1.25),
        "d_gains": (0.02333333, 0.1, 0.0625, 0.08, 0.03, 0.03, 0.0125),
    },
    "basis_kwargs": {"num_basis": 2, "num_basis_zero_start": 2},
}


class TableTennisInterface(RawInterface):
    """The context is the serve and the goal. A plan must respect the joints' and timing bounds."""

    mp_config: ClassVar[dict[str, Any]] = {
        "ProMP": {
            "controller_kwargs": _TENNIS_GAINS,
            "phase_kwargs": _STROKE_BOUNDS,
            "basis_kwargs": {"num_basis": 3, "num_basis_zero_goal": 1},
            "black_box_kwargs": {"verbose": 2},
        },
        "ProDMP": {
            **_TIMED_STROKE,
            "basis_kwargs": {"num_basis": 3, "alpha": 25},
            "traj_gen_kwargs": {
                "weights_scale": 0.7,
                "auto_scale_basis": True,
                "relative_goal": True,
                "disable_goal": True,
            },
        },
    }

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(np.s_[14:16], np.s_[17:])

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        return obs[:7], obs[7:14]

    def preprocessing_and_validity_callback(
        self, action: Any, positions: Any, velocities: Any, tau_bound: Bound, delay_bound: Bound
    ) -> Any:
        is_timely = _timing_excess(action, tau_bound, delay_bound) == 0
        return is_timely & ~jnp.any(self._joint_excess(positions) > 0), positions, velocities

    def invalid_traj_callback(
        self,
        action: Any,
        positions: Any,
        velocities: Any,
        return_contextual_obs: bool,
        tau_bound: Bound,
        delay_bound: Bound,
    ) -> Any:
        untimely = _TIMING_PENALTY * _timing_excess(action, tau_bound, delay_bound)
        info = {
            "hit_ball": [False],
            "ball_returned_success": [False],
            "land_dist_error": [NO_LANDING],
            "is_success": [False],
            "num_steps": [1],
            "trajectory_length": 1,
        }
        return None, -untimely - self._joint_excess(positions).mean(), True, False, info

    def _joint_excess(self, positions: Any) -> Any:
        low, high = self.mj_model.jnt_range[:7].T
        return jnp.maximum(jnp.maximum(positions - high, low - positions), 0.0)


class ReplannedTennisInterface(TableTennisInterface):
    mp_config: ClassVar = {
        "ProDMP": {
            **_TIMED_STROKE,
            "basis_kwargs": {"num_basis": 2, "alpha": 25},
            "traj_gen_kwargs": {"auto_scale_basis": True},
            "black_box_kwargs": {"replan_every": 50, "max_planning_times": 3},
        }
    }


class BeerPongInterface(RawInterface):
    """The context is the cup's place. The ball is released when the movement ends."""

    mp_config: ClassVar[dict[str, Any]] = {"ProMP": _THROW | {"phase_kwargs": {"learn_tau": True}}}

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(np.s_[-2:])

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        return observed_angles(self.current_pos(scene), obs), obs[14:21]

    def memory_for_plan(self, scene: Scene, timing: Mapping[str, Any]) -> Any:
        throw = scene.memory
        if not (self.task.release_at_tau and "tau" in timing):
            return throw
        # A later plan of the episode must not take the ball back into the hand.
        release_time = jnp.where(scene.t == 0, timing["tau"], throw.release_time)
        return throw._replace(release_time=release_time)


class FixedReleaseInterface(BeerPongInterface):
    mp_config: ClassVar = {"ProMP": _THROW | {"phase_kwargs": {"tau": 0.62}}}


def _timing_excess(action: Any, *bounds: Bound) -> Any:
    """Returns the seconds by which a learned tau and delay, which come first, break bounds."""
    excess = jnp.zeros(())
    learned = (bound for bound in bounds if bound != (-math.inf, math.inf))
    for place, (low, high) in enumerate(learned):
        # The action space has the bounds in float32, and all its members are to pass.
        low, high = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
        excess += jnp.maximum(jnp.maximum(action[place] - high, low - action[place]), 0.0)
    return excess

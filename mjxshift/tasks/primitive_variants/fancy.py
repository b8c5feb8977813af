"""Fancy Gym's reachers, jumpers and throwers each have a ProMP, a DMP and a ProDMP.

- In `SimpleReacher` and `LongSimpleReacher`, the ProMP and the DMP have the gains 0.6 and 0.075.
  The DMP has `weights_scale` 50 and `alpha_phase` 2. The context is the arm's state and the vector
  from the goal to the tip.
- In `ViaPointReacher`, the ProMP and the DMP have the `velocity` controller. The DMP has
  `weights_scale` 50 and `alpha_phase` 2. The context is the vectors from the via point and from the
  goal to the tip.
- In `HoleReacher`, the ProMP and the DMP have the `velocity` controller. The ProMP has
  `weights_scale` 2, and the DMP has 500 and `alpha_phase` 2.5. The context is the arm's state, the
  pit's width and the vector from the goal to the tip.
- In `Reacher5d` and `Reacher7d`, the DMP has `alpha_phase` 2. The context is the goal.
- The jumpers and throwers have the defaults, and control the actuated joints. The context is the
  goal, and in `HopperJump` also the joint angles. Fancy Gym has variants of `HopperJump` alone.

As in Fancy Gym, the ProDMPs of `ViaPointReacher` and `HoleReacher` use the `motor` controller,
although the task's action is a velocity.

Gymnasium's `Reacher-v2`, `-v4` and `-v5` have a ProMP with 6 basis functions and the gains 0.6 and
0.075. Fancy Gym's `Reacher-v2` needs mujoco-py. Here that id runs version 4, which is the same task
on the current bindings.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.primitive_variants.interface import RawInterface

_GENTLE = {"controller_kwargs": {"p_gains": 0.6, "d_gains": 0.075}}
_BY_VELOCITY = {"controller_kwargs": {"controller_type": "velocity"}}


def _dmp(weights_scale: float, alpha_phase: float) -> dict[str, Any]:
    return {
        "traj_gen_kwargs": {"weights_scale": weights_scale},
        "phase_kwargs": {"alpha_phase": alpha_phase},
    }


class ReacherInterface(RawInterface):
    """The observation begins with cos q, sin q, the goal and q̇."""

    mp_config: ClassVar[dict[str, Any]] = {"DMP": _dmp(1, 2)}

    @property
    def context_mask(self) -> np.ndarray:
        n = self.mj_model.nu
        return self.mask_of(np.s_[2 * n : 2 * n + 2])

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        n = self.mj_model.nu
        return observed_angles(self.current_pos(scene), obs), obs[2 * n + 2 : 3 * n + 2]


class GymReacherInterface(ReacherInterface):
    mp_config: ClassVar = {"ProMP": _GENTLE | {"basis_kwargs": {"num_basis": 6}}}


class _PlanarInterface(RawInterface):
    """The context is what varies between episodes."""

    @property
    def context_mask(self) -> np.ndarray:
        mask = self.mask_of(np.s_[:-1])
        mask[: 3 * self.task.n_links] = self.task.random_start
        mask[3 * self.task.n_links : -3] = self.draws_own_entry
        return mask

    @property
    def draws_own_entry(self) -> bool:
        """Whether what the task observes between the arm's state and the goal is random."""
        return True

    def current_pos(self, scene: Scene) -> Any:
        return scene.data["qpos"]

    def current_vel(self, scene: Scene) -> Any:
        return scene.data["qvel"]

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        n = self.task.n_links
        return observed_angles(self.current_pos(scene), obs), obs[2 * n : 3 * n]


class SimpleReacherInterface(_PlanarInterface):
    mp_config: ClassVar = {"ProMP": _GENTLE, "DMP": _GENTLE | _dmp(50, 2)}


class ViaPointReacherInterface(_PlanarInterface):
    mp_config: ClassVar = {"ProMP": _BY_VELOCITY, "DMP": _BY_VELOCITY | _dmp(50, 2)}

    @property
    def draws_own_entry(self) -> bool:
        return self.task.via_target is None


class HoleReacherInterface(_PlanarInterface):
    mp_config: ClassVar = {
        "ProMP": _BY_VELOCITY | {"traj_gen_kwargs": {"weights_scale": 2}},
        "DMP": _BY_VELOCITY | _dmp(500, 2.5),
    }

    @property
    def draws_own_entry(self) -> bool:
        return self.task.hole_width is None


class JumperInterface(RawInterface):
    """The context is the goal."""

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(-1)

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        (in_qpos, in_qvel), hidden = self.driven_entries, self.task.hidden_positions
        return obs[in_qpos - hidden], obs[self.mj_model.nq - hidden + in_qvel]


class HopperJumpInterface(JumperInterface):
    """The context also holds the joint angles, which start at random."""

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(self.driven_entries[0] - self.task.hidden_positions, -1)


def observed_angles(angles: jax.Array, obs: jax.Array) -> jax.Array:
    """Reads the leading cosines and sines, which cannot tell whole turns; `angles` gives those."""
    n = len(angles)
    error = jnp.arctan2(obs[n : 2 * n], obs[:n]) - angles
    return angles + error - 2 * jnp.pi * jnp.round(error / (2 * jnp.pi))

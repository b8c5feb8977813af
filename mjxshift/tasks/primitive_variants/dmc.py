"""The interfaces of the DeepMind Control tasks, with their primitives' defaults."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError
from mjxshift.tasks.primitive_variants.interface import RawInterface, RawInterfaceWrapper


def _config(p: float, d: float, promp_scale: float = 0.2, dmp_scale: float = 500) -> dict[str, Any]:
    gains = {"controller_kwargs": {"p_gains": p, "d_gains": d}}
    dmp = {"traj_gen_kwargs": {"weights_scale": dmp_scale}, "phase_kwargs": {"alpha_phase": 2}}
    return {
        "ProMP": gains | {"traj_gen_kwargs": {"weights_scale": promp_scale}},
        "DMP": gains | dmp,
        "ProDMP": gains,
    }


class _SuiteInterface(RawInterface):
    """The observation begins with the driven joints' positions, and ends with all velocities."""

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        in_qpos, in_qvel = self.driven_entries
        return obs[in_qpos], obs[-self.mj_model.nv :][in_qvel]


class BallInCupInterface(_SuiteInterface):
    mp_config: ClassVar = _config(50, 0.1, promp_scale=1, dmp_scale=10)

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(np.s_[2:4])


class ReacherInterface(_SuiteInterface):
    mp_config: ClassVar = _config(50, 1)

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(np.s_[:4])


class CartpoleInterface(_SuiteInterface):
    mp_config: ClassVar = _config(10, 10)


class ReachSiteInterface(RawInterfaceWrapper):
    """The context is all but the velocities of the arm's and the fingers' joints."""

    mp_config: ClassVar = _config(50, 0.1)

    @property
    def context_mask(self) -> np.ndarray:
        space = self.env.observation_space
        if isinstance(space, gymnasium.spaces.Dict):
            parts: dict[str, Any] = dict(space)
        elif space.shape == self.unwrapped.observation_space.shape:
            parts = self.original.observation_spec()
        else:
            raise UsageError(f"{type(self).__name__} needs the task's own observation: {space}.")
        sizes = [int(np.prod(part.shape)) for part in parts.values()]
        return np.repeat([not name.endswith("joints_vel") for name in parts], sizes)

    @property
    def current_pos(self) -> Any:
        return self.data.qpos

    @property
    def current_vel(self) -> Any:
        return self.data.qvel

"""Ten DeepMind Control tasks have a ProMP and a DMP, whose `alpha_phase` is 2.

| Task | Gains | `weights_scale` of the ProMP | Of the DMP |
|---|---|---|---|
| `ball_in_cup-catch` | 50 and 0.1 | 1 | 10 |
| `manipulation-reach_site_features` | 50 and 0.1 | 0.2 | 500 |
| `reacher-easy`, `reacher-hard` | 50 and 1 | 0.2 | 500 |
| The six `cartpole` tasks | 10 and 10 | 0.2 | 500 |

Under the ids that begin with `dmc_`, the first two have the gains 50 and 1. The ids of `reach_site`
are `dmc_manipulation-reach_site_dmp-v0` and `dm_control_DMP/reach_site_features-v0`, and likewise
for the ProMP. It does not support `measure="observation"`.

These things differ from Fancy Gym on purpose:

- Its DMPs run with an `alpha_phase` of 3, because it misspells the key.
- Its older `dmc_…_promp-v0` ids build a DMP, and its `dmc_reacher-easy_dmp-v0` builds
  `ball_in_cup`. Here each id builds what it names.
- Its context for `reach_site` hides the wrong entries. Here the joint velocities are hidden.
"""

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

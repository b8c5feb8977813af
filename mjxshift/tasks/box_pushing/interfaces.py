"""What BoxPushing tells a black box, with its primitives' defaults."""

from typing import Any, ClassVar

import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.primitive_variants.interface import RawInterface

_ANGLES, _SPEEDS, _BOX, _GOAL = np.s_[:7], np.s_[7:14], np.s_[14:21], np.s_[21:]
_GAINS = {
    "controller_kwargs": {
        "p_gains": (1.2, 1.2, 1.2, 1.2, 0.5, 0.3, 0.1),
        "d_gains": (0.1, 0.1, 0.1, 0.1, 0.06, 0.05, 0.03),
    }
}
_WIDE_BASIS = _GAINS | {"basis_kwargs": {"basis_bandwidth_factor": 2}}


class Interface(RawInterface):
    """The context is the goal and, where those are random, the starts of the arm and the box."""

    mp_config: ClassVar[dict[str, Any]] = {"ProMP": _WIDE_BASIS, "ProDMP": _WIDE_BASIS}

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(_ANGLES, _BOX, _GOAL) if self.task.random_init else self.mask_of(_GOAL)

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        return obs[_ANGLES], obs[_SPEEDS]


class ReplanInterface(Interface):
    """The ProDMP plans four times. As in Fancy Gym, the other two types plan once."""

    mp_config: ClassVar = {
        "ProDMP": _GAINS
        | {
            "traj_gen_kwargs": {
                "weights_scale": 0.3,
                "goal_scale": 0.3,
                "auto_scale_basis": True,
                "disable_goal": True,
            },
            "black_box_kwargs": {
                "replan_every": 25,
                "max_planning_times": 4,
                "condition_on_desired": True,
            },
        }
    }

"""A model in motion, and the states that it visits."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.quiet import quiet_mujoco
from shifts.model.fields import Writes

MOTION = ("qpos", "qvel", "act", "qacc_warmstart")
COMMAND = ("ctrl", "mocap_pos", "mocap_quat")

States = dict[str, np.ndarray]


class Rollout(NamedTuple):
    """A seeded simulation in C MuJoCo.

    Attributes:
        substeps: the physics steps in a control step.
        reset: starts an episode in `data`.
        step: writes a command into `data`, advances it, and says whether the episode is over.
    """

    model: mujoco.MjModel
    data: mujoco.MjData
    substeps: int
    reset: Callable[[], object]
    step: Callable[[], bool]


def visited_states(rollout: Rollout, count: int) -> States:
    """Returns `count` rows of each field: a state, with the command that was given in it.

    They are shuffled, so that the lanes of a vector are as unlike as they get.
    """
    rows, over = [], True
    with quiet_mujoco():
        for _ in range(count):
            if over:
                rollout.reset()
            motion = {name: getattr(rollout.data, name).copy() for name in MOTION}
            over = rollout.step()
            rows.append(motion | {name: getattr(rollout.data, name).copy() for name in COMMAND})
    order = np.random.default_rng(0).permutation(count)
    return {name: np.stack([rows[row][name] for row in order]) for name in MOTION + COMMAND}


def moved_targets(model: mujoco.MjModel) -> Writes:
    """What an engine must be told varies, if it is to follow the commands."""
    masks = {
        "mocap_pos": np.ones((model.nmocap, 3), bool),
        "mocap_quat": np.ones((model.nmocap, 4), bool),
    }
    return Writes({}, masks if model.nmocap else {})

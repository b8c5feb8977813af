"""Moves a robot that has no policy, by random commands about its home pose."""

import mujoco
import numpy as np

from .rollout import Rollout

COMMAND_SECONDS = 0.02
EPISODE_SECONDS = 3.0
# Commands wander: fresh noise at every step would only make a heavy arm tremble in place.
MEMORY_SECONDS = 0.2
# The deviation of a command to a hinge's servo. Any other has a quarter of its range.
SERVO_RADIANS = 0.3
DROP_METRES = 0.5


def random_commands(
    model: mujoco.MjModel, substeps: int, keyframe: int | str = 0, gets_up: bool = False
) -> Rollout:
    """A legged robot's episode ends when it has fallen.

    Args:
        keyframe: the home pose. A model without keyframes starts at `qpos0`.
        gets_up: the robot is dropped any way up instead, and its episode goes on.
    """
    data, random = mujoco.MjData(model), np.random.default_rng(0)
    legged = model.jnt_type[0] == int(mujoco.mjtJoint.mjJNT_FREE)
    key = model.key(keyframe).id if model.nkey else -1
    mujoco.mj_resetDataKeyframe(model, data, key)
    home, height, spread = data.ctrl.copy(), data.qpos[2], _spread(model)
    held = max(substeps, round(COMMAND_SECONDS / model.opt.timestep))
    kept = np.exp(-held * model.opt.timestep / MEMORY_SECONDS)
    noise = np.zeros(model.nu)

    def reset() -> None:
        mujoco.mj_resetDataKeyframe(model, data, key)
        noise[:] = 0.0
        if legged:
            data.qpos[:2] += random.uniform(-0.5, 0.5, 2)
            turn = random.normal(size=4) * (1 if gets_up else np.array([1, 0, 0, 1]))
            mujoco.mju_mulQuat(data.qpos[3:7], turn / np.linalg.norm(turn), data.qpos[3:7].copy())
        if gets_up:
            data.qpos[2] = DROP_METRES

    def has_fallen() -> bool:
        upright = 1 - 2 * np.sum(data.qpos[4:6] ** 2)
        return upright < 0.5 or data.qpos[2] < height / 2

    def step() -> bool:
        noise[:] = kept * noise + np.sqrt(1 - kept**2) * random.normal(size=model.nu)
        data.ctrl = np.clip(home + spread * noise, *model.actuator_ctrlrange.T)
        mujoco.mj_step(model, data, held)
        return data.time >= EPISODE_SECONDS or (legged and not gets_up and has_fallen())

    return Rollout(model, data, substeps, reset, step)


def _spread(model: mujoco.MjModel) -> np.ndarray:
    servo = model.actuator_biasprm[:, 1] < 0
    servo &= model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    servo[servo] = model.jnt_type[model.actuator_trnid[servo, 0]] == int(
        mujoco.mjtJoint.mjJNT_HINGE
    )
    return np.where(servo, SERVO_RADIANS, np.ptp(model.actuator_ctrlrange, axis=1) / 4)

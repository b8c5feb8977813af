"""The torque that a DC motor has left at a speed."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts.base import Shift
from shifts.context import Context
from shifts.drive import Drive
from shifts.errors import ShiftError
from shifts.model.fields import Writes, set_fields
from shifts.modes.actuator.chosen import (
    Chosen,
    choose_forces,
    clamped_controls,
    has_bias,
    is_affine,
    joint_of,
)
from shifts.pytree import Constant, static
from shifts.registry import register_mode


class TorqueSpeed(Shift):
    """Narrows the `forcerange` of the motors that have one, before each physics step.

    No engine can give another one a range. While such a motor is past the curve, it gets a gain
    and a bias that make its force the curve's.

    Attributes:
        stall: None for each motor's own peak.
        motors: a record for each, as `_motors` makes them.
        masks: the fields that are written, each with its elements.
    """

    stage = 1
    speed: Any
    stall: Any
    motors: Constant = static()
    masks: tuple[tuple[str, Constant], ...] = static()

    def writes(self) -> Writes:
        return Writes({field: mask.array for field, mask in self.masks})

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        motors, model = self.motors.array, drive.model
        rows, gear = motors["row"], model.actuator_gear[motors["output"], 0]
        # Forces and speeds are the actuator's from here on, as `forcerange` is.
        leverage = jnp.where(gear == 0, 1, gear)
        share = drive.data.qvel[motors["dof"]] * jnp.sign(gear) / self.speed
        share *= jnp.maximum(drive.strength, 0)
        if self.stall is None:
            backwards, forwards = self._peaks(model, leverage)
        else:
            backwards, forwards = -self.stall / jnp.abs(leverage), self.stall / jnp.abs(leverage)
        least, most = backwards * jnp.maximum(1 + share, 0), forwards * jnp.maximum(1 - share, 0)

        gains, biases = model.actuator_gainprm[rows], model.actuator_biasprm[rows]
        command = drive.ctrl[motors["control"]]
        within = jnp.clip(command, *model.actuator_ctrlrange[motors["control"]].T)
        state = drive.data.qpos[motors["position"]], drive.data.qvel[motors["dof"]]
        bias = biases[:, 0] + gear * (biases[:, 1] * state[0] + biases[:, 2] * state[1])
        asked = gains[:, 0] * jnp.where(motors["is_clamped"], within, command)
        asked += jnp.where(motors["has_bias"], bias, 0)
        given = jnp.clip(asked, least, most)
        is_past = given != asked
        gain_left = jnp.where(motors["has_bias"], 0, given / jnp.where(is_past, asked, 1))
        constant = jnp.zeros_like(biases).at[:, 0].set(given)
        written = {
            "actuator_forcerange": jnp.clip(model.actuator_forcerange[rows].T, least, most).T,
            "actuator_gainprm": gains * jnp.where(is_past, gain_left, 1)[:, None],
            "actuator_biasprm": jnp.where(is_past[:, None], constant, biases),
        }
        values = {}
        for field, mask in self.masks:
            live = getattr(model, field)
            values[field] = jnp.where(mask.array, live.at[rows].set(written[field]), live)
        return drive.replace(model=set_fields(drive.model, values), steps=1), memory

    def _peaks(self, model: Any, gear: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the largest force backwards and forwards that each motor's limits allow."""
        motors = self.motors.array
        gain = model.actuator_gainprm[motors["row"], :1]
        ranges = {
            "has_range": model.actuator_forcerange[motors["row"]],
            "has_joint_range": model.jnt_actfrcrange[motors["joint"]] / gear[:, None],
            "has_top_command": model.actuator_ctrlrange[motors["control"]] * gain,
        }
        lows = [jnp.where(motors[name], ends.min(1), -jnp.inf) for name, ends in ranges.items()]
        highs = [jnp.where(motors[name], ends.max(1), jnp.inf) for name, ends in ranges.items()]
        return jnp.minimum(jnp.stack(lows).max(0), 0), jnp.maximum(jnp.stack(highs).min(0), 0)


@register_mode("actuator", "torque_speed")
def torque_speed(
    context: Context, no_load_speed: float, stall_torque: float | None = None, index: Any = "all"
) -> Shift:
    """Caps a motor's torque at `stall_torque` * max(0, 1 - s * v / `no_load_speed`).

    v is the joint's speed in the torque's direction before each physics step, so braking is not
    weakened. Units are the joint's: N m and rad/s, or N and m/s. `stall_torque` defaults to the
    peak that the model's limits allow, and those limits still hold.

    It takes an actuator that alone drives a hinge or a slide joint, and one with dynamics needs a
    `forcerange`. It calls the engine for each physics step.
    """
    for name, number in (("no_load_speed", no_load_speed), ("stall_torque", stall_torque)):
        if number is not None and number < np.finfo(np.float32).tiny:
            raise ShiftError(f"{name!r} must be positive; it is {number}.")
    chosen = choose_forces(context, index)
    chosen.require(_drives_one_axis, "actuators that each drive a hinge or a slide joint alone")
    chosen.require(_can_be_capped, "motors, servos without dynamics, or a 'forcerange'")
    motors = _motors(chosen)
    has_peak = motors["has_range"] | motors["has_joint_range"] | motors["has_top_command"]
    if stall_torque is None and not has_peak.all():
        raise ShiftError(f"Give 'stall_torque': nothing limits {chosen.names(~has_peak)}.")
    masks, unranged = [], ~motors["has_range"]
    for field, which, columns in (
        ("actuator_forcerange", ~unranged, 2),
        ("actuator_gainprm", unranged, 1),
        ("actuator_biasprm", unranged & motors["has_bias"], 3),
    ):
        mask = np.zeros(getattr(chosen.model, field).shape, bool)
        mask[motors["row"][which], :columns] = True
        masks += [(field, Constant(mask))] if which.any() else []
    return TorqueSpeed(no_load_speed, stall_torque, Constant(motors), tuple(masks))


def _motors(chosen: Chosen) -> np.ndarray:
    model, rows = chosen.model, chosen.rows
    joints, controls = model.actuator_trnid[rows, 0], model.actuator_ctrladr[rows]
    is_clamped, biased = clamped_controls(model)[controls], chosen.each(has_bias)
    columns = {
        "row": np.array(rows),
        "control": controls,
        "output": model.actuator_outadr[rows],
        "joint": joints,
        "position": model.jnt_qposadr[joints],
        "dof": model.jnt_dofadr[joints],
        "is_clamped": is_clamped,
        "has_bias": biased,
        "has_range": model.actuator_forcelimited[rows].astype(bool),
        "has_joint_range": model.jnt_actfrclimited[joints].astype(bool),
        "has_top_command": is_clamped & chosen.each(_is_direct) & ~biased,
    }
    return np.rec.fromarrays(list(columns.values()), names=list(columns))  # type: ignore[call-overload,no-any-return]


def _drives_one_axis(model: mujoco.MjModel, row: int) -> bool:
    joint = joint_of(model, row)
    axes = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
    drivers = sum(joint_of(model, other) == joint for other in range(model.nactuator))
    return joint is not None and model.jnt_type[joint] in axes and drivers == 1


def _is_direct(model: mujoco.MjModel, row: int) -> bool:
    """Whether the force follows from the present control, position and speed."""
    is_stateless = not (model.actuator_actnum[row] or model.actuator_delay[row])
    return is_affine(model, row) and is_stateless


def _can_be_capped(model: mujoco.MjModel, row: int) -> bool:
    has_range = model.actuator_forcelimited[row] and model.actuator_ctrlnum[row]
    return bool(has_range) or _is_direct(model, row)

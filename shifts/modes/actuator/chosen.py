"""The actuators that a shift acts on, and what kind each one is."""

import dataclasses
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from shifts.context import Context
from shifts.doubts.actuators import _is_led_by_mocap
from shifts.doubts.case import listed
from shifts.errors import ShiftError
from shifts.model.entities import select_rows, shown_names
from shifts.model.flags import is_disabled
from shifts.pytree import Constant

Test = Callable[[mujoco.MjModel, int], Any]

_GAIN, _BIAS, _DYN = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtDyn


@dataclasses.dataclass(frozen=True)
class Chosen:
    """`rows` are the actuators of a shift's `index`."""

    model: mujoco.MjModel
    rows: list[int]

    @property
    def controls(self) -> Constant:
        """The entries of `ctrl` that are theirs; an actuator may have none, or several."""
        owners = np.repeat(np.arange(self.model.nactuator), self.model.actuator_ctrlnum)
        return Constant(np.flatnonzero(np.isin(owners, self.rows)))

    def each(self, test: Test) -> np.ndarray:
        return np.array([bool(test(self.model, row)) for row in self.rows])

    def names(self, which: np.ndarray) -> str:
        shown = shown_names(self.model, "actuator")
        return listed([shown[row] for row in np.compress(which, self.rows)])

    def require(self, test: Test, need: str, remedy: str = "") -> None:
        """Refuses those that fail the test. `need` completes 'It needs'."""
        if (unfit := ~self.each(test)).any():
            remedy = remedy or ("" if unfit.all() else "Name only the others in 'index'.")
            raise ShiftError(f"It needs {need}, unlike {self.names(unfit)}. {remedy}".rstrip())


def choose(context: Context, index: Any) -> Chosen:
    model = context.mj_model
    if model is None or not model.nactuator:
        raise ShiftError(
            "It acts on the actuators of a MuJoCo model, and this task has none. The targets "
            "'action' and 'latency' act on any task's action."
        )
    chosen = Chosen(model, select_rows(model, "actuator", index))
    if context.found(_is_led_by_mocap) and len(chosen.rows) == model.nactuator:
        context.warn(
            f"It acts only on {chosen.names(np.ones(model.nactuator, bool))}: a mocap body pulls "
            "the robot along by a weld, which is no actuator. The targets 'action' and 'latency' "
            "act on the whole action."
        )
    if (off := chosen.each(_is_disabled)).all() or (off.any() and str(index) != "all"):
        context.warn(f"It has no effect on {chosen.names(off)}, which the model disables.")
    return chosen


def choose_controls(context: Context, index: Any) -> Chosen:
    """For a mode that acts on `ctrl`."""
    chosen = choose(context, index)
    chosen.require(lambda model, row: model.actuator_ctrlnum[row], "actuators that take a control")
    if context.driven and "ctrl" not in context.driven:
        context.warn(
            "This task's action does not go to `ctrl`, which is all that the mode changes."
        )
    return chosen


def choose_forces(context: Context, index: Any) -> Chosen:
    """For a mode that changes the force of actuators."""
    chosen = choose(context, index)
    chosen.require(
        lambda model, row: not _compensates_gravity(model, row),
        "actuators whose joints do not add gravity compensation to their force (actuatorgravcomp)",
    )
    return chosen


def check_not_negative(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 0:
            raise ShiftError(f"{name!r} cannot be negative; it is {number}.")


def fixed_or_drawn(
    name: str, fixed: float | None, low: float | None, high: float | None
) -> tuple[float, float | None]:
    """Returns `(fixed, None)` or `(low, high)`, whichever was given. `low` defaults to 0."""
    check_not_negative(**{name: fixed}, low=low, high=high)
    if fixed is not None and low is None and high is None:
        return fixed, None
    if fixed is not None or high is None:
        raise ShiftError(f"Give either {name!r}, or 'low' and 'high' for a draw in each episode.")
    if (low := low or 0.0) > high:
        raise ShiftError(f"'low' ({low}) is above 'high' ({high}).")
    return low, high


def joint_of(model: mujoco.MjModel, row: int) -> int | None:
    on_joints = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    return int(model.actuator_trnid[row, 0]) if model.actuator_trntype[row] in on_joints else None


def is_affine(model: mujoco.MjModel, row: int) -> bool:
    """Whether the force is a fixed gain times the input, plus terms in the length and speed."""
    return bool(
        model.actuator_plugin[row] < 0
        and model.actuator_gaintype[row] == int(_GAIN.mjGAIN_FIXED)
        and model.actuator_biastype[row] in (int(_BIAS.mjBIAS_NONE), int(_BIAS.mjBIAS_AFFINE))
    )


def has_bias(model: mujoco.MjModel, row: int) -> bool:
    return bool(model.actuator_biastype[row] != int(_BIAS.mjBIAS_NONE))


def takes_position(model: mujoco.MjModel, row: int) -> bool:
    """Whether its one control is the target of a position servo."""
    if model.actuator_gaintype[row] in (int(_GAIN.mjGAIN_PID), int(_GAIN.mjGAIN_DCMOTOR)):
        return bool(model.actuator_ctrlspec[row] == int(mujoco.mjtCtrlInput.mjINPUT_POS))
    passes_on = (_DYN.mjDYN_NONE, _DYN.mjDYN_FILTER, _DYN.mjDYN_FILTEREXACT)
    is_stiff = has_bias(model, row) and model.actuator_biasprm[row, 1] < 0
    return is_affine(model, row) and is_stiff and model.actuator_dyntype[row] in map(int, passes_on)


def clamped_controls(model: mujoco.MjModel) -> np.ndarray:
    """Returns (nu,), whether MuJoCo keeps each control within its range."""
    return model.actuator_ctrllimited.astype(bool) & (not is_disabled(model, "CLAMPCTRL"))


def _compensates_gravity(model: mujoco.MjModel, row: int) -> bool:
    joint = joint_of(model, row)
    return joint is not None and bool(model.jnt_actgravcomp[joint] and model.body_gravcomp.any())


def _is_disabled(model: mujoco.MjModel, row: int) -> bool:
    group = int(model.actuator_group[row])
    is_in_group = 0 <= group <= 30 and model.opt.disableactuator >> group & 1
    return bool(is_in_group) or is_disabled(model, "ACTUATION")

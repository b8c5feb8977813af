"""The checks of a mode's params that several modes make."""

import mujoco

from shifts.context import Context
from shifts.errors import ShiftError


def check_not_negative(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 0:
            raise ShiftError(f"{name!r} cannot be negative; it is {number}.")


def check_order(low: float, high: float, upper: str = "high") -> None:
    """`upper` is the name of the param that `high` was given as."""
    if low > high:
        raise ShiftError(f"'low' ({low}) is above {upper!r} ({high}).")


def mujoco_model(context: Context) -> mujoco.MjModel:
    if context.mj_model is None:
        raise ShiftError("It needs a MuJoCo task, and this task has no MuJoCo bodies.")
    return context.mj_model

"""What all delays share: their histories, and the checks of their params."""

from typing import Any

import jax
import jax.numpy as jnp

from shifts.base import Frame
from shifts.context import Context
from shifts.errors import ShiftError

MAX_DELAY = 4096
"""In control steps."""
MAX_HISTORY = 2**24
"""How many numbers one episode may remember."""
SHORT_HISTORY = 16

Stepped = tuple[Frame, Any]


def history_length(steps: float, size: int, smallest: int) -> int:
    """Returns a history length of at least `steps`, rounded up so that sweeps share a program."""
    if steps > MAX_DELAY:
        raise ShiftError(f"A delay can last {MAX_DELAY} control steps; this one lasts {steps:g}.")
    if steps * size > MAX_HISTORY:
        raise ShiftError(
            f"A delay can store {MAX_HISTORY} numbers; this one needs {steps:g} times {size}."
        )
    capacity = smallest
    while capacity < steps:
        capacity *= 2
    return capacity


def pushed(history: jax.Array, newest: Any) -> jax.Array:
    """Returns `history`, which is newest first, with one more entry."""
    return jnp.concatenate([jnp.asarray(newest, history.dtype)[None], history])


def ignore_schedule(context: Context) -> None:
    if context.schedule is not None:
        context.warn("This delay ignores its schedule; only substep and interp follow one.")


def is_redrawn(context: Context, resample: str | None) -> bool:
    if resample not in (None, "step", "episode", "reset"):
        context.warn(f"'resample: {resample}' means once per episode; the alternative is 'step'.")
    return resample == "step"


def check_range(low: float, high: float) -> None:
    if low < 0:
        raise ShiftError(f"'low' cannot be negative; it is {low}.")
    if low > high:
        raise ShiftError(f"'low' ({low}) is above 'high' ({high}).")


def check_steps(steps: int) -> None:
    if steps < 0:
        raise ShiftError(f"'steps' cannot be negative; it is {steps}.")

"""An amount that is fixed, or drawn once for an episode."""

from typing import Any

import jax

from shifts import draws
from shifts.base import SignalShift
from shifts.errors import ShiftError
from shifts.modes.checks import check_not_negative, check_order


class OfAmount(SignalShift):
    """Its amount is `low` or, with `high`, a uniform draw between the two."""

    low: Any
    high: Any

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.high is not None

    def amount(self, key: jax.Array) -> Any:
        return self.low + (self.high - self.low) * draws.uniform(key) if self.random else self.low


def fixed_or_drawn(
    name: str, fixed: float | None, low: float | None, high: float | None
) -> tuple[float, float | None]:
    """Returns `(fixed, None)` or `(low, high)`, whichever was given. `low` defaults to 0."""
    check_not_negative(**{name: fixed}, low=low, high=high)
    if fixed is not None and low is None and high is None:
        return fixed, None
    if fixed is not None or high is None:
        raise ShiftError(f"Give either {name!r}, or 'low' and 'high' for a draw in each episode.")
    check_order(low or 0.0, high)
    return low or 0.0, high

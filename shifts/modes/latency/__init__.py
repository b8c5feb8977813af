"""The `latency` target: late actions, observations and rewards, and a jittering control period."""

from shifts.modes.latency.actions import ActionDelay
from shifts.modes.latency.observations import ObservationDelay
from shifts.modes.latency.periods import Substep
from shifts.modes.latency.rewards import delay

__all__ = ["ActionDelay", "ObservationDelay", "Substep", "delay"]

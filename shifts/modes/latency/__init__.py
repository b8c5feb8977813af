"""The `latency` target: late actions, observations and rewards, and a jittering control period.

`fixed` and `buffer` delay the whole action, and refuse `keys`, `slice` and `index`. `observation`
and `interp` delay the observation or [a part of it](#parts-of-an-observation). Until a late reading
exists, the policy sees the episode's first. A delay can last 4,096 control steps, and can store
16,777,216 numbers for an episode.
"""

from shifts.modes.latency.actions import ActionDelay
from shifts.modes.latency.observations import ObservationDelay
from shifts.modes.latency.periods import Substep
from shifts.modes.latency.rewards import delay

__all__ = ["ActionDelay", "ObservationDelay", "Substep", "delay"]

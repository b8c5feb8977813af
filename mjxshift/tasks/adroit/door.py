"""AdroitHandDoor: undo a latch and swing a door open with a hand of 24 joints."""

from typing import Any, Literal

import gymnasium

from mjxshift.errors import UsageError, unknown_name
from mjxshift.tasks.workarounds import repair_robotics

_IDS = {"dense": "AdroitHandDoor-v1", "sparse": "AdroitHandDoorSparse-v1"}


def make(reward_type: Literal["dense", "sparse"] = "dense", **kwargs: Any) -> gymnasium.Env:
    """Returns Gymnasium-Robotics' own environment; `kwargs` go to `gymnasium.make`."""
    if reward_type not in _IDS:
        raise UsageError(unknown_name("reward_type", reward_type, _IDS))
    repair_robotics()
    return gymnasium.make(_IDS[reward_type], **kwargs)

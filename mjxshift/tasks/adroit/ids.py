"""The ids of the Adroit door task."""

from mjxshift.tasks.registry import Entry

_DOOR = "mjxshift.tasks.adroit.task:Door"

TASKS = {
    "AdroitHandDoor-v1": Entry(_DOOR, extra="robotics", score_anchors=(-56.51, 2880.57)),
    "AdroitHandDoorSparse-v1": Entry(_DOOR, {"reward_type": "sparse"}, extra="robotics"),
}

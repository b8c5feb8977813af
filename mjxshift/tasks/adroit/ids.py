"""The ids of the Adroit door task."""

from mjxshift.tasks.registry import Entry

_MAKE = "mjxshift.tasks.adroit.door:make"

TASKS = {
    "AdroitHandDoor-v1": Entry(
        _MAKE, hosted=True, extra="robotics", score_anchors=(-56.51, 2880.57)
    ),
    "AdroitHandDoorSparse-v1": Entry(
        _MAKE, {"reward_type": "sparse"}, hosted=True, extra="robotics"
    ),
}

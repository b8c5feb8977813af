"""The ids of Gymnasium's MuJoCo tasks."""

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.gym"

TASKS = {
    "Hopper-v5": Entry(f"{_HERE}.planar:Hopper"),
    "Hopper-v4": Entry(f"{_HERE}.planar_v4:HopperV4"),
    "Walker2d-v5": Entry(f"{_HERE}.planar:Walker2d"),
    "Walker2d-v4": Entry(f"{_HERE}.planar_v4:Walker2dV4"),
    "HalfCheetah-v5": Entry(f"{_HERE}.planar:HalfCheetah"),
    "HalfCheetah-v4": Entry(f"{_HERE}.planar_v4:HalfCheetahV4"),
}

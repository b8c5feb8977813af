"""The ids of Gymnasium's MuJoCo tasks."""

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.gym"

# For each task, the modules of its versions 5 and 4.
_MODULES = {
    "Hopper": ("planar", "planar_v4"),
    "Walker2d": ("planar", "planar_v4"),
    "HalfCheetah": ("planar", "planar_v4"),
    "Ant": ("ant", "ant"),
    "Humanoid": ("humanoid", "humanoid"),
    "HumanoidStandup": ("humanoid", "humanoid"),
    "Swimmer": ("swimmer", "swimmer"),
    "Reacher": ("reacher", "reacher"),
    "InvertedPendulum": ("pendulums", "pendulums"),
    "InvertedDoublePendulum": ("pendulums", "pendulums"),
}

TASKS = {
    task_id: Entry(f"{_HERE}.{factory}")
    for name, (v5, v4) in _MODULES.items()
    for task_id, factory in ((f"{name}-v5", f"{v5}:{name}"), (f"{name}-v4", f"{v4}:{name}V4"))
} | {
    "Pusher-v5": Entry(f"{_HERE}.pusher:Pusher"),
    "Pusher-v5s": Entry(f"{_HERE}.pusher:HeavyPusher"),
}

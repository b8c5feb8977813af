"""The ids of the point mazes."""

from mjxshift.tasks.registry import Entry

# The name of each layout in Gymnasium-Robotics, and the time limit.
_MAZES = {"UMaze": ("U_MAZE", 300)} | {
    f"{name}{variant}": (f"{layout}{variant.upper()}", steps)
    for name, layout, steps in (
        ("Open", "OPEN", 300),
        ("Medium", "MEDIUM_MAZE", 600),
        ("Large", "LARGE_MAZE", 800),
    )
    for variant in ("", "_Diverse_G", "_Diverse_GR")
}

# RobustRLlib measured these with `reset_target`, so they count goals reached.
_ANCHORS = {"UMaze": (0.23, 5.5), "Open": (0.0, 3.28)}

TASKS = {
    f"PointMaze_{name}{suffix}-v3": Entry(
        "mjxshift.tasks.maze.point_maze:PointMaze",
        {"maze_map": layout, "max_episode_steps": steps, "reward_type": reward_type},
        extra="robotics",
        score_anchors=_ANCHORS.get(name + suffix),
    )
    for name, (layout, steps) in _MAZES.items()
    for suffix, reward_type in (("", "sparse"), ("Dense", "dense"))
}

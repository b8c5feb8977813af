"""In Gymnasium-Robotics' point mazes a ball is driven to a goal. They need the extra `robotics`.

An id names a layout, as in `PointMaze_UMaze-v3`. The layouts are `Open`, `UMaze`, `Medium` and
`Large`, and all but `UMaze` also come with `_Diverse_G` or `_Diverse_GR`. The reward is 1 within
0.45 m of the goal. With `Dense` before the version, it is `exp(-distance)` instead.

The observation is a dict of `observation`, `achieved_goal` and `desired_goal`, and
`info["success"]` tells whether the ball is at the goal. `start` takes `goal` as a point, or
`goal_cell` and `reset_cell` as a row and a column. These are the arguments:

- `continuing_task=False` ends the episode when the goal is reached.
- `reset_target=True` moves a goal elsewhere once it is reached. RobustRLlib's maze results, and the
  score anchors of `Open` and `UMaze`, count goals reached, so pass this to compare with them.
- `maze_map` replaces the layout. It is rows of 1 (wall), 0 (empty), `r` (start), `g` (goal) and `c`
  (either).
"""

"""In Fancy Gym's BoxPushing, a Panda arm pushes an open box of 2 kg to a pose on a table.

It pushes with a rod that starts inside the box. The action is the seven joints' torques in tens of
N m, on top of those that hold the arm. The holding torques come from the model in force, so they
follow a shifted mass of the arm. An episode has 100 steps of 0.02 s. It succeeds, and terminates,
if the box ends within 5 cm and 0.5 rad of the goal.

Every id charges for torque, for the joint limits, and for the rod's place and tilt. Besides that:

- `BoxPushingDense-v0` charges for the box's errors at every step.
- `BoxPushingTemporalSparse-v0` charges for those errors and for the arm's speed at the last step.
- `BoxPushingTemporalSpatialSparse-v0` pays a bonus at the last step if the box is within 10 cm.

`BoxPushingRandomInitDense-v0` and so on are the same with `random_init=True`, which starts the box
anywhere. `start` takes `box` and `goal`, each a position and a quaternion. Unless it also has
`qpos`, Fancy Gym's inverse kinematics put the rod into the box. The goal's marker is a mocap body,
so its place is in `data.mocap_pos`.

For shifts, the box is the body `box_0`, and its friction on the table is that of the geom
`box_floor`. That geom has priority, so the table's own friction does not act on it.

**Primitive variants**

Each id has a ProMP, a DMP and a ProDMP, as in `BoxPushingDenseProMP-v0`. The context is the goal's
pose, and with `random_init` also the joint angles and the box's pose. The ProMP and the ProDMP have
`basis_bandwidth_factor` 2, `p_gains` (1.2, 1.2, 1.2, 1.2, 0.5, 0.3, 0.1) and `d_gains` (0.1, 0.1,
0.1, 0.1, 0.06, 0.05, 0.03).

The three ids without `RandomInit` also have `Replan` variants, such as
`fancy_ProDMP/BoxPushingDenseReplan-v0`. That ProDMP plans every 25 steps from the desired state,
with the same gains, `weights_scale` 0.3, `auto_scale_basis` and `disable_goal`. As in Fancy Gym,
the ProMP and the DMP of that name have their type's defaults, and plan once.

**What differs from Fancy Gym**

- The angle between two orientations is zero where rounding puts their product above 1. Fancy Gym
  gives NaN.
- With another `max_episode_steps`, the last step is that of the time limit. In Fancy Gym it stays
  the 100th.
- The replanning ProDMP has no `goal_offset`, which Fancy Gym sets and ignores.
"""

"""In Fancy Gym's AirHockey, a robot with a mallet hits a puck at the far goal, or stops a shot.

The robot is a planar arm (`3dof`) or a KUKA iiwa (`7dof`). A step is 20 ms, and an episode has at
most 500. There is no opponent: `AirHockey-tournament-v0`, a match between two agents, is refused.

- In `AirHockey-3dof-hit-v0` and `AirHockey-3dof-defend-v0`, the (2, 3) action is the joints' angles
  and velocities at the step's end. There are 12 observations and no reward.
- `AirHockey-7dof-hit-v0` and `AirHockey-7dof-defend-v0` have a (2, 7) action of the same kind, 20
  observations and no reward.
- In the 2023 variants, `AirHockey-7dof-hit-airhockit2023-v0` and
  `AirHockey-7dof-defend-airhockit2023-v0`, the action is 6 changes of the planned velocities, in
  units of 0.1 rad/s. There are 37 observations and a shaped reward, and a violated constraint ends
  the episode.

A controller tracks the set-points at 1 kHz. It keeps the nominal model of the arm, so a shift of
mass or gear is an error that it has to work against. Actuator shifts act on its torques. Under a
shifted timestep or period, the set-points are interpolated over the step's new length.

`info` has `success`, `jerk` and `constraints_value`, in which a value above 0 is a violation.
`env_info` describes the table, the robot and the constraints, as the challenge's agents expect.
`start` takes `puck_pos` (x, y) and `puck_vel` (x, y, spin) in the table's frame.

**Arguments**

- `interpolation_order` (3) says what the action holds. With 1 or 2 it is angles, with 3, 4 or -1
  also velocities, and with 5 also accelerations. With None it is all three for each physics step,
  as (20, 3, joints). The 2023 variants take 3, 4 and -1.
- `moving_init` says whether the puck of a hitting task starts moving. It is true, except for
  `3dof`.
- `noise` (false) adds errors of 1 mm and 0.1 m/s to the puck that a 2023 variant observes.
- `horizon` is the step at which a 2023 variant terminates: 500, or 200 for the defence. In the
  other tasks it is only shown in `env_info`, as `gamma` is.
- `native_ccd` (false) takes MuJoCo's current convex collider, as Fancy Gym's code does on MuJoCo
  4.2.

By default the tasks keep the convex collider of MuJoCo 2.3.3, by disabling `nativeccd` and
`multiccd`. Once the mallet is 3 mm into the flat puck, the current collider pushes the puck
downwards, where it cannot go. A shot at the iiwa's mallet then keeps 19% of its speed instead of
35%. With the older collider, rebounds on MuJoCo 4.2 are those of 2.3.3 to 0.1% of the shot's speed.
The `mjx` engines have colliders of their own, and have not been compared.

**What differs from Fancy Gym**

- The defence's `success` is true only at the last step, if the puck is slower than 0.1 m/s along
  the table. In Fancy Gym it is true whenever a shot flies through the robot's half, so a robot that
  does nothing always succeeds.
- The 2023 variants charge for a violated constraint. Fancy Gym pays the same amount as a positive
  reward.
- They compute `success` and `constraints_value` from the puck and the joints, without noise. Fancy
  Gym reads the wrong entries of the observation.
- They leave the caller's action alone. Fancy Gym divides it by 10 in place.
- With `interpolation_order=None` there is an action space, which Fancy Gym lacks.
- The arguments `viewer_params`, `debug` and `env_mode` are not taken.

One slip is kept, because policies have been trained with it. The controller that levels the iiwa's
mallet squares the entries of a matrix where it should square the matrix.
"""

"""Fancy Gym's reachers, jumpers and throwers need no extra and no download.

An id is a name below with `-v0`, as in `Reacher5d-v0`, or in the newer spelling
`fancy/Reacher5d-v0`. In all of them `start` takes `qpos`, `qvel` and `goal`.

These planar arms have no MuJoCo model, and run for 200 steps of 0.01 s. A `dynamics` shift edits
their constants `link_length` and `actuator_gear`, which are one number for each link and 1 by
default. Their `start` also takes `random_start`.

- `SimpleReacher` and `LongSimpleReacher` drive 2 or 5 links by torque, and must end at the goal.
- `ViaPointReacher` must pass a via point and then end at the goal. `start` takes `via_point`.
- `HoleReacher` must reach the floor of a pit without a collision. `start` takes `hole_x`,
  `hole_width` and `hole_depth`.

The others run on the fused engine:

| Task | Steps | Seconds in a step | Aim |
|---|--:|--:|---|
| `Reacher5d`, `Reacher7d`, and both with `Sparse` | 200 | 0.02 | Hold the fingertip at the goal |
| `HopperJump`, `HopperJumpSparse` | 250 | 0.008 | Jump high and land on the goal |
| `HopperJumpOnBox` | 250 | 0.008 | Land on a box |
| `HopperThrow` | 250 | 0.008 | Head a ball to the goal's distance |
| `HopperThrowInBasket` | 250 | 0.008 | Head a ball into a basket |
| `AntJump` | 200 | 0.05 | Jump to the goal's height |
| `HalfCheetahJump` | 100 | 0.05 | Jump to the goal's height |
| `Walker2DJump` | 300 | 0.008 | Jump to the goal's height |

The goal of `HopperJumpOnBox` is the box's far edge, and `start` also takes it as `box_x`. That of
`HopperThrowInBasket` is the basket's near edge, or `basket_x`.

**What differs from Fancy Gym**

- `ViaPointReacher` pays the control cost, less the squared distance to the via point at step 101
  and to the goal at step 200. Fancy Gym pays minus infinity on every step without a collision.
- `HoleReacher` with the `vel_acc` reward charges the distance and the penalty at a collision. In
  Fancy Gym a collision before the last step is free.
- In `Reacher7d` the goal stays where the context says. In Fancy Gym one beyond ±0.27 drifts
  inwards.
- The first observation of a jump or a throw shows this episode's goal. Except in `HopperJump`,
  Fancy Gym shows the previous episode's.
- In `HopperJump`, a landing exactly on the goal counts. In Fancy Gym it counts as no landing.
- In `HopperJumpOnBox`, the hopper is on the box when the foot's middle is over it, within 2 cm of
  its resting height. Fancy Gym tests a region beyond the box and below a resting foot.
  `min_distance` is measured to 0.15 m beyond the far edge in both.
- In `HopperThrowInBasket`, distance is measured to the basket's middle, and a ball that is inside
  and below 0.15 m is a hit. Fancy Gym measures to a point outside the basket, 0.35 m farther, and
  counts a ball that rests in the basket as a miss.
- The time limit of `Walker2DJump` truncates the episode. In Fancy Gym it terminates it.
- An argument that has no effect, such as a jump's `reset_noise_scale`, is an error. Fancy Gym
  accepts it.
- The geom margins of the jumpers and throwers are halved. Current MuJoCo adds the margins of two
  geoms in contact, where Fancy Gym's MuJoCo 2.3.3 takes the larger.
"""

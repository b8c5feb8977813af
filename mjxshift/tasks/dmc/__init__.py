"""The DeepMind Control tasks need the extra `dmc`.

The suite's tasks, `dmc:domain-task`, are native and last 1000 steps. The manipulation tasks,
`dmc:manipulation-name`, are hosted and last 250. With a seed, a hosted task or an original gives
the first episode of the suite's environment built with that seed.

The observation is one vector, which holds the suite's readings in the suite's order. With
`flat_observation=False`, or under Fancy Gym's newer spelling `dm_control/domain-task-v0`, it is
their dict. The `_vision` tasks always observe a dict, with a picture in it.

Only drawing needs OpenGL: a hosted task's `render`, the hills of `quadruped-escape`, and the
`_vision` tasks. Without a display, install EGL or OSMesa, and set `MUJOCO_GL=egl` or
`MUJOCO_GL=osmesa`.

**Starts and arguments**

- Where there is a target, `start` takes its place as `goal`. In `manipulator` that is x, z and the
  turn about y, and in `stacker` it is x and z.
- `manipulator` has the arguments `use_peg` and `insert`, and `stacker` has `n_boxes`, from 1 to 4.
- In `point_mass-hard`, `start` takes the `directions` of the motors.
- In `quadruped`, `start` takes `act`, and for `escape` also `bumps`, the (30, 30) factors of the
  terrain's height. `walk` and `run` have the argument `desired_speed`.
- In `dog`, `start` takes `act`. All its tasks but `fetch` have the argument `move_speed`.
- `humanoid_CMU` has the arguments `move_speed` and `pure_state`.
- `lqr` has the arguments `n_bodies` and `n_actuators`.

**Limits**

- The actions of `lqr` are bounded only by ±1e10, so give a learner narrower bounds.
- `quadruped-escape` draws its terrain at each reset, so its state holds 160 kB for each episode. It
  runs on a CPU only.
- The dog's kernel takes about 80 s to compile, and that of `humanoid_CMU` 25 s. They are then in
  the cache. `engine="mujoco"` starts at once, and is about a third as fast.
- In `stack_2_of_3_bricks_random_order`, `stack_3_bricks_random_order` and
  `reassemble_5_bricks_random_order`, a different brick is fixed in each episode. A shift that names
  one brick's joint may therefore act on another's.

**What differs from the suite**

- The suite's `lqr` has no time limit, and draws its springs when it is built. Here it has the usual
  1000 steps, and always the springs of seed 0.
- In `insert_ball` and `insert_peg`, a prop that starts at its target fits exactly, and in the suite
  rounding decides whether that start is rejected. Here it is kept as often as there, 29% and 49% of
  the time, wherever the target is.
- The suite reads the dog's first forces with the motors off. So `data.act` is 0 until the first
  step, while the observation shows the activations that were drawn.
- The native `humanoid` leaves out the sensors that no task reads.
"""

"""The black box behaves as Fancy Gym's does, apart from these differences, which are deliberate.

**Configuration**

- An unknown key, such as `weight_scale` or `goal_offset`, is an error that suggests the nearest
  key. Fancy Gym ignores it.
- `relative_goal` is applied, to a DMP too. Fancy Gym ignores it.
- `learn_sub_trajectories=False` changes nothing. In Fancy Gym it makes tau a parameter.
- `learn_alpha_phase` with a ProDMP is an error. In Fancy Gym it adds a parameter with no effect.
- An `action_dim` other than the task's is an error. The Python loop warns first, and raises the
  error at the reset. Fancy Gym accepts it.
- `traj_gen_kwargs["duration"]` is ignored in both, but here with a warning if it is not the plan's.
- The `time_limit` of `make_bb` sets the episode's length. Fancy Gym only compares it with
  `traj_gen_kwargs["duration"]`.
- `make_bb` leaves the caller's dictionaries and list alone. Fancy Gym changes them.

**Plans**

- A ProDMP continues past five times tau, where Fancy Gym raises an error in mid-episode.
- Many narrow Gaussians, such as a ProDMP's 30, give a finite plan. Fancy Gym gives NaN.
- Fancy Gym skews a ProDMP's time slightly if the table's `dt` does not divide tau. Here it is not
  skewed.
- With a non-zero `init_vel` before the delay has passed, the plan holds its position and then
  starts from rest. Fancy Gym raises an error.

**Episodes**

- The default `invalid_traj_callback` ends the episode with no reward. Fancy Gym's raises an error.
- Values in `info` such as `x_pos` are each step's own. In Fancy Gym they view the simulator's
  memory, and so are the same at every step.
- `env.do_replanning`, `env.duration`, `env.traj_gen.tau` and the black box's other settings are
  only for reading, and `traj_gen` shows only the timing.
"""

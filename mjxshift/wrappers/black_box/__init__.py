"""A black box is a step-based task whose action is the parameter vector of a movement primitive.

One step clips the parameters to the action space, makes a plan of at most 1,000,000 rows, and
tracks it. The controller's output is clipped to the task's action space, and the plan stops at the
step that ends the episode.

With replanning or sub-trajectories there is no context mask. The observation is then the task's
whole observation, followed by the share of the time limit that has passed. A replanned movement
continues its phase, and keeps the tau, delay and alpha_phase that the episode's first plan learned.

What `info` holds depends on `verbose` in `black_box_kwargs`:

- At every level, `trajectory_length` is the number of control steps that ran.
- At 0, each key of the task's own `info` has its last value, or the one for the whole plan. From 1
  on, it has its value at each step.
- At 2, `step_actions`, `step_observations` and `step_rewards` hold each step's clipped action,
  whole observation and reward. `positions` and `velocities` hold the whole plan.

In an environment from `load`, or a native vector environment, the values for each step are arrays
as long as the plan, with zeros after the last step that ran. Under `jit`, those that you do not
read cost neither time nor memory. There `success`, `is_success` and `cost` are one value for the
whole plan, and their steps are under `step_success` and so on. A Gymnasium environment gives lists
of `trajectory_length` entries, with None where a hosted task left a key out.
"""

"""The Fetch arm of Gymnasium-Robotics has four tasks with goals. They need the extra `robotics`.

The ids are `FetchReach-v4`, `FetchPush-v4`, `FetchSlide-v4` and `FetchPickAndPlace-v4`, and `-v3`
is another spelling of each. The reward is -1 until the goal is within the argument
`distance_threshold` (0.05 m), and 0 there. With `Dense` before the version, or with
`reward_type="dense"`, it is minus the distance.

The action is 4 numbers from -1 to 1. Three move the gripper's target by up to 5 cm in x, y and z,
and the fourth opens the fingers, in `FetchPickAndPlace` only. The observation is a dict of
`observation` (25 numbers, or 10 in `FetchReach`), `achieved_goal` and `desired_goal`. An episode
has 50 steps of 0.04 s, and `info` has `is_success`. `start` takes the positions `goal` and, where
there is one, `object`.

The arm has no motors, but is pulled towards its target. So the parameter `actuator_gear`, with no
`index` or with `all`, is the 5 cm gain of the command. The fingers' motors in `FetchPickAndPlace`
are `finger_gear`.

`env.task.compute_reward(achieved, desired)` takes goals with any leading axes. NumPy arrays give a
NumPy array, and it also works under `jit`. It is the task's own reward, without reward shifts.

**What differs from Gymnasium-Robotics**

The native tasks load the original's model files.

- The arm settles into its starting pose in the nominal model, and shifts act after that.
- A sensor is added to the model, whose `sensor_cutoff` holds the command's gain.
"""

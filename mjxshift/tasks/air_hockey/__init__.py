"""Fancy Gym's AirHockey: a robot with a mallet hits a puck at the goal, or stops one."""

"""Fancy Gym's BoxPushing: a Panda arm pushes an open box to a pose with a rod."""

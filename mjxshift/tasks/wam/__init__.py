"""Fancy Gym's tasks for the Barrett WAM arm: table tennis and beer pong."""

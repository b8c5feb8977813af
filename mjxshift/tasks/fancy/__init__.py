"""Fancy Gym's own tasks."""

"""Gymnasium's classic control tasks, which need no physics engine."""

"""Gymnasium's classic control tasks have no MuJoCo model, and need no physics engine.

They are `CartPole-v1`, `Pendulum-v1`, `Acrobot-v1`, `MountainCar-v0` and
`MountainCarContinuous-v0`. A `dynamics` shift edits their constants, such as `gravity` or `length`.
`start` takes `state`, or the options of Gymnasium's `reset`.
"""

"""The `actuator` target: what happens to `ctrl` and to the motors, below the task.

These modes act between the task and its physics; see [the guide](actuators.md). `index` [chooses
the actuators](#choosing-what-an-edit-changes). Where `low` and `high` replace an amount, `weak`
draws a value for each actuator, and `delay`, `lag` and `backlash` draw one for all of `index`. A
delay or a lag keeps its seconds under a shifted `timestep` and under `latency`/`substep`. Physics
that runs during a task's reset is not shifted.

They work on a native MuJoCo task, also if it calls `physics.step` several times in a control step.
They are refused if the task calls it inside a `scan`, `cond` or `jit` of its own, or steps one
scene twice. They also work on a hosted task that steps by `MujocoEnv.do_simulation`, although a
`mj_forward` that the task runs afterwards computes forces from the `ctrl` that it sent. Any other
hosted task, a task without a MuJoCo model, and `shifts.build` refuse them.

`weak`, `dead` and `torque_speed` change the force, and refuse a joint with `actuatorgravcomp`.
`weak` and `dead` also refuse an actuator with an `ff` input, and one that a plugin or a callback
computes.
"""

from shifts.modes.actuator.commands import Backlash, CommandBias, Lag
from shifts.modes.actuator.delay import CommandDelay
from shifts.modes.actuator.failures import Weak
from shifts.modes.actuator.torque_speed import TorqueSpeed

__all__ = ["Backlash", "CommandBias", "CommandDelay", "Lag", "TorqueSpeed", "Weak"]

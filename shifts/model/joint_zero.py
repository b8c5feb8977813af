"""What to write so that a joint reads more than its true position, and nothing else changes.

This is how much more a hinge or a slide reads than its true position, as after a bad calibration.
It is 0 in the model, so add to it or set it. The joint's stops and its spring stay where they
physically are. An episode starts at the task's own readings, so the true starting pose is off by
the offset.
"""

from collections.abc import Iterator

import mujoco

from shifts.model.slots import Term

_HAVE_ENCODERS = [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)]


def zero_terms(model: mujoco.MjModel, joint: int) -> Iterator[Term]:
    """MuJoCo moves a joint by `qpos - qpos0`, but measures its stops and its spring in `qpos`."""
    if model.jnt_type[joint] not in _HAVE_ENCODERS:
        return
    for field in ("qpos0", "qpos_spring"):
        yield Term(field, (model.jnt_qposadr[joint],), 1.0)
    for side in (0, 1) if model.jnt_limited[joint] else ():
        yield Term("jnt_range", (joint, side), 1.0)

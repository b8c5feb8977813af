"""The switches in a model's options."""

import mujoco


def is_disabled(model: mujoco.MjModel, *flags: str) -> bool:
    """Whether one of the flags turns its feature off: `GRAVITY` stands for `mjDSBL_GRAVITY`."""
    bits = sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")) for flag in flags)
    return bool(model.opt.disableflags & bits)


def is_overridden(model: mujoco.MjModel) -> bool:
    """Whether all contacts take their parameters from the options."""
    return bool(model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE))

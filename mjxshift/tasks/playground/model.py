"""The MuJoCo model that moves as an environment's MJX model does."""

import copy
import dataclasses
from typing import Any

import mujoco
import numpy as np

from mjxshift.tasks.playground.bridge import refuse

# MuJoCo trusts these summaries where MJX looks at the geoms and sites themselves, so an edit after
# compiling acts in MJX alone until they are renewed.
_SHORTCUTS = """
    body_contype body_conaffinity body_margin body_sameframe geom_sameframe site_sameframe
    geom_rbound geom_aabb bvh_aabb
""".split()  # noqa: SIM905


def simulated_model(env: Any) -> mujoco.MjModel:
    """Returns `mj_model`, with the values of `mjx_model` where only one of them was edited."""
    model = copy.copy(env.mj_model)
    for own, simulated in ((model, env.mjx_model), (model.opt, env.mjx_model.opt)):
        for field in dataclasses.fields(simulated):
            value, old = getattr(simulated, field.name), getattr(own, field.name, None)
            if field.name == "signature":
                continue
            if not (isinstance(old, np.ndarray | int | float) and np.size(old)):
                continue
            if np.size(value) != np.size(old):
                refuse(env, f"has an `mjx_model` and an `mj_model` unlike in {field.name}")
            value = np.reshape(np.asarray(value), np.shape(old))
            # The doubles stay wherever MJX has only rounded them.
            if np.any(differs := value != np.asarray(old).astype(value.dtype)):
                new = np.where(differs, value, old)
                setattr(own, field.name, new if new.ndim else new.item())
    renewed = copy.copy(model)
    try:
        mujoco.mj_setConst(renewed, mujoco.MjData(renewed))
    except mujoco.FatalError as error:
        refuse(env, f"edits its compiled model in a way that MuJoCo cannot follow ({error})")
    for name in _SHORTCUTS:
        setattr(model, name, getattr(renewed, name))
    return model

"""The nominal MJX model and data, around which an episode's own leaves are put."""

import copy
import dataclasses
import warnings

import jax
import mujoco
import numpy as np

from shifts.model.fields import get_field, set_fields
from shifts.model.local import make_data, put_model
from shifts.model.mjx_import import mjx

STATE_FIELDS = (
    "time",
    "qpos",
    "qvel",
    "act",
    "qacc_warmstart",
    "history",
    "plugin_state",
    "plastic",
)
INPUT_FIELDS = (
    "ctrl",
    "qfrc_applied",
    "xfrc_applied",
    "mocap_pos",
    "mocap_quat",
    "eq_active",
    "userdata",
)


class Data(mjx.Data):
    """`mjx.Data` with the fields that tasks read and that MJX keeps inside its implementation."""

    cinert: jax.Array
    cfrc_ext: jax.Array
    subtree_linvel: jax.Array
    subtree_angmom: jax.Array
    ten_velocity: jax.Array
    actuator_velocity: jax.Array


class FlexModel(mjx.Model):
    """`mjx.Model` with the friction of flexes, for C MuJoCo to be given."""

    flex_friction: jax.Array


ADDED_FIELDS = tuple(Data.__annotations__)
DERIVED_FIELDS = tuple(
    field.name
    for field in dataclasses.fields(Data)
    if field.name not in (*STATE_FIELDS, *INPUT_FIELDS, "_impl")
)


@dataclasses.dataclass(frozen=True)
class Pytrees:
    """`model` and `data` are committed to no device, so any program may close over them.

    The derived fields of `data` are NaN: code that reads one that no engine was asked for then
    fails visibly. `refusal` is why `mjx.step` cannot step these pytrees, if it cannot.
    """

    mj_model: mujoco.MjModel
    model: mjx.Model
    data: mjx.Data
    refusal: str | None


def put(mj_model: mujoco.MjModel) -> Pytrees:
    refusal = None
    with jax.ensure_compile_time_eval(), warnings.catch_warnings():
        # It concerns the JAX implementation's mesh collider, which runs only when asked for.
        warnings.filterwarnings("ignore", "Mesh .* has a coplanar face")
        try:
            accepted = equivalent_for_mjx(mj_model)
            model, data = put_model(accepted, impl="jax"), make_data(accepted, impl="jax")
        except NotImplementedError as error:
            refusal = str(error).removesuffix(".")
            model, data = _plain_pytrees(mj_model)
        model, data = jax.tree.map(np.asarray, (model, data))
        blank = mujoco.MjData(mj_model)
        added = {name: getattr(blank, name).astype(data.qpos.dtype) for name in ADDED_FIELDS}
        data = Data(**vars(data), **added)
        if mj_model.nflex:
            friction = mj_model.flex_friction.astype(data.qpos.dtype)
            model = FlexModel(**vars(model), flex_friction=friction)
        unknown = {name: np.full_like(get_field(data, name), np.nan) for name in DERIVED_FIELDS}
        model, data = jax.device_put((model, set_fields(data, unknown)))
    return Pytrees(mj_model, model, data, refusal)


def equivalent_for_mjx(mj_model: mujoco.MjModel) -> mujoco.MjModel:
    """Drops what MJX refuses although the motion does not depend on it."""
    model = copy.copy(mj_model)
    model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)
    # Both solvers minimise the same cost.
    if model.opt.solver == int(mujoco.mjtSolver.mjSOL_PGS):
        model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    bits = mujoco.mjtDisableBit
    if model.opt.disableflags & (int(bits.mjDSBL_CONTACT) | int(bits.mjDSBL_CONSTRAINT)):
        model.geom_contype[:] = model.geom_conaffinity[:] = 0
    return model


def _plain_pytrees(mj_model: mujoco.MjModel) -> tuple[mjx.Model, mjx.Data]:
    """Returns pytrees that only hold fields, for a model that MJX's own physics cannot run."""
    accepted = copy.copy(mj_model)
    accepted.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    accepted.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    accepted.opt.enableflags = 0
    model, data = put_model(accepted, impl="cpp"), make_data(accepted, impl="cpp")
    # Their pointers would dangle, and would make every process's program different.
    return (
        model.replace(_impl=jax.tree.map(np.zeros_like, model._impl)),
        data.replace(_impl=jax.tree.map(np.zeros_like, data._impl)),
    )

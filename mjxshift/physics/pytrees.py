"""The nominal MJX model and data, around which an episode's own leaves are put."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import mujoco
import numpy as np

from mjxshift.errors import UsageError
from shifts.model.fields import get_field, set_fields
from shifts.model.flags import is_overridden
from shifts.model.local import make_data, put_model
from shifts.model.mjx_import import mjx
from shifts.model.parameters import PARAMETERS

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
POSE_FIELDS = frozenset(
    """xpos xquat xmat xipos ximat xanchor xaxis geom_xpos geom_xmat site_xpos site_xmat cam_xpos
    cam_xmat subtree_com cinert cdof ten_length""".split()  # noqa: SIM905
)
KINEMATIC_FIELDS = POSE_FIELDS.union(
    """actuator_length cvel cdof_dot ten_velocity actuator_velocity subtree_linvel
    subtree_angmom""".split()  # noqa: SIM905
)


class Data(mjx.Data):
    """`mjx.Data` with the fields that tasks read and that MJX keeps inside its implementation."""

    cinert: jax.Array
    cfrc_ext: jax.Array
    subtree_linvel: jax.Array
    subtree_angmom: jax.Array
    ten_velocity: jax.Array
    actuator_velocity: jax.Array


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
    fails visibly. `refusal` is why `mjx.step` cannot step these pytrees, if it cannot. `foreign`
    are the fields that a shift can write and that were added to `model`; only C MuJoCo reads them.
    """

    mj_model: mujoco.MjModel
    model: mjx.Model
    data: mjx.Data
    refusal: str | None
    foreign: tuple[str, ...]


def put(mj_model: mujoco.MjModel) -> Pytrees:
    refusal = None
    with jax.ensure_compile_time_eval():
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
        foreign = _foreign_fields(mj_model, model)
        for path in foreign:
            model = with_field(model, path, np.asarray(get_field(mj_model, path), data.qpos.dtype))
        unknown = {name: np.full_like(get_field(data, name), np.nan) for name in DERIVED_FIELDS}
        model, data = jax.device_put((model, set_fields(data, unknown)))
    return Pytrees(mj_model, model, data, refusal, foreign)


def with_field(node: Any, path: str, value: Any) -> Any:
    """Returns one of MJX's pytrees with a leaf that its class lacks, or takes for structure."""
    name, _, rest = path.partition(".")
    if rest:
        return node.replace(**{name: with_field(getattr(node, name), rest, value)})
    kind: type = type(node)
    return _extended(kind, name)(**vars(node) | {name: value})


@functools.cache
def _extended(kind: type, name: str) -> type:
    return type(kind.__name__, (kind,), {"__annotations__": {name: jax.Array}})


def _foreign_fields(mj_model: mujoco.MjModel, model: mjx.Model) -> tuple[str, ...]:
    paths = {path for one in PARAMETERS.values() for path in (one.field, *one.also_scales)}
    own = {*vars(model), *(f"opt.{name}" for name in vars(model.opt))}
    # The options hold a contact's parameters in every model, and they act in few.
    unused = set() if is_overridden(mj_model) else {"opt.o_friction", "opt.o_solref"}
    return tuple(p for p in sorted(paths - own - unused) if np.size(get_field(mj_model, p)))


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


def shaped_like(nominal: Any, fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    fitted = {}
    for path, value in fields.items():
        like = get_field(nominal, path)
        if np.size(value) != like.size:
            raise UsageError(f"{path} must have the shape {like.shape}, not {np.shape(value)}.")
        fitted[path] = np.array(value, like.dtype).reshape(like.shape)
    return fitted

"""What `mj_setConst` derives from a model, computed in JAX. MJX does not refresh these itself."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts.model.local import make_data
from shifts.model.mjx_import import mjx

_POSE_INPUTS = frozenset({"qpos0", "body_pos", "body_quat", "jnt_pos", "jnt_axis", "site_pos"})
_INERTIA_INPUTS = frozenset(
    {"body_mass", "body_inertia", "body_ipos", "body_iquat", "dof_armature", "tendon_armature"}
)
SHAPE_INPUTS = frozenset({"geom_size", "hfield_size"})
SET_CONST_INPUTS = _POSE_INPUTS | _INERTIA_INPUTS | SHAPE_INPUTS
"""The fields on which derived constants depend in any model."""

_WRAP_INPUTS = frozenset({"geom_size", "geom_pos", "geom_quat"})
_TRANSMISSION_INPUTS = frozenset({"actuator_gear", "actuator_cranklength", "site_quat"})
_OTHER_INPUTS = frozenset({"actuator_armature", "wrap_prm"})
REFRESH_INPUTS = SET_CONST_INPUTS | _WRAP_INPUTS | _TRANSMISSION_INPUTS | _OTHER_INPUTS
"""The fields after whose change the derived constants must be refreshed, in some models or all."""

BOUND_FIELDS = ("geom_rbound", "geom_aabb")

_GEOM, _WRAP = mujoco.mjtGeom, mujoco.mjtWrap
_STRAIGHT = [int(kind) for kind in (_WRAP.mjWRAP_JOINT, _WRAP.mjWRAP_PULLEY, _WRAP.mjWRAP_SITE)]
# MuJoCo's mark on a lone body that slides along its own axes. Its weights are 1 / mass, with no
# averaging over the axes and no armature.
ONLY_SLIDES = 2


def derived_fields(mj_model: mujoco.MjModel, changed: Collection[str]) -> tuple[str, ...]:
    """Returns the model fields that depend on the fields in `changed`."""
    fields: list[str] = []
    if _weight_inputs(mj_model).intersection(changed):
        fields += ["body_invweight0", "dof_invweight0", "dof_M0", "actuator_acc0"]
        fields += ["tendon_invweight0", "tendon_length0"]
    if _POSE_INPUTS.intersection(changed):
        fields.append("eq_data")
    if "body_mass" in changed:
        fields.append("body_subtreemass")
    if SHAPE_INPUTS.intersection(changed):
        fields += BOUND_FIELDS
    return tuple(field for field in fields if getattr(mj_model, field).size)


def _weight_inputs(m: mujoco.MjModel) -> frozenset[str]:
    """Returns the fields that reach the motion through inverse weights and lengths at rest."""
    inputs = _POSE_INPUTS | _INERTIA_INPUTS | _OTHER_INPUTS
    if not np.isin(m.wrap_type, _STRAIGHT).all():
        inputs |= _WRAP_INPUTS
    if m.actuator_armature.any():
        inputs |= {"actuator_gear"}
    # Only a muscle reads `actuator_acc0`, from which it takes its peak force.
    gains, biases = mujoco.mjtGain, mujoco.mjtBias
    if int(gains.mjGAIN_MUSCLE) in m.actuator_gaintype or (
        int(biases.mjBIAS_MUSCLE) in m.actuator_biastype
    ):
        inputs |= _TRANSMISSION_INPUTS
    return inputs


def set_const(model: mjx.Model, fields: Collection[str]) -> mjx.Model:
    """Returns `model`, which must be of the JAX implementation, with `fields` derived anew."""
    values = {}
    if set(fields).intersection(BOUND_FIELDS):
        values.update(geom_bounds(model))
    if set(fields).difference(BOUND_FIELDS):
        with jax.default_matmul_precision("highest"):
            values.update(_at_reference_pose(jax.tree.map(jnp.asarray, model)))
    return model.replace(**{field: values[field] for field in fields})


def geom_bounds(model: mjx.Model) -> dict[str, jax.Array]:
    """Returns `geom_rbound` and `geom_aabb` for the sizes of primitives and height fields."""
    size = jnp.asarray(model.geom_size)
    x, y = size[:, 0], size[:, 1]
    shapes = {
        _GEOM.mjGEOM_SPHERE: (x, jnp.stack([x, x, x], 1)),
        _GEOM.mjGEOM_CAPSULE: (x + y, jnp.stack([x, x, x + y], 1)),
        _GEOM.mjGEOM_CYLINDER: (jnp.hypot(x, y), jnp.stack([x, x, y], 1)),
        _GEOM.mjGEOM_ELLIPSOID: (size.max(1), size),
        _GEOM.mjGEOM_BOX: (jnp.linalg.norm(size, axis=1), size),
    }
    radius, boxes = jnp.asarray(model.geom_rbound), jnp.reshape(model.geom_aabb, (-1, 6))
    half_extent = boxes[:, 3:]
    for shape, (shape_radius, shape_extent) in shapes.items():
        is_shape = model.geom_type == int(shape)
        radius = jnp.where(is_shape, shape_radius, radius)
        half_extent = jnp.where(is_shape[:, None], shape_extent, half_extent)
    boxes = jnp.concatenate([boxes[:, :3], half_extent], 1)
    for geom in np.flatnonzero(model.geom_type == int(_GEOM.mjGEOM_HFIELD)):
        x, y, top, base = model.hfield_size[model.geom_dataid[geom]]
        radius = radius.at[geom].set(jnp.sqrt(x**2 + y**2 + jnp.maximum(top, base) ** 2))
        boxes = boxes.at[geom].set(jnp.array([0, 0, (top - base) / 2, x, y, (top + base) / 2]))
    return {"geom_rbound": radius, "geom_aabb": boxes.reshape(model.geom_aabb.shape)}


def _at_reference_pose(model: mjx.Model) -> dict[str, jax.Array]:
    subtree_mass = subtrees(model) @ model.body_mass
    model = model.replace(body_subtreemass=subtree_mass)
    data = make_data(model).replace(qpos=model.qpos0)
    for stage in (mjx.kinematics, mjx.com_pos, mjx.tendon, mjx.crb, mjx.tendon_armature):
        data = stage(model, data)
    data = mjx.transmission(model, data)
    inertia = mjx.full_m(model, data)
    inverse = jnp.linalg.inv(inertia)

    def mobility(jacobian: jax.Array) -> jax.Array:
        return jnp.einsum("...i,ij,...j->...", jacobian, inverse, jacobian)

    jacobians = jax.vmap(lambda point, body: mjx.jac(model, data, point, body))(
        data.xipos, jnp.arange(model.nbody)
    )
    body_weights = jnp.stack([mobility(part.mT).mean(-1) for part in jacobians], 1)
    dof_weights = _joint_averages(model) @ jnp.diag(inverse)
    for body in np.flatnonzero(model.body_simple == ONLY_SLIDES):
        weight = 1 / model.body_mass[body]
        body_weights = body_weights.at[body].set(jnp.array([weight, 0]))
        dof_weights = jnp.where(model.dof_bodyid == body, weight, dof_weights)
    return {
        "body_subtreemass": subtree_mass,
        "body_invweight0": body_weights,
        "dof_invweight0": dof_weights,
        "dof_M0": jnp.diag(inertia),
        "actuator_acc0": jnp.linalg.norm(data._impl.actuator_moment @ inverse, axis=1),
        "tendon_invweight0": mobility(data._impl.ten_J),
        "tendon_length0": data.ten_length,
        "eq_data": _equality_anchors(model, data),
    }


def subtrees(model: mjx.Model) -> np.ndarray:
    """Returns a (nbody, nbody) matrix whose row b marks body b and its descendants."""
    marks = np.eye(model.nbody)
    for body in range(model.nbody - 1, 0, -1):
        marks[model.body_parentid[body]] += marks[body]
    return marks


def _joint_averages(model: mjx.Model) -> np.ndarray:
    """Returns the (nv, nv) matrix that averages over each triple of a ball or free joint."""
    place = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    group = np.arange(model.nv) - place % 3
    together = group[:, None] == group
    return together / together.sum(1, keepdims=True)


def _equality_anchors(model: mjx.Model, data: mjx.Data) -> jax.Array:
    """Returns `eq_data` such that body connects and welds hold in the reference pose."""
    from mujoco.mjx._src import math

    eq_data = model.eq_data
    for eq in np.flatnonzero(model.eq_objtype == int(mujoco.mjtObj.mjOBJ_BODY)):
        first, second = model.eq_obj1id[eq], model.eq_obj2id[eq]
        is_weld = model.eq_type[eq] == int(mujoco.mjtEq.mjEQ_WELD)
        given, derived = (second, first) if is_weld else (first, second)
        anchor = data.xpos[given] + data.xmat[given] @ eq_data[eq, :3]
        row = eq_data[eq].at[3:6].set(data.xmat[derived].T @ (anchor - data.xpos[derived]))
        if is_weld:
            turn = math.quat_mul(math.quat_inv(data.xquat[first]), data.xquat[second])
            # The last entry marks a weld whose relative pose the compiler worked out.
            row = jnp.where(eq_data[eq, 11] != 0, row.at[6:10].set(turn), eq_data[eq])
        eq_data = eq_data.at[eq].set(row)
    return eq_data

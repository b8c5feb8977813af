"""What MJX's Warp implementation leaves to its caller."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts.model.constants import subtrees
from shifts.model.fields import get_fields, set_fields
from shifts.model.mjx_import import mjx

# isort: split
from mujoco.mjx._src import math
from mujoco.mjx._src.collision_driver import geom_pairs

SUBTREE_FIELDS = frozenset({"subtree_linvel", "subtree_angmom"})

DEFAULT_CONTACTS = 96
_CONTACTS_PER_PAIR = 8
_SENSOR_MASKS = tuple(f"_impl.sensor_{kind}_types" for kind in ("plain", "maybe_plain", "delayed"))


def capacity(mj_model: mujoco.MjModel, friction_varies: bool) -> tuple[int, int]:
    """Returns the contacts and the constraint rows for which one episode needs room.

    A model sets the contacts by the numeric `max_contact_points`, as for the JAX implementation.
    """
    m = mj_model
    chosen = mujoco.mj_name2id(m, mujoco.mjtObj.mjOBJ_NUMERIC, "max_contact_points")
    if chosen >= 0:
        contacts = int(m.numeric(chosen).data[0])
    elif m.nhfield or m.nflex:
        contacts = DEFAULT_CONTACTS
    else:
        contacts = min(DEFAULT_CONTACTS, _CONTACTS_PER_PAIR * sum(1 for _ in geom_pairs(m)))
    dim = int(max([1, *m.geom_condim, *m.pair_dim]))
    per_contact = dim if m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else max(1, 2 * (dim - 1))
    friction = m.nv if friction_varies else np.count_nonzero(m.dof_frictionloss)
    others = 6 * m.neq + friction + m.jnt_limited.sum() + 2 * m.ntendon + m.ncap + m.nflexedge
    return max(1, contacts), int(max(1, others + contacts * per_contact))


def with_int32_masks(model: mjx.Model) -> mjx.Model:
    """Warp is handed its masks of sensor types as int32, which frame velocities overflow.

    As a negative number a mask has all its high bits set, which only launches idle kernels.
    """
    masks = get_fields(model, _SENSOR_MASKS)
    return set_fields(model, {n: m % 2**31 - 2**31 for n, m in masks.items() if m >= 2**31})


def static_geom_poses(mj_model: mujoco.MjModel, model: mjx.Model) -> dict[str, jax.Array]:
    """Warp never moves a geom that is welded to the world, even when the model places it anew.

    The entries of other geoms mean nothing, and Warp overwrites them.
    """
    position, turn = model.geom_pos, model.geom_quat
    bodies = np.where(mj_model.body_weldid[mj_model.geom_bodyid] == 0, mj_model.geom_bodyid, 0)
    while bodies.any():
        position = model.body_pos[bodies] + jax.vmap(math.rotate)(position, model.body_quat[bodies])
        turn = jax.vmap(math.quat_mul)(model.body_quat[bodies], turn)
        bodies = mj_model.body_parentid[bodies]
    return {"geom_xpos": position, "_impl.geom_xquat": turn}


def subtree_velocities(model: mjx.Model, data: mjx.Data) -> dict[str, jax.Array]:
    """`mj_subtreeVel`, which Warp runs only for a sensor."""
    members, mass = subtrees(model), model.body_mass[:, None]
    spin = data.cvel[:, :3]
    velocity = data.cvel[:, 3:] + jnp.cross(spin, data.xipos - data.subtree_com[model.body_rootid])
    mean = members @ (mass * velocity) / jnp.maximum(members @ mass, mujoco.mjMINVAL)
    own = jnp.einsum("bij,bj,bkj,bk->bi", data.ximat, model.body_inertia, data.ximat, spin)
    orbits = jnp.cross(data.xipos - data.subtree_com[:, None], mass * (velocity - mean[:, None]))
    angular = jnp.sum(members[..., None] * (own + orbits), 1)
    return {"subtree_linvel": mean, "subtree_angmom": angular}

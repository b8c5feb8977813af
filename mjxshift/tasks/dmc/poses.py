"""Random poses, and the test that one is free of contacts."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Scene
from shifts.model.geom_pairs import colliding_pairs

_JOINT, _GEOM = mujoco.mjtJoint, mujoco.mjtGeom
_PLANE, _SPHERE, _CAPSULE = map(
    int, (_GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_CAPSULE)
)


def random_pose(scene: Scene, key: jax.Array) -> jax.Array:
    """Returns `qpos` with limited joints anywhere in range, and hinges and free bodies turned."""
    model, qpos = scene.model, scene.data.qpos
    share, limited = jax.random.uniform(key, qpos.shape), model.jnt_limited.astype(bool)
    low, high = jnp.where(limited[:, None], model.jnt_range, jnp.array([-jnp.pi, jnp.pi])).T
    joints = np.flatnonzero(limited | (model.jnt_type == int(_JOINT.mjJNT_HINGE)))
    entries = model.jnt_qposadr[joints]
    qpos = qpos.at[entries].set(low[joints] + share[entries] * (high - low)[joints])
    for first in model.jnt_qposadr[model.jnt_type == int(_JOINT.mjJNT_FREE)] + 3:
        # Not uniform over rotations, but what the suite draws.
        quaternion = share[first : first + 4]
        qpos = qpos.at[first : first + 4].set(quaternion / jnp.linalg.norm(quaternion))
    return qpos


def gaps(scene: Scene) -> jax.Array:
    """Returns the distance of each pair of planes, spheres and capsules that can collide.

    The only other shapes in these models are the finger's decorations, which nothing can reach.
    """
    model, shape = scene.model, scene.model.geom_type
    pairs = np.array(colliding_pairs(model))
    pairs = pairs[np.isin(shape[pairs], (_PLANE, _SPHERE, _CAPSULE)).all(1)]
    # Body frames are read, not those of the geoms, since tasks need them at every step anyway.
    origin, rotation = scene.data.xpos[model.geom_bodyid], scene.data.xmat[model.geom_bodyid]
    w, x, y, z = model.geom_quat.T
    z_axis = jnp.stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)], 1)
    centre = origin + _dot(rotation, model.geom_pos[:, None])
    axis = _dot(rotation, z_axis[:, None])
    radius, reach = model.geom_size[:, 0], jnp.where(shape == _CAPSULE, model.geom_size[:, 1], 0)

    a, b = pairs.T
    offset, tilt = centre[b] - centre[a], _dot(axis[a], axis[b])
    along_a, along_b = _dot(axis[a], offset), _dot(axis[b], offset)
    above_plane = along_a - jnp.abs(tilt) * reach[b] - radius[b]
    # The nearest points of the two lines, each in turn pulled back onto its segment.
    on_a = (along_a - tilt * along_b) / jnp.maximum(1 - tilt**2, 1e-6)
    on_b = jnp.clip(tilt * jnp.clip(on_a, -reach[a], reach[a]) - along_b, -reach[b], reach[b])
    on_a = jnp.clip(tilt * on_b + along_a, -reach[a], reach[a])
    between = offset + on_b[:, None] * axis[b] - on_a[:, None] * axis[a]
    apart = jnp.linalg.norm(between, axis=1) - radius[a] - radius[b]
    return jnp.where(shape[a] == _PLANE, above_plane, apart)


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(a * b, -1)

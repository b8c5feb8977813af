"""Random poses, and the test that one is free of contacts."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.solids import Solids, clearance, dot
from shifts.model.geom_pairs import colliding_pairs

_JOINT, _GEOM = mujoco.mjtJoint, mujoco.mjtGeom
_PLANE, _SPHERE, _CAPSULE, _CYLINDER = map(
    int, (_GEOM.mjGEOM_PLANE, _GEOM.mjGEOM_SPHERE, _GEOM.mjGEOM_CAPSULE, _GEOM.mjGEOM_CYLINDER)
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


def is_clear(scene: Scene) -> jax.Array:
    return jnp.all(gaps(scene)[1] > 0)


def gaps(scene: Scene) -> tuple[np.ndarray, jax.Array]:
    """Returns the (n, 2) geoms that can collide, and a distance that is positive if they do not.

    Cylinders are left out. Where the suite asks this, they are decorations that nothing can reach.
    """
    shape, pairs = scene.model.geom_type, np.array(colliding_pairs(scene.model))
    pairs, solids = pairs[(shape[pairs] != _CYLINDER).all(1)], Solids.of(scene)
    is_round = np.isin(shape[pairs], (_PLANE, _SPHERE, _CAPSULE)).all(1)
    on_plane = shape[pairs[:, 0]] == _PLANE
    listed, found = [pairs[is_round]], [_round_gaps(scene, solids, pairs[is_round])]
    for chosen, measure in ((on_plane, _above_plane), (~on_plane, clearance)):
        if len(some := pairs[chosen & ~is_round]):
            listed.append(some)
            found.append(measure(*map(solids.take, some.T)))
    return np.concatenate(listed), jnp.concatenate(found)


def _above_plane(planes: Solids, others: Solids) -> jax.Array:
    normal = planes.axes[2]
    return dot(normal, others.centre - planes.centre) - others.extent(normal)


def _round_gaps(scene: Scene, solids: Solids, pairs: np.ndarray) -> jax.Array:
    """Returns the distance of each pair of planes, spheres and capsules."""
    shape, size = scene.model.geom_type, scene.model.geom_size
    radius, reach = size[:, 0], jnp.where(shape == _CAPSULE, size[:, 1], 0)

    a, b = pairs.T
    axis_a, axis_b = solids.axes[2][:, a], solids.axes[2][:, b]
    offset, tilt = solids.centre[:, b] - solids.centre[:, a], dot(axis_a, axis_b)
    along_a, along_b = dot(axis_a, offset), dot(axis_b, offset)
    above_plane = along_a - jnp.abs(tilt) * reach[b] - radius[b]
    # The nearest points of the two lines, each in turn pulled back onto its segment.
    on_a = (along_a - tilt * along_b) / jnp.maximum(1 - tilt**2, 1e-6)
    on_b = jnp.clip(tilt * jnp.clip(on_a, -reach[a], reach[a]) - along_b, -reach[b], reach[b])
    on_a = jnp.clip(tilt * on_b + along_a, -reach[a], reach[a])
    between = offset + on_b * axis_b - on_a * axis_a
    apart = jnp.sqrt(dot(between, between)) - radius[a] - radius[b]
    return jnp.where(shape[a] == _PLANE, above_plane, apart)

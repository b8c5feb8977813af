"""Where bodies, cameras and lights are, from a model and its `qpos`.

The renderer works this out itself. The engines leave such fields one physics step stale, and
compute them only where a task reads them. A pose is a (..., 4, 4) matrix: products of those
compile several times faster than quaternion algebra.
"""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

_JOINT, _MODE = mujoco.mjtJoint, mujoco.mjtCamLight
_CORNER = np.diag(np.array([0, 0, 0, 1], np.float32))
NO_TURN = np.array([1, 0, 0, 0], np.float32)


def _rotation_terms() -> np.ndarray:
    """Returns the (16, 16) matrix from a quaternion's outer product to its flattened pose."""
    terms, cross = np.zeros((4, 4, 4, 4), np.float32), np.cross(np.eye(3)[:, None], np.eye(3))
    terms[0, 0, :3, :3] = np.eye(3)
    terms[0, 1:, :3, :3] = -2 * cross
    for i, j in np.ndindex(3, 3):
        terms[1 + i, 1 + j, i, j] += 2
        terms[1 + i, 1 + i, j, j] -= 1
    return terms.reshape(16, 16)


def product(first: Any, second: Any) -> jax.Array:
    """A GPU's default precision would round positions to three digits."""
    return jnp.matmul(first, second, precision="highest")


def pose(pos: Any, quat: Any) -> jax.Array:
    """`pos` is (..., 3), and `quat` (..., 4) of any length."""
    quat, batch = jnp.asarray(quat), np.shape(quat)[:-1]
    outer = quat[..., None] * quat[..., None, :] / jnp.sum(quat**2, -1)[..., None, None]
    rotation = product(outer.reshape(*batch, 16), _rotation_terms()).reshape(*batch, 4, 4)
    return moved(rotation + _CORNER, pos)


def moved(poses: Any, offset: Any) -> jax.Array:
    offset = jnp.asarray(offset)
    return poses + jnp.pad(offset[..., None], [(0, 0)] * (offset.ndim - 1) + [(0, 1), (3, 0)])


def inverse(poses: jax.Array) -> jax.Array:
    back = jnp.where(np.outer(*[np.arange(4) < 3] * 2), poses.mT, _CORNER)
    return moved(back, -rotate(back, poses[..., :3, 3]))


def rotate(poses: jax.Array, vector: Any) -> jax.Array:
    return jnp.sum(poses[..., :3, :3] * vector[..., None, :], -1)


def turn(axis: Any, angle: Any) -> jax.Array:
    """Returns the quaternion for `angle` (...) radians about the unit `axis` (..., 3)."""
    half = jnp.asarray(angle)[..., None] / 2
    return jnp.concatenate([jnp.cos(half), jnp.sin(half) * jnp.asarray(axis)], -1)


def body_poses(mj_model: mujoco.MjModel, model: Any, data: Any) -> jax.Array:
    """Returns each body's frame in the world, as `mj_kinematics` does."""
    # Each joint is a link of its own between its body's fixed offset and the body.
    parents = np.zeros(mj_model.nbody + mj_model.njnt, int)
    ends = np.arange(mj_model.nbody)
    for body in range(1, mj_model.nbody):
        parents[body] = ends[mj_model.body_parentid[body]]
        for joint in mj_model.body_jntadr[body] + np.arange(mj_model.body_jntnum[body]):
            is_free = mj_model.jnt_type[joint] == _JOINT.mjJNT_FREE
            parents[mj_model.nbody + joint] = 0 if is_free else ends[body]
            ends[body] = mj_model.nbody + joint
    pos, quat = model.body_pos, model.body_quat
    if mj_model.nmocap:
        ids = mj_model.body_mocapid
        pos = jnp.where(ids[:, None] >= 0, data.mocap_pos[ids], pos)
        quat = jnp.where(ids[:, None] >= 0, data.mocap_quat[ids], quat)
    links = pose(pos, quat)
    if mj_model.njnt:
        links = jnp.concatenate([links, _joint_motions(mj_model, model, jnp.asarray(data.qpos))])
    # Each round doubles how far up the tree a link's pose reaches.
    rounds = []
    while parents.any():
        rounds.append(parents)
        parents = parents[parents]
    if rounds:
        links, _ = jax.lax.scan(lambda at, up: (product(at[up], at), None), links, np.stack(rounds))
    return links[ends]


def _joint_motions(mj_model: mujoco.MjModel, model: Any, qpos: jax.Array) -> jax.Array:
    def of_type(kind: mujoco.mjtJoint) -> np.ndarray:
        return (mj_model.jnt_type == kind)[:, None]

    address = mj_model.jnt_qposadr
    values = qpos[np.minimum(address[:, None] + np.arange(7), mj_model.nq - 1)]
    travel = values[:, 0] - model.qpos0[address]
    quat = jnp.where(of_type(_JOINT.mjJNT_HINGE), turn(model.jnt_axis, travel), NO_TURN)
    quat = jnp.where(of_type(_JOINT.mjJNT_BALL), values[:, :4], quat)
    quat = jnp.where(of_type(_JOINT.mjJNT_FREE), values[:, 3:], quat)
    turned = pose(np.zeros(3, np.float32), quat)
    pos = model.jnt_pos - rotate(turned, model.jnt_pos)
    pos = jnp.where(of_type(_JOINT.mjJNT_SLIDE), model.jnt_axis * travel[:, None], pos)
    return moved(turned, jnp.where(of_type(_JOINT.mjJNT_FREE), values[:, :3], pos))


class BodyPoses:
    """The bodies of one episode at one moment, and what is mounted on them."""

    def __init__(self, mj_model: mujoco.MjModel, model: Any, data: Any) -> None:
        self.mj_model, self.model, self.data = mj_model, model, data
        self.poses = body_poses(mj_model, model, data)

    def position(self, body: int) -> jax.Array:
        return self.poses[body, :3, 3]

    def centre_of_mass(self, body: int) -> jax.Array:
        """Returns that of `body` and all its descendants."""
        inside = np.arange(self.mj_model.nbody) == body
        for child in range(body + 1, self.mj_model.nbody):
            inside[child] = inside[self.mj_model.body_parentid[child]]
        centres = self.poses[:, :3, 3] + rotate(self.poses, self.model.body_ipos)
        mass = jnp.where(inside, self.model.body_mass, 0)
        mean = jnp.sum(mass[:, None] * centres, 0) / jnp.maximum(mass.sum(), mujoco.mjMINVAL)
        return jnp.where(mass.sum() > mujoco.mjMINVAL, mean, centres[body])

    def mount(self, mode: Any, body: int, target: int, local: jax.Array) -> tuple[jax.Array, Any]:
        """Places a camera or a light as `mj_camlight` does; also returns its target, if any."""
        mode = _MODE(int(mode))
        if mode in (_MODE.mjCAMLIGHT_TRACK, _MODE.mjCAMLIGHT_TRACKCOM):
            follow = (
                BodyPoses.position if mode == _MODE.mjCAMLIGHT_TRACK else BodyPoses.centre_of_mass
            )
            rest = self._at_rest()
            travel = follow(self, body) - follow(rest, body)
            return moved(product(rest.poses[body], local), travel), None
        fixed = product(self.poses[body], local)
        if mode == _MODE.mjCAMLIGHT_FIXED or target < 0:
            return fixed, None
        if mode == _MODE.mjCAMLIGHT_TARGETBODY:
            return fixed, self.position(target)
        return fixed, self.centre_of_mass(target)

    def _at_rest(self) -> "BodyPoses":
        """`mj_setConst` takes a tracking offset from here, so it follows a shifted `cam_pos`."""
        model, ids = self.model, self.mj_model.body_mocapid
        held = np.argsort(ids)[len(ids) - self.mj_model.nmocap :]
        rest = self.data.replace(
            qpos=model.qpos0, mocap_pos=model.body_pos[held], mocap_quat=model.body_quat[held]
        )
        return BodyPoses(self.mj_model, model, rest)

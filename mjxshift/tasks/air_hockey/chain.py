"""The kinematics and dynamics of an arm as its controller knows it, which no shift reaches."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np


class Frames(NamedTuple):
    """Of each body, in the base's frame: its (n, 3) origin, and its (n, 3, 3) axes as columns."""

    origins: jax.Array
    axes: jax.Array


@dataclasses.dataclass(frozen=True)
class Chain:
    """Bodies in a row. The first ones each turn about their own z axis; the rest are welded on.

    Attributes:
        offsets, turns: each body's (3,) origin and (3, 3) axes in its parent, at the angle 0.
        masses, centres, tensors: each body's inertia, about its centre of mass and in its own axes.
        armatures: one for each joint.
    """

    offsets: np.ndarray
    turns: np.ndarray
    masses: np.ndarray
    centres: np.ndarray
    tensors: np.ndarray
    armatures: np.ndarray
    gravity: np.ndarray

    @classmethod
    def of(cls, model: mujoco.MjModel, base: str, tip: str) -> "Chain":
        """Takes the bodies after `base`, up to and with `tip`."""
        bodies = np.arange(model.body(base).id, model.body(tip).id) + 1
        principal = _matrices(model.body_iquat[bodies])
        return cls(
            model.body_pos[bodies],
            _matrices(model.body_quat[bodies]),
            model.body_mass[bodies],
            model.body_ipos[bodies],
            principal * model.body_inertia[bodies, None] @ principal.mT,
            model.dof_armature[np.isin(model.dof_bodyid, bodies)],
            model.opt.gravity.copy(),
        )

    def frames(self, angles: Any) -> Frames:
        angles = self._per_body(angles)
        cos, sin = jnp.cos(angles)[..., None], jnp.sin(angles)[..., None]
        x, y, z = np.moveaxis(self.turns, 2, 0)
        turns = jnp.stack([cos * x + sin * y, cos * y - sin * x, jnp.asarray(z)], 2)

        def outwards(parent: Frames, body: Any) -> tuple[Frames, Frames]:
            offset, turn = body
            origin = parent.origins + _applied(parent.axes, offset)
            frame = Frames(origin, _applied(parent.axes, turn.T).T)
            return frame, frame

        bodies = jnp.asarray(self.offsets, float), turns
        return jax.lax.scan(outwards, Frames(jnp.zeros(3), jnp.eye(3)), bodies)[1]

    def torques(self, frames: Frames, rates: Any, accelerations: Any) -> jax.Array:
        """Returns what gives the joints these accelerations, by the Newton-Euler method."""
        origins, axes = frames
        axis = axes[:, :, 2]
        own_spin = axis * self._per_body(rates)[:, None]
        spin = _running_sum(own_spin)
        own_spin_rate = axis * self._per_body(accelerations)[:, None] + jnp.cross(spin, own_spin)
        spin_rate = _running_sum(own_spin_rate)
        arms = jnp.diff(origins, axis=0, prepend=0.0)
        carried = _carried(spin - own_spin, spin_rate - own_spin_rate, arms)
        centres = _applied(axes, self.centres)
        acceleration = _running_sum(carried) + _carried(spin, spin_rate, centres) - self.gravity

        def times_inertia(vectors: jax.Array) -> jax.Array:
            return _applied(axes, _applied(self.tensors, _applied(axes.mT, vectors)))

        forces = self.masses[:, None] * acceleration
        moments = times_inertia(spin_rate) + jnp.cross(spin, times_inertia(spin))
        moments += jnp.cross(origins + centres, forces)
        borne = _running_sum(moments, True) - jnp.cross(origins, _running_sum(forces, True))
        return (axis * borne).sum(1)[: len(self.armatures)] + self.armatures * accelerations

    def _per_body(self, values: Any) -> jax.Array:
        return jnp.pad(jnp.asarray(values), (0, len(self.masses) - len(values)))


def _applied(matrices: Any, vectors: Any) -> jax.Array:
    """Unlike a matrix product, this fuses on a CPU and keeps its precision on a GPU."""
    x, y, z = (matrices[..., k] * vectors[..., k, None] for k in range(3))
    return x + y + z


def _running_sum(rows: jax.Array, from_tip: bool = False) -> jax.Array:
    return jax.lax.cumsum(rows, reverse=from_tip)


def _carried(spin: jax.Array, spin_rate: jax.Array, arm: jax.Array) -> jax.Array:
    """Returns how much faster than a body's origin the point at `arm` accelerates."""
    return jnp.cross(spin_rate, arm) + jnp.cross(spin, jnp.cross(spin, arm))


def _matrices(quaternions: np.ndarray) -> np.ndarray:
    matrices = np.zeros((len(quaternions), 9))
    for matrix, quaternion in zip(matrices, quaternions, strict=True):
        mujoco.mju_quat2Mat(matrix, quaternion)
    return matrices.reshape(-1, 3, 3)

"""The Panda's limits, and the inverse kinematics that point its rod straight down at a place.

The arm has a joint to spare and the search stops 3 mm short, so the answer depends on the whole
path. This takes Fancy Gym's, step for step. `xp` is NumPy or `jax.numpy`.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

# Tuples, because JAX remembers an array's precision from before `jax_enable_x64` changes.
RANGES = (
    (-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973),
    (2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973),
)
FASTEST = (2.175, 2.175, 2.175, 2.175, 2.61, 2.61, 2.61)
STRONGEST = (90.0, 90.0, 90.0, 90.0, 12.0, 12.0, 12.0)
DOWN = (0.0, 1.0, 0.0, 0.0)
"""The orientation of a hand whose rod points at the table."""

_FIRST_GUESS = (0.0, 0.0, 0.0, -1.5, 0.0, 1.5, 0.0)
_POSTURE_DEGREES = (0.0, 10.0, 0.0, -50.0, 0.0, 70.0, 45.0)
_POSE_GAINS = (33.9403713, 30.9403713, 33.9403713, 27.6937024, 33.9870617, 30.9185532)
_POSTURE_GAINS = (38.3775989, 13.3846774, 42.6952008, 6.3522318, 44.3876091, 10.9339112, 22.0721629)
_LIMIT_GAIN, _LIMIT_MARGIN, _DAMPING = 20.0, 0.1, 1e-6
_FIRST_STRIDE, _LONGER, _SHORTER = 1e-3, 1.025, 0.7
_TOLERANCE, _MOST_ADVANCES = 1e-5, 1002


class _Search(NamedTuple):
    """The best (7,) `angles` so far, their squared `error`, and the joint speeds to go on with."""

    angles: Any
    error: Any
    speeds: Any
    stride: Any
    advances: Any

    @property
    def goes_on(self) -> Any:
        return (self.error >= _TOLERANCE) & (self.advances < _MOST_ADVANCES) & (self.stride > 0)


class Arm:
    """The chain from the world to the body `tcp`. Each joint turns about its body's z axis."""

    def __init__(self, mj_model: mujoco.MjModel) -> None:
        data = mujoco.MjData(mj_model)
        mujoco.mj_kinematics(mj_model, data)
        bodies = [0, *mj_model.jnt_bodyid[:7], mj_model.body("tcp").id]
        frames = np.tile(np.eye(4), (len(bodies), 1, 1))
        frames[:, :3, :3], frames[:, :3, 3] = data.xmat[bodies].reshape(-1, 3, 3), data.xpos[bodies]
        # Each joint's frame in that of the one before, and then the tool's.
        self._mounts = np.linalg.solve(frames[:-1], frames[1:])

    def angles_for(self, place: jax.Array) -> jax.Array:
        """Returns the (7,) joint angles that bring the tool's centre to a (3,) `place`."""
        first = jax.tree.map(lambda part: jnp.asarray(part, float), self._begin())
        advance = functools.partial(self._advance, jnp, place)
        with jax.default_matmul_precision("highest"):
            return jax.lax.while_loop(lambda search: search.goes_on, advance, first).angles

    @functools.cache  # noqa: B019
    def angles_for_known(self, *place: float) -> tuple[float, ...]:
        """The same for a place that is known while tracing, so that a reset pays nothing."""
        search = self._begin()
        while search.goes_on:
            search = self._advance(np, np.array(place), search)
        return tuple(search.angles)

    def _begin(self) -> _Search:
        return _Search(np.array(_FIRST_GUESS), np.inf, np.zeros(7), _FIRST_STRIDE, 0.0)

    def _advance(self, xp: Any, place: Any, search: _Search) -> _Search:
        """Tries one stride. If the error grows, the next try is shorter."""
        lowest, highest = np.array(RANGES)
        angles = xp.clip(search.angles + search.stride * search.speeds, lowest, highest)
        position, quat, jacobian = self._tool(xp, angles)
        offset = xp.clip(place - position, -0.1, 0.1)
        tilt = xp.clip(xp.stack([quat[0], quat[3], -quat[2]]), -0.5, 0.5)
        error = xp.sum(offset**2) + xp.sum((quat - np.array(DOWN)) ** 2)

        allowed = xp.clip(angles, lowest + _LIMIT_MARGIN, highest - _LIMIT_MARGIN)
        drift = np.array(_POSTURE_GAINS) * (np.radians(_POSTURE_DEGREES) - angles)
        drift += _LIMIT_GAIN * (allowed - angles)
        wanted = np.array(_POSE_GAINS) * xp.concatenate([offset, tilt]) - jacobian @ drift
        gram = jacobian @ jacobian.T + _DAMPING * np.eye(6)
        speeds = drift + xp.linalg.solve(gram, wanted) @ jacobian

        better = _Search(angles, error, speeds, search.stride * _LONGER, search.advances + 1)
        worse = search._replace(stride=search.stride * _SHORTER)
        return jax.tree.map(functools.partial(xp.where, error > search.error), worse, better)

    def _tool(self, xp: Any, angles: Any) -> tuple[Any, Any, Any]:
        """Returns the tool's position, its quaternion with x > 0, and the (6, 7) Jacobian."""
        cos, sin = xp.cos(angles)[:, None, None], xp.sin(angles)[:, None, None]
        quarter = np.pad([[0.0, -1.0], [1.0, 0.0]], (0, 2))
        turns = np.diag([0.0, 0, 1, 1]) + cos * np.diag([1.0, 1, 0, 0]) + sin * quarter
        frames = xp.stack(list(itertools.accumulate(self._mounts[:-1] @ turns, xp.matmul)))
        tool = frames[-1] @ self._mounts[-1]
        position, axes = tool[:3, 3], frames[:, :3, 2]
        moves = xp.cross(axes, position - frames[:, :3, 3])
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = tool[:3, :3]
        quat = xp.stack([zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx])
        return position, quat / xp.linalg.norm(quat), xp.concatenate([moves, axes], 1).T

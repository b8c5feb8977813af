"""How the bodies of a model can move, found from its Jacobians in a few random poses."""

import dataclasses
from collections.abc import Iterator

import mujoco
import numpy as np

_POSES = 3
# Below this, an entry of a Jacobian is rounding.
_NONE = 1e-6


@dataclasses.dataclass(frozen=True)
class Mobility:
    """A body can move along a direction u if `u @ matrix @ u` is above zero.

    Attributes:
        shifts, turns: (nbody, 3, 3), for the centre of mass and for rotation, in the world frame.
        spins: (nbody, 3), whether a body can turn about each of its principal axes.
        falls: (3,), whether gravity along each axis would move anything.
    """

    shifts: np.ndarray
    turns: np.ndarray
    spins: np.ndarray
    falls: np.ndarray


def gives_way(matrix: np.ndarray, directions: np.ndarray | None = None) -> bool:
    """Whether a matrix of `Mobility` allows motion along one of the (n, 3) directions, or any."""
    directions = np.eye(3) if directions is None else directions
    return bool(np.trace(directions @ matrix @ directions.T) > _NONE**2)


def poses(model: mujoco.MjModel) -> Iterator[mujoco.MjData]:
    """Yields data whose positions and centres of mass are computed."""
    random, data = np.random.default_rng(0), mujoco.MjData(model)
    for _ in range(_POSES):
        mujoco.mj_integratePos(model, data.qpos, random.normal(size=model.nv), 0.3)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        yield data


def driven_joints(model: mujoco.MjModel) -> np.ndarray:
    """Returns which joints each actuator's force reaches, by any route: (actuators, njnt)."""
    driven = np.zeros((model.nactuator, model.njnt), bool)
    actuator_of = np.repeat(np.arange(model.nactuator), model.actuator_outnum)
    for data in poses(model):
        mujoco.mj_tendon(model, data)
        mujoco.mj_transmission(model, data)
        for actuator, first, count in zip(
            actuator_of, data.moment_rowadr, data.moment_rownnz, strict=True
        ):
            row = np.s_[first : first + count]
            dofs = data.moment_colind[row][np.abs(data.actuator_moment[row]) > 1e-9]
            driven[actuator, model.dof_jntid[dofs]] = True
    return driven


def find_mobility(model: mujoco.MjModel) -> Mobility:
    shifts, turns = np.zeros((2, model.nbody, 3, 3))
    spins, falls = np.zeros((model.nbody, 3), bool), np.zeros(3, bool)
    linear, angular = np.zeros((2, 3, model.nv))
    # Compensation that goes through the actuators is subject to their limits.
    is_passive = ~model.jnt_actgravcomp[model.dof_jntid].astype(bool)
    for data in poses(model):
        weight = np.zeros((3, model.nv))
        for body in range(1, model.nbody):
            mujoco.mj_jacBodyCom(model, data, linear, angular, body)
            shifts[body] += linear @ linear.T
            turns[body] += angular @ angular.T
            spins[body] |= (np.abs(data.ximat[body].reshape(3, 3).T @ angular) > _NONE).any(1)
            weight += model.body_mass[body] * (1 - model.body_gravcomp[body] * is_passive) * linear
        falls |= (np.abs(weight) > 1e-10).any(1)
    return Mobility(shifts, turns, spins, falls)

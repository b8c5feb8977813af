"""The original's `env_info`, from which the challenge's agents learn about table and robot."""

import dataclasses
import functools
import types
from collections.abc import Callable, KeysView
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.tasks.air_hockey import table
from mjxshift.tasks.air_hockey.constraints import constraint_values
from mjxshift.tasks.air_hockey.robots import Robot
from mjxshift.tasks.mjcf import load_mjcf


@dataclasses.dataclass(frozen=True)
class Constraint:
    """One kind of constraint, as NumPy functions of the arm's angles and velocities."""

    robot: Robot
    name: str
    output_dim: int

    def fun(self, q: Any, dq: Any) -> np.ndarray:
        return np.array(_compiled(self.robot)[0](np.append(q, dq))[self.name], float)

    def jacobian(self, q: Any, dq: Any) -> np.ndarray:
        """Returns (output_dim, 2 joints): the derivatives by `q`, then those by `dq`."""
        return np.array(_compiled(self.robot)[1](np.append(q, dq))[self.name], float)


class ConstraintList:
    """All kinds at once, by name."""

    def __init__(self, robot: Robot) -> None:
        shapes = jax.eval_shape(_compiled(robot)[0], np.zeros(2 * robot.joints))
        self.constraints = {name: Constraint(robot, name, s.size) for name, s in shapes.items()}

    def keys(self) -> KeysView[str]:
        return self.constraints.keys()

    def get(self, key: str) -> Constraint | None:
        return self.constraints.get(key)

    def fun(self, q: Any, dq: Any) -> dict[str, np.ndarray]:
        return {name: kind.fun(q, dq) for name, kind in self.constraints.items()}

    def jacobian(self, q: Any, dq: Any) -> dict[str, np.ndarray]:
        return {name: kind.jacobian(q, dq) for name, kind in self.constraints.items()}


@functools.cache
def _compiled(robot: Robot) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def values(state: jax.Array) -> dict[str, jax.Array]:
        return constraint_values(robot, *jnp.split(state, 2))

    return jax.jit(values), jax.jit(jax.jacfwd(values))


def describe(robot: Robot, mode: str, period: float, gamma: float, horizon: int) -> dict[str, Any]:
    """As in the original, the `_ids` and `rl_info` are those of the task without a reward."""
    n = robot.joints
    limits = [[[0, -1, -np.pi, -20, -20, -100], [3.02, 1, np.pi, 20, 20, 100]]]
    low, high = np.hstack([*limits, robot.angle_limits, robot.speed_limits])
    weakest, strongest = robot.torque_limits
    return {
        "env_name": mode,
        "n_agents": 1,
        "dt": period,
        "table": {"length": table.LENGTH, "width": table.WIDTH, "goal_width": table.GOAL_WIDTH},
        "puck": {"radius": table.PUCK_RADIUS},
        "mallet": {"radius": table.MALLET_RADIUS},
        "robot": _describe_robot(robot) | {"control_frequency": round(1 / period)},
        "puck_pos_ids": [0, 1, 2],
        "puck_vel_ids": [3, 4, 5],
        "joint_pos_ids": list(range(6, 6 + n)),
        "joint_vel_ids": list(range(6 + n, 6 + 2 * n)),
        "opponent_ee_ids": [],
        "constraints": ConstraintList(robot),
        "rl_info": types.SimpleNamespace(
            observation_space=gymnasium.spaces.Box(low, high, dtype=np.float64),
            action_space=gymnasium.spaces.Box(weakest, strongest, dtype=np.float64),
            gamma=gamma,
            horizon=horizon,
            dt=period,
        ),
    }


def _describe_robot(robot: Robot) -> dict[str, Any]:
    model, base_frame = load_mjcf(robot.arm_path), np.eye(4)
    model.body(f"{robot.name}/base").pos = np.zeros(3)
    base_frame[:3, 3] = table.ROBOT_BASE
    return {
        "n_joints": robot.joints,
        "ee_desired_height": robot.tip_height,
        "joint_pos_limit": robot.angle_limits,
        "joint_vel_limit": robot.speed_limits,
        "joint_acc_limit": robot.acceleration_limits,
        "base_frame": [base_frame],
        "robot_model": model,
        "robot_data": mujoco.MjData(model),
    } | ({"universal_height": 0.0645} if robot.has_universal_joint else {})

"""What all AirHockey tasks share: an arm that tracks set-points, and a puck."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError
from mjxshift.tasks.air_hockey.constraints import constraint_values
from mjxshift.tasks.air_hockey.env_info import describe
from mjxshift.tasks.air_hockey.interpolation import GIVEN_DERIVATIVES, SetPoint, course
from mjxshift.tasks.air_hockey.robots import IIWA, Robot
from mjxshift.tasks.air_hockey.servo import Servo, levelling_angles
from mjxshift.tasks.air_hockey.table import Puck, Serve
from mjxshift.tasks.draws import given_or
from shifts.pytree import tree_where

_NEWER_COLLIDER = int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD) | int(
    mujoco.mjtDisableBit.mjDSBL_MULTICCD
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AirHockey(Task):
    """The action is where the joints are to be at the end of the step. No reward is paid.

    The observation is the puck's position and velocity in the robot's frame, each with its angle,
    then the arm's angles and filtered velocities. `start` takes `puck_pos` (2,) and `puck_vel`
    (3,) in the table's frame, which go before `qpos` and `qvel`.

    Attributes:
        interpolation_order: 1 or 2 for an action of positions, (joints,); 3, 4 or -1 for one with
            velocities, (2, joints); 5 for one with accelerations too; None for all three at every
            physics step, (frame_skip, 3, joints).
        gamma, horizon: what `env_info` tells an agent. The time limit is `max_episode_steps`.
        native_ccd: whether to take MuJoCo's current convex collider in place of that of 2.3.3, on
            which the tasks were defined. Once the mallet is 3 mm into the flat puck, the current
            one pushes the puck downwards, where it cannot go, and so hardly hits it.
    """

    max_episode_steps: int = 500
    frame_skip: int = 20
    interpolation_order: int | None = 3
    gamma: float = 0.99
    horizon: int = 500
    native_ccd: bool = False

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "puck_pos", "puck_vel")
    observes_float64 = True
    robot: ClassVar[Robot] = IIWA
    mode: ClassVar[str]
    orders: ClassVar[tuple[int | None, ...]] = tuple(GIVEN_DERIVATIVES)

    def __post_init__(self) -> None:
        if self.interpolation_order not in self.orders:
            raise UsageError(
                f"'interpolation_order' must be one of {', '.join(map(str, self.orders))}; "
                f"not {self.interpolation_order!r}."
            )
        if self.horizon < 1:
            raise UsageError(f"'horizon' must be 1 or more, not {self.horizon}.")

    def serve(self) -> Serve:
        raise NotImplementedError

    def is_decided(self, puck: Puck) -> jax.Array:
        """Whether the episode is over although the puck is in play."""
        raise NotImplementedError

    def succeeds(self, puck: Puck, is_last_step: jax.Array) -> jax.Array:
        raise NotImplementedError

    @functools.cached_property
    def env_info(self) -> dict[str, Any]:
        """The original's description of the table and the robot, which its agents are given."""
        period = self.frame_skip * self.robot.nominal.opt.timestep
        return describe(self.robot, self.mode, period, self.gamma, self.horizon)

    def load_model(self) -> mujoco.MjModel:
        return copy.copy(self.robot.nominal)

    def make_model(self) -> mujoco.MjModel:
        model = self.load_model()
        if not self.native_ccd:
            model.opt.disableflags |= _NEWER_COLLIDER
        return model

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        robot, given = self.robot, GIVEN_DERIVATIVES[self.interpolation_order]
        limits = [robot.angle_limits, robot.speed_limits, robot.acceleration_limits]
        bounds = np.stack(limits[:given], 1) if given > 1 else limits[0]
        if self.interpolation_order is None:
            bounds = np.repeat(bounds[:, None], self.frame_skip, 1)
        low, high = bounds.astype(np.float32)
        return gymnasium.spaces.Box(low, high, dtype=np.float32)

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        robot, puck = self.robot, self.serve().draw(key)
        angles = jnp.asarray(robot.home)
        if robot.has_universal_joint:
            rod = robot.chain.frames(angles).axes[-1]
            angles = jnp.append(angles, levelling_angles(rod, jnp.zeros(2)))
        return jnp.append(angles, puck.position), jnp.append(0 * angles, puck.velocity)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        qpos, qvel = self.initial_state(scene, key)
        qpos, qvel = given_or(start, "qpos", qpos), given_or(start, "qvel", qvel)
        scene = scene.with_data(
            qpos=qpos.at[-3:-1].set(given_or(start, "puck_pos", qpos[-3:-1])),
            qvel=qvel.at[-3:].set(given_or(start, "puck_vel", qvel[-3:])),
        )
        return physics.forward(scene.replace(memory=self.first_memory(scene)))

    def first_memory(self, scene: Scene) -> dict[str, Any]:
        servo = Servo.at_start(self.robot, scene)
        set_point = SetPoint(servo.command, servo.velocity, jnp.zeros(self.robot.joints))
        return {"servo": servo, "set_point": set_point, "substep": jnp.int32(0)}

    def begun(self, scene: Scene) -> Scene:
        """Starts the memory anew before the first step, as a shift may have moved the arm."""
        memory = tree_where(scene.t == 0, self.first_memory(scene), scene.memory)
        return scene.replace(memory=memory)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        after, jerk = self.track(self.begun(scene), jnp.asarray(action, float), physics)
        return after, self.outcome(after, jerk)

    def track(self, scene: Scene, target: jax.Array, physics: Physics) -> tuple[Scene, jax.Array]:
        """Runs the controllers and the physics for a control step. Also returns the jerk."""
        first, steps = scene.memory["set_point"], physics.substeps
        way = course(self.interpolation_order, first, target, physics.dt)
        timestep = physics.dt / steps

        def advance(scene: Scene, physics: Physics) -> Scene:
            substep = scene.memory["substep"] + 1
            wanted = way.after(substep, steps)
            servo, ctrl = scene.memory["servo"].drive(self.robot, scene, wanted, timestep)
            scene = physics.step(scene.with_data(ctrl=ctrl), 1)
            return remember(scene, substep=substep, servo=servo.read(scene), **self.notice(scene))

        after = physics.repeat(steps, advance, remember(scene, substep=jnp.int32(0)))
        return remember(after, set_point=way.after(steps, steps)), way.jerk(first, timestep)

    def notice(self, scene: Scene) -> Mapping[str, Any]:
        """Returns the entries of the memory that a physics step changes, besides the servo."""
        return {}

    def outcome(self, after: Scene, jerk: jax.Array) -> Outcome:
        puck, angles = Puck.of(after), after.data.qpos[: self.robot.joints]
        values = constraint_values(self.robot, angles, after.memory["servo"].velocity)
        terminated = puck.is_out_of_play | self.is_decided(puck) | self.is_stopped(after, values)
        success = self.succeeds(puck, terminated | (after.t + 1 >= self.max_episode_steps))
        info = {"constraints_value": values, "jerk": jerk, "success": jnp.int32(success)}
        return Outcome(jnp.zeros(()), terminated, info)

    def is_stopped(self, after: Scene, constraints: Mapping[str, jax.Array]) -> Any:
        """Whether the episode ends for a reason other than the puck."""
        return False

    def observe(self, scene: Scene) -> jax.Array:
        velocities = self.begun(scene).memory["servo"].velocity
        angles = scene.data.qpos[: self.robot.joints]
        return jnp.concatenate([Puck.of(scene).seen_by_robot(), angles, velocities])


def remember(scene: Scene, **entries: Any) -> Scene:
    return scene.replace(memory=scene.memory | entries)

"""The variants of the AirhocKIT team of 2023, which pay rewards and take changes of velocity."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.air_hockey.base import AirHockey, remember
from mjxshift.tasks.air_hockey.interpolation import SetPoint
from mjxshift.tasks.air_hockey.plays import AT_REST, Defend, Hit
from mjxshift.tasks.air_hockey.table import ROBOT_BASE, Puck, Serve
from mjxshift.tasks.lookup import body_position, sensor_reading
from mjxshift.tasks.mjcf import load_mjcf
from shifts import draws

_STEERED = 6
_VELOCITY_PER_ACTION = 0.1
_PUCK_NOISE = np.array([0.001, 0.001, 0.1, 0.1])
_MALLET = "iiwa_1/striker_mallet"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rewarded(AirHockey):
    """The action changes the planned velocities of six joints, in units of 0.1 rad/s.

    The seventh joint is held at 0. The 37 observations are the puck's x, y and their rates; the
    six angles and velocities; the six planned angles, velocities and accelerations; and the
    planned place of the end effector. A violated constraint ends the episode, as `horizon` does.

    Attributes:
        noise: whether the puck is observed with errors of 1 mm and 0.1 m/s.
    """

    noise: bool = False

    orders: ClassVar[tuple[int | None, ...]] = (3, 4, -1)

    def pay(self, before: Scene, after: Scene, dt: Any) -> tuple[Scene, jax.Array]:
        """Returns the scene after a step with the memory that the reward needs, and the reward."""
        raise NotImplementedError

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-100.0, 100.0, (_STEERED,), np.float32)

    def first_memory(self, scene: Scene) -> dict[str, Any]:
        memory = super().first_memory(scene)
        return memory | {"plan": SetPoint(*(part[:_STEERED] for part in memory["set_point"]))}

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        scene, change = self.begun(scene), _VELOCITY_PER_ACTION * jnp.asarray(action, float)
        plan = _at_constant_jerk(scene.memory["plan"], change, physics.dt)
        target = jnp.pad(jnp.stack(plan[:2]), ((0, 0), (0, 1)))
        after, jerk = self.track(scene, target, physics)
        after, reward = self.pay(scene, remember(after, plan=plan), physics.dt)
        outcome = self.outcome(after, jerk)
        violation = _violation(outcome.info["constraints_value"])
        # The original pays the violation itself, having negated it twice.
        return after, outcome._replace(reward=jnp.where(violation > 0, -violation, reward))

    def is_stopped(self, after: Scene, constraints: Mapping[str, jax.Array]) -> Any:
        return (_violation(constraints) > 0) | (after.t + 1 >= self.horizon)

    def observe(self, scene: Scene) -> jax.Array:
        memory = self.begun(scene).memory
        puck = Puck.of(scene).seen_by_robot()[np.array([0, 1, 3, 4])]
        if self.noise:
            puck += _PUCK_NOISE * draws.normal(scene.step_key, _PUCK_NOISE.shape)
        arm = scene.data.qpos[:_STEERED], memory["servo"].velocity[:_STEERED]
        return jnp.concatenate([puck, *arm, *memory["plan"], self.tip_at(memory["plan"].position)])

    def tip_at(self, angles: jax.Array) -> jax.Array:
        """Returns the (3,) end effector in the robot's frame. The seventh joint cannot move it."""
        return self.robot.chain.frames(angles).origins[-1]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewardedHit(Rewarded, Hit):
    """Pays for nearing the puck, then for the puck's speed, and much for a goal."""

    mode = "7dof-hit-airhockit2023"

    def first_memory(self, scene: Scene) -> dict[str, Any]:
        mallet = self.tip_at(scene.data.qpos[:_STEERED]) + ROBOT_BASE
        return super().first_memory(scene) | {"mallet": mallet[:2]}

    def pay(self, before: Scene, after: Scene, dt: Any) -> tuple[Scene, jax.Array]:
        puck, mallet = Puck.of(after), body_position(after, _MALLET)[:2]
        towards, velocity = puck.position[:2] - mallet, (mallet - before.memory["mallet"]) / dt
        approach = jnp.fmax(0.0, jnp.sum(towards * velocity) / jnp.linalg.norm(towards))
        is_waiting = (puck.velocity[0] < 0.25) & (puck.position[0] < 0)
        has_scored = puck.is_off_table & (puck.position[0] > 0)
        reward = jnp.where(is_waiting, approach, 10 * puck.speed)
        reward += jnp.where(has_scored, 2000 + 5000 * puck.speed, 0.0)
        # The original looks for a goal in one more observation, which passes through the filter.
        servo = after.memory["servo"].read_again(after)
        return remember(after, mallet=mallet, servo=servo), reward


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewardedDefend(Rewarded, Defend):
    """Pays for a first touch from behind that slows the puck, and for stopping the puck."""

    horizon: int = 200

    mode = "7dof-defend-airhockit2023"

    def load_model(self) -> mujoco.MjModel:
        return load_mjcf(self.robot.scene_path, _add_touch_sensor)

    def serve(self) -> Serve:
        return super().serve()._replace(x=(0.4, 0.75))

    def first_memory(self, scene: Scene) -> dict[str, Any]:
        flags = {"has_touched": jnp.bool_(False), "is_touch_due": jnp.bool_(False)}
        return super().first_memory(scene) | flags

    def notice(self, scene: Scene) -> Mapping[str, Any]:
        touches = sensor_reading(scene, "touch")[0] > 0
        return {"has_touched": scene.memory["has_touched"] | touches}

    def pay(self, before: Scene, after: Scene, dt: Any) -> tuple[Scene, jax.Array]:
        """A touch is judged a step later, when the puck has left the mallet, unless it stops it."""
        puck = Puck.of(after)
        x, is_still = puck.position[0], puck.speed < AT_REST
        is_first_touch = after.memory["has_touched"] & ~before.memory["has_touched"]
        blocks = is_first_touch & (body_position(after, _MALLET)[0] < x)
        earns = (blocks & is_still) | (before.memory["is_touch_due"] & (puck.velocity[0] >= -0.2))
        reward = 0.01 + jnp.where((x > -0.7) & (x <= -0.2) & is_still, 70.0, 0.0)
        reward += jnp.where(earns, 30 + 100 ** (1 - puck.speed / 4), 0.0)
        return remember(after, is_touch_due=blocks & ~is_still), reward


def _at_constant_jerk(plan: SetPoint, change: jax.Array, dt: Any) -> SetPoint:
    """Returns the plan `dt` seconds later, when its velocity has grown by `change`."""
    position, velocity, acceleration = plan
    travel = (velocity + change / 3 + acceleration * dt / 6) * dt
    return SetPoint(position + travel, velocity + change, 2 * change / dt - acceleration)


def _violation(constraints: Mapping[str, jax.Array]) -> jax.Array:
    """Sums the worst violation of each kind."""
    return jnp.stack([values.max(initial=0.0) for values in constraints.values()]).sum()


def _add_touch_sensor(spec: mujoco.MjSpec) -> None:
    geom = mujoco.mjtObj.mjOBJ_GEOM
    spec.add_sensor(
        name="touch",
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=geom,
        objname="puck",
        reftype=geom,
        refname="iiwa_1/ee",
        intprm=[1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND), 0, 1],
    )

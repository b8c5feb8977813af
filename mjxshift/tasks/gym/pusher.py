"""A seven-joint arm that must push a cylinder to a goal. Both sit on two slide joints."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.draws import draw_until, symmetric
from mjxshift.tasks.gym.base import GymnasiumTask, fixed
from mjxshift.tasks.lookup import body_position
from mjxshift.tasks.mjcf import load_mjcf

ARM_JOINTS = 7
HEAD_START = 0.17


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pusher(GymnasiumTask):
    xml_file: str = "pusher_v5.xml"
    max_episode_steps: int = 100
    frame_skip: int = 5
    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 0.1

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        place_key, velocity_key = jax.random.split(key)
        place = draw_until(
            lambda place: jnp.linalg.norm(place) > HEAD_START,
            lambda key: jnp.array([-0.15, 0]) + symmetric(key, jnp.array([0.15, 0.2]), (2,)),
            place_key,
        )
        qvel = scene.data.qvel + symmetric(velocity_key, 0.005, scene.data.qvel.shape)
        return scene.data.qpos.at[-4:].set(jnp.append(place, jnp.zeros(2))), qvel.at[-4:].set(0)

    def observe(self, scene: Scene) -> jax.Array:
        arm = scene.data.qpos[:ARM_JOINTS], scene.data.qvel[:ARM_JOINTS]
        return jnp.concatenate([*arm, *_places(scene)])

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        hand, cylinder, goal = _places(after)
        terms = {
            "reward_dist": -self.reward_dist_weight * jnp.linalg.norm(cylinder - goal),
            "reward_ctrl": -self.reward_control_weight * jnp.sum(action**2),
            "reward_near": -self.reward_near_weight * jnp.linalg.norm(cylinder - hand),
        }
        return Outcome(sum(terms.values()), False, terms)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeavyPusher(Pusher):
    """RobustRLlib's variant: a cylinder of 0.24 kg, whose mass and friction are worth shifting."""

    xml_file: str = fixed("pusher_v5.xml")

    score_anchors: ClassVar = (-146.2, -23.97)

    def make_model(self) -> mujoco.MjModel:
        def weigh_down(spec: mujoco.MjSpec) -> None:
            (cylinder,), (goal,) = spec.body("object").geoms, spec.body("goal").geoms
            cylinder.name, cylinder.density, goal.name = "object_geom", 300.0, "goal_geom"

        return load_mjcf(self.model_path, weigh_down)


def _places(scene: Scene) -> list[jax.Array]:
    return [body_position(scene, name) for name in ("tips_arm", "object", "goal")]

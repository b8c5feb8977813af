"""HopperThrow and HopperThrowInBasket: head a ball to a distance, or into a basket."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.hopper import Hopper
from mjxshift.tasks.fancy.jumper import with_prop_at_goal
from mjxshift.tasks.lookup import body_position

_RADIUS, _LANDING_HEIGHT = 0.025, 0.05
_BASKET, _BASKET_FLOOR = 0.3, 0.1
_GEOM = mujoco.mjtGeom


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Thrower(Hopper):
    """The last three entries of `qpos` are the ball's offsets from its start, above the torso."""

    context: bool = True

    def edit(self, spec: mujoco.MjSpec) -> None:
        super().edit(spec)
        ball = spec.worldbody.add_body(name="ball", pos=[0, 0, 1.53])
        for name, axis in zip("xyz", np.eye(3), strict=True):
            ball.add_joint(
                name=f"tar:{name}",
                type=mujoco.mjtJoint.mjJNT_SLIDE,
                axis=axis,
                limited=mujoco.mjtLimited.mjLIMITED_FALSE,
                armature=0,
                damping=0,
            )
        ball.add_geom(
            name="ball_geom",
            size=[_RADIUS, 0, 0],
            mass=0.1,
            condim=4,
            priority=1,
            friction=[0.1] * 3,
            solref=[-10000, -10],
            solimp=[0.9, 0.95, 0.001, 0.5, 2],
            rgba=[0.8, 0.2, 0.1, 1],
        )

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"ball_x": body_position(scene, "ball")[0]}


@dataclasses.dataclass(frozen=True, kw_only=True)
class HopperThrow(_Thrower):
    """Without `context` the goal does not count, and farther is better."""

    forward_reward_weight: float = 5.0
    healthy_reward: float = 0.1

    goal_range: ClassVar = (2.0, 6.0)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        (x, _, z), steps = body_position(after, "ball"), before.t + 1
        if self.context:
            score = -jnp.abs(x - after.memory["goal"])
        else:
            score = self.forward_reward_weight * x + self.healthy_reward * steps
        landed = z <= _LANDING_HEIGHT
        info = {"ball_pos": x, "ball_pos_y": z, "_steps": steps, "goal": self.goal_entries(after)}
        return Outcome(self.paid_at_end(before, landed, score), landed, info)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HopperThrowInBasket(_Thrower):
    """The goal, also called `basket_x`, is the basket's near edge. Without `context` it is 5.

    Attributes:
        basket_size: the side of the square that counts as a hit; the basket itself stays as it is.
        penalty: added in the first nine steps for each of the first two actions that is positive.
    """

    hit_basket_reward: float = 10.0
    basket_size: float = _BASKET
    penalty: float = 0.0

    start_keys: ClassVar = (*Hopper.start_keys, "basket_x")
    goal_range: ClassVar = (3.0, 7.0)

    def edit(self, spec: mujoco.MjSpec) -> None:
        super().edit(spec)
        basket = spec.worldbody.add_body(name="basket_ground", pos=[5, 0, 0], mocap=True)
        basket.add_geom(
            name="basket_ground_geom",
            type=_GEOM.mjGEOM_BOX,
            pos=[_BASKET / 2, 0, 0],
            size=[_BASKET / 2, 0.1, _BASKET_FLOOR],
            friction=[0.9, 0.005, 0.0001],
        )
        places = [place for place in itertools.product(range(7), repeat=2) if {0, 6} & {*place}]
        for number, (along, across) in enumerate(places):
            basket.add_geom(
                name=f"basket_wall_{number}",
                type=_GEOM.mjGEOM_CAPSULE,
                pos=[_BASKET * along / 6, _BASKET * (across - 3) / 6, 0.1],
                size=[0.04, 0.1, 0],
                friction=[2, 0.005, 0.0001],
            )
        spec.add_exclude(bodyname1="world", bodyname2="basket_ground")

    def draw_goal(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        own = super().draw_goal(key, start if self.context else {"goal": 5.0, **start})
        return given_or(start, "basket_x", own)

    def arrange(self, scene: Scene) -> Scene:
        return with_prop_at_goal(scene)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        ball, half = body_position(after, "ball"), self.basket_size / 2
        miss = ball - (after.memory["goal"] + half) * np.eye(3)[0]
        # Within its own radius of resting on the basket's floor.
        hit = jnp.all(jnp.abs(miss[:2]) <= half) & (ball[2] < _BASKET_FLOOR + 2 * _RADIUS)
        terminated, distance = hit | (ball[2] <= _LANDING_HEIGHT), jnp.linalg.norm(miss)
        if self.context:
            score = jnp.where(hit, 0.0, -10 * distance)
        else:
            score = jnp.where(hit, self.hit_basket_reward, -(distance**2))
        early = jnp.where(before.t + 1 < 10, self.penalty * jnp.sum(action[:2] > 0), 0.0)
        reward = early + self.paid_at_end(before, terminated, score - early)
        return Outcome(reward, terminated, {"ball_pos": ball[0]})

"""In Fancy Gym's TableTennis, a Barrett WAM arm with seven motors returns a serve to a goal.

An episode has up to 350 steps of 0.008 s. The task looks at the contacts of every physics step, and
pays once, when the ball lands or the time is up. `is_success`, which `evaluate` counts as success,
means a return within 0.2 m of the goal. Its metrics `ball_returned` and `hit_ball` are the shares
of all returns and of all hits.

- `TableTennis2D-v0` and `TableTennis4D-v0` draw the same serves and goals, as in Fancy Gym.
- `TableTennisWind-v0` pushes the ball sideways with up to 0.1 N.
- `TableTennisGoalSwitching-v0` moves the goal across the middle line after 99 steps, in half of all
  episodes.

The arguments are `ctxt_dim`, `frame_skip`, `goal_switching_step` and `enable_artificial_wind`.
`start` takes `goal`, `ball` (its x and y), `wind` and `second_goal`. The goal's marker is a mocap
body, so its place is in `data.mocap_pos`.

**Primitive variants**

The context is the ball's x and y and the first goal, and with wind also the ball's velocity. The
`p_gains` are (0.5, 2, 1, 2, 0.5, 2, 0.5), and the `d_gains` are a tenth of those.

- The ProMP has 3 basis functions, 1 zero function at each end, and `verbose` 2.
- The ProDMP learns a tau from 0.8 to 1.5 s and a delay from 0.05 to 0.15 s. It has 3 basis
  functions, `alpha` 25, `weights_scale` 0.7, `auto_scale_basis`, `relative_goal` and
  `disable_goal`.
- With `Replan` in the id, as in `TableTennis4DReplanProDMP-v0`, there is only a ProDMP. It sees the
  whole observation, and plans at steps 0, 50 and 100. It has the same timing and `alpha`, 2 basis
  functions, `auto_scale_basis` and a learned absolute goal.

A plan is refused if it leaves a joint's range, or if its unclipped tau or delay is out of bounds.
The episode then terminates with a `trajectory_length` of 1. Its reward is -3 for each second beyond
a bound, less the mean excess of the positions.

**What differs from Fancy Gym**

- `TableTennis2DReplan` and `TableTennis4DReplan` replan as the other two do. In Fancy Gym they have
  the plain ProDMP, and never replan.
- The ProDMP's `relative_goal` is applied. Fancy Gym ignores it, which draws the arm straight, where
  the controller is unstable. `traj_gen_kwargs={"relative_goal": False}` gives Fancy Gym's plans.
- A tau or a delay exactly on the action space's bound passes. Fancy Gym can refuse it by rounding.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.models import model_path
from mjxshift.tasks.fancy.sampling import between
from mjxshift.tasks.lookup import sensor_reading
from mjxshift.tasks.mjcf import load_mjcf
from mjxshift.tasks.wam.ball_sensors import contacts_with, count_contacts
from shifts import draws

_BALL, _TABLE = "target_ball_contact", "table_tennis_table"
_ARM_AT_REST = np.array([0, 0, 0, 1.5, 0, 0, 1.5])
_SERVE_HEIGHT, _SERVE_VELOCITY = 1.75, np.array([2.5, 0, 0.5])
_TABLE_HEIGHT = 0.77
_GOALS = np.array([[-1.0, -0.65], [-0.2, 0.65]])
_LEFT_GOALS = np.array([[-1.0, 0.0], [-0.2, 0.65]])
_STRONGEST_WIND = 0.1
_SUCCESS_RADIUS = 0.2
NO_LANDING = 10.0
"""The `land_dist_error` of a ball that has not landed."""

# Fancy Gym draws serves from the goals' region until one would come down within 1.1 m of the net
# and 0.6 m of the middle line. All serves fly equally long, so that leaves a rectangle.
_DROP = _SERVE_HEIGHT + 0.1 - _TABLE_HEIGHT
_FLIGHT = (_SERVE_VELOCITY[2] + np.sqrt(_SERVE_VELOCITY[2] ** 2 + 2 * 9.81 * _DROP)) / 9.81
_SERVES = np.array([[-1.0, -0.6], [1.1 - _SERVE_VELOCITY[0] * _FLIGHT, 0.6]])


class Rally(NamedTuple):
    """What an episode has drawn, and what has become of its ball.

    Attributes:
        goals: (2, 2), the goal before and after the switch.
        wind: the force on the ball along y, in newtons.
        landed: whether the ball has touched the floor or, after a hit, the table.
        landing: (2,) where it did.
        settled: whether it has landed after a hit.
        returned: whether that was on the far half of the table.
        nearest_bat: the least squared distance so far between the ball and the bat.
        nearest_goals: (2,) the same, seen from above, between the ball and each goal.
    """

    goals: Any
    wind: Any
    hit: Any
    landed: Any
    landing: Any
    settled: Any
    returned: Any
    nearest_bat: Any
    nearest_goals: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableTennis(Task):
    """`qpos` is the arm's seven angles, then the ball's x, y and z - 0.1. The memory is a `Rally`.

    The only reward comes when the ball lands, or at the time limit. Both terminate the episode.

    Attributes:
        ctxt_dim: 2 or 4. As in Fancy Gym, both draw the serve and the goal.
        goal_switching_step: after so many steps, half of all episodes get a goal across the table.
    """

    max_episode_steps: int = 350
    frame_skip: int = 4
    ctxt_dim: int = 4
    goal_switching_step: int | None = None
    enable_artificial_wind: bool = False

    start_keys: ClassVar = ("qpos", "qvel", "ball", "goal", "second_goal", "wind")
    observes_ball_velocity: ClassVar[bool] = False
    observes_float64 = True

    def __post_init__(self) -> None:
        if self.ctxt_dim not in (2, 4):
            raise UsageError(f"'ctxt_dim' must be 2 or 4, not {self.ctxt_dim}.")
        if (step := self.goal_switching_step) is not None and step < 0:
            raise UsageError(f"'goal_switching_step' must be None, or 0 or more; not {step}.")

    def make_model(self) -> mujoco.MjModel:
        return load_mjcf(model_path("table_tennis/assets/xml/table_tennis_env.xml"), _instrument)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        serve = given_or(start, "ball", between(draws.fold_in(key, 0), *_SERVES))
        qpos = jnp.concatenate([_ARM_AT_REST, serve, np.array([_SERVE_HEIGHT])])
        qvel = np.concatenate([np.zeros(7), _SERVE_VELOCITY])
        no, far = jnp.bool_(False), jnp.asarray(1e6, float)
        rally = Rally(
            goals=self._draw_goals(draws.fold_in(key, 1), start),
            wind=self._draw_wind(draws.fold_in(key, 2), start),
            hit=no,
            landed=no,
            landing=jnp.zeros(2),
            settled=no,
            returned=no,
            nearest_bat=far,
            nearest_goals=jnp.full(2, far),
        )
        qpos = given_or(start, "qpos", qpos)
        qpos = qpos.at[7:9].set(given_or(start, "ball", qpos[7:9]))
        scene = scene.with_data(qpos=qpos, qvel=start.get("qvel", qvel))
        return physics.forward(_with_marker(scene.replace(memory=rally), rally.goals[0]))

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        steps, calm = scene.t + 1, scene.data.qfrc_applied
        scene = scene.with_data(ctrl=action)
        if self.goal_switching_step is not None:
            scene = _with_marker(scene, self._in_force(scene.memory.goals, steps))
        if self.enable_artificial_wind:
            scene = scene.with_data(qfrc_applied=calm + scene.memory.wind * np.eye(10)[8])
        scene = physics.repeat(physics.substeps, _umpired_step, scene)
        if self.enable_artificial_wind:
            # Adding 0 keeps the field among those that the task is seen to write.
            scene = scene.with_data(qfrc_applied=calm + 0.0)
        rally = scene.memory
        error = self._landing_error(rally, steps)
        terminated = rally.landed | (steps >= self.max_episode_steps)
        info = {
            "hit_ball": rally.hit,
            "ball_returned_success": rally.returned,
            "land_dist_error": error,
            "is_success": rally.returned & (error < _SUCCESS_RADIUS),
            "num_steps": steps,
        }
        reward = jnp.where(terminated, self._score(rally, steps), 0.0)
        return scene, Outcome(reward, terminated, info)

    def observe(self, scene: Scene) -> jax.Array:
        qpos, qvel = scene.data.qpos, scene.data.qvel
        ball = [qpos[7:], qvel[7:]] if self.observes_ball_velocity else [qpos[7:]]
        goal = self._in_force(scene.memory.goals, scene.t)
        return jnp.concatenate([qpos[:7], qvel[:7], *ball, goal])

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"hit_ball": scene.memory.hit, "ball_returned": scene.memory.returned}

    def training_defaults(self, algo: str, primitive: str | None) -> Mapping[str, Any]:
        return {"steps": 100_000, "contexts": 64, "population": 8} if algo == "episodic" else {}

    def _draw_goals(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        switches = self.goal_switching_step is not None
        if "second_goal" in start and not switches:
            raise UsageError("start['second_goal'] needs a task with a 'goal_switching_step'.")
        region = _LEFT_GOALS if switches and self.ctxt_dim == 4 else _GOALS
        first = given_or(start, "goal", between(draws.fold_in(key, 0), *region))
        if not switches:
            return jnp.stack([first, first])
        across = between(draws.fold_in(key, 1), *region) * np.array([1, -1])
        second = jnp.where(draws.uniform(draws.fold_in(key, 2)) < 0.5, across, first)
        return jnp.stack([first, given_or(start, "second_goal", second)])

    def _draw_wind(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        if self.enable_artificial_wind:
            return given_or(start, "wind", between(key, -_STRONGEST_WIND, _STRONGEST_WIND))
        if "wind" in start:
            raise UsageError("start['wind'] needs a task with 'enable_artificial_wind'.")
        return jnp.zeros(())

    def _in_force(self, for_each_goal: jax.Array, steps: Any) -> jax.Array:
        """Picks the entry of the goal that holds once so many steps are finished."""
        if self.goal_switching_step is None:
            return for_each_goal[0]
        return jnp.where(steps > self.goal_switching_step, for_each_goal[1], for_each_goal[0])

    def _landing_error(self, rally: Rally, steps: Any) -> jax.Array:
        distance = jnp.linalg.norm(rally.landing - self._in_force(rally.goals, steps))
        return jnp.where(rally.landed, distance, NO_LANDING)

    def _score(self, rally: Rally, steps: Any) -> jax.Array:
        swing = 1 - jnp.tanh(rally.nearest_bat)
        in_flight = 1 - jnp.tanh(self._in_force(rally.nearest_goals, steps))
        aim = 4 * (1 - jnp.tanh(self._landing_error(rally, steps) ** 2)) + (rally.landing[0] < 0)
        return jnp.where(rally.hit, 2 * swing + jnp.where(rally.landed, aim, in_flight), swing / 5)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableTennisWind(TableTennis):
    """A steady force pushes the ball sideways, and only the ball's velocity betrays it."""

    enable_artificial_wind: bool = True

    observes_ball_velocity: ClassVar = True


def _instrument(spec: mujoco.MjSpec) -> None:
    """Adds what the umpire reads, and a marker of the goal that can move."""
    for geom in (_BALL, "bat"):
        spec.add_sensor(
            name=f"{geom}_position",
            type=mujoco.mjtSensor.mjSENS_FRAMEPOS,
            objtype=mujoco.mjtObj.mjOBJ_GEOM,
            objname=geom,
        )
    for geom in ("bat", "bat_back", "floor", _TABLE):
        count_contacts(spec, _BALL, geom)
    spec.worldbody.add_body(name="goal", mocap=True).add_geom(
        name="goal",
        type=mujoco.mjtGeom.mjGEOM_CYLINDER,
        size=[0.02, 0.002, 0],
        contype=0,
        conaffinity=0,
        rgba=[1, 1, 0, 1],
    )


def _with_marker(scene: Scene, goal: jax.Array) -> Scene:
    return scene.with_data(mocap_pos=jnp.append(goal, _TABLE_HEIGHT)[None])


def _umpired_step(scene: Scene, physics: Physics) -> Scene:
    """A contact can be over within a control step, so each physics step is judged."""
    scene = physics.step(scene, 1)
    rally: Rally = scene.memory
    ball, bat = (sensor_reading(scene, f"{geom}_position") for geom in (_BALL, "bat"))
    on_floor, on_table = (contacts_with(scene, geom) > 0 for geom in ("floor", _TABLE))
    hit = rally.hit | (contacts_with(scene, "bat") + contacts_with(scene, "bat_back") > 0)
    settles = hit & ~rally.settled & (on_floor | on_table)
    lands = settles | (~hit & on_floor)
    rally = rally._replace(
        hit=hit,
        landed=rally.landed | lands,
        landing=jnp.where(lands, ball[:2], rally.landing),
        settled=rally.settled | settles,
        returned=rally.returned | (settles & ~on_floor & (ball[0] < 0)),
        nearest_bat=jnp.minimum(rally.nearest_bat, jnp.sum((ball - bat) ** 2)),
        nearest_goals=jnp.minimum(rally.nearest_goals, jnp.sum((ball[:2] - rally.goals) ** 2, 1)),
    )
    return scene.replace(memory=rally)

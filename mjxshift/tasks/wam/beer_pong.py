"""In Fancy Gym's BeerPong, a Barrett WAM arm with seven motors throws a ball into a cup.

Success is a touch of the cup's floor. The action is added to the command that cancels gravity
and the other bias forces. That command follows a shifted mass or gear, so the arm does not sag.
`start` takes the cup's x and y as `goal`. The cup is a mocap body, so its place is in
`data.mocap_pos`.

- `BeerPong-v0` has 300 steps of 0.01 s. The hand holds the ball for `release_step` steps (62).
  Since its `release_at_tau` is true, a primitive's learned tau sets that time instead. A release
  before 0.1 s or after 1 s costs 30 or more.
- `BeerPongFixedRelease-v0` always releases the ball after 62 steps.
- `BeerPongStepBased-v0` has 63 steps. The last one simulates the rest of the throw, is paid for it,
  and terminates the episode.

Each has a ProMP, whose context is the cup's x and y. It has 2 basis functions and 2 zero functions
at the start. Its tau is learned in `BeerPongProMP-v0`, and is 0.62 s in the other two. The
`p_gains` are (1.5, 5, 2.55, 3, 2, 2, 1.25), and the `d_gains` are (0.0233, 0.1, 0.0625, 0.08, 0.03,
0.03, 0.0125).

**What differs from Fancy Gym**

- Fancy Gym's ProMP releases the ball after 62 steps whatever tau is, since its hook is never
  called. `release_at_tau=False` gives those episodes.
- The first observation measures to this episode's cup, and in Fancy Gym to the previous one's.
- Fancy Gym's `BeerPongFixedRelease` and `BeerPongStepBased` end after 62 steps, before the throw is
  scored.
"""

import dataclasses
import functools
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
from mjxshift.tasks.lookup import sensor_reading, site_position
from mjxshift.tasks.mjcf import load_mjcf
from mjxshift.tasks.wam.ball_sensors import contacts_with, count_contacts

_HAND, _RIM, _BOTTOM = "init_ball_pos", "cup_goal_table", "cup_goal_final_table"
_TABLE, _CUP, _CUP_FOOT = "table_contact_geom", "cup_table", "cup_base_table"
_CUP_FLOOR = "cup_base_table_contact"
_ARM_AT_REST = np.array([0, 1.35, 0, 1.18, 0, -0.786, -1.59])
_CUPS, _CUP_HEIGHT = np.array([[-1.42, -4.05], [1.42, -1.25]]), 0.84
_TIMESTEP, _THROW_STEPS = 0.005, 300
_EARLIEST_RELEASE, _LATEST_RELEASE = 0.1, 1.0
# Of a step. A release time in float32 may lie just past the step that it stands for.
_ROUNDING = 1e-3


class Throw(NamedTuple):
    """What has become of the ball.

    Attributes:
        release_time: the seconds, by the nominal clock, for which the hand holds it.
        steps: the control steps that have been simulated.
        bounced: whether it has touched the table, the wall or the cup's side.
        in_cup: whether it has touched the cup's floor.
        dropped: whether it touched the ground before any of those.
        drop_distance, nearest: its squared distance to the cup's mouth then, and the least so far.
        reward, action_cost: those of the last simulated step.
        earned: the sum of those rewards during the task's current step.
    """

    release_time: Any
    steps: Any
    bounced: Any
    in_cup: Any
    dropped: Any
    drop_distance: Any
    nearest: Any
    reward: Any
    action_cost: Any
    earned: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class BeerPong(Task):
    """`qpos` is the arm's seven angles, then the ball's place. The memory is a `Throw`.

    The action is added to the command that cancels the arm's bias forces. The last step scores
    the throw, and the others cost their effort.

    Attributes:
        release_step: for how many steps the hand holds the ball.
        release_at_tau: whether a primitive's learned tau sets that time instead.
    """

    max_episode_steps: int = _THROW_STEPS
    frame_skip: int = 2
    release_step: int = 62
    release_at_tau: bool = True

    start_keys: ClassVar = ("qpos", "qvel", "goal")
    observes_float64 = True

    def __post_init__(self) -> None:
        if self.release_step < 0:
            raise UsageError(f"'release_step' must be 0 or more, not {self.release_step}.")

    @property
    def scored_step(self) -> int:
        """The number of the simulated step that scores the throw, counted from 1."""
        return self.max_episode_steps

    def make_model(self) -> mujoco.MjModel:
        return load_mjcf(model_path("beerpong/assets/beerpong_wo_cup_big_table.xml"), _instrument)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        no, zero = jnp.bool_(False), jnp.zeros(())
        throw = Throw(
            release_time=jnp.asarray(self.release_step * self._period, float),
            steps=jnp.int32(0),
            bounced=no,
            in_cup=no,
            dropped=no,
            drop_distance=zero,
            nearest=jnp.asarray(1e6, float),
            reward=zero,
            action_cost=zero,
            earned=zero,
        )
        cup = given_or(start, "goal", between(key, *_CUPS))
        scene = scene.replace(memory=throw).with_data(
            qpos=start.get("qpos", np.append(_ARM_AT_REST, np.zeros(3))),
            qvel=start.get("qvel", scene.data.qvel),
            mocap_pos=jnp.append(cup, _CUP_HEIGHT)[None],
        )
        if "qpos" not in start:
            hand = site_position(physics.forward(scene), _HAND)
            scene = scene.with_data(qpos=jnp.concatenate([_ARM_AT_REST, hand]))
        return physics.forward(scene)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        scene = self._simulate(action, scene, physics)
        return scene, Outcome(scene.memory.reward, info=self._info(scene, action))

    def observe(self, scene: Scene) -> jax.Array:
        angles, ball = scene.data.qpos[:7], scene.data.qpos[7:]
        arm = [jnp.cos(angles), jnp.sin(angles), scene.data.qvel[:7]]
        from_cup = [ball - site_position(scene, site) for site in (_BOTTOM, _RIM)]
        return jnp.concatenate([*arm, *from_cup, scene.data.mocap_pos[0, :2]])

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"min_distance": jnp.sqrt(scene.memory.nearest)}

    @property
    def _period(self) -> float:
        return _TIMESTEP * self.frame_skip

    def _simulate(self, action: Any, scene: Scene, physics: Physics) -> Scene:
        """Runs one control step, and books it in the memory."""
        holds = scene.memory.steps < scene.memory.release_time / self._period - _ROUNDING
        scene = physics.repeat(physics.substeps, functools.partial(_swing, action, holds), scene)
        throw = _followed(scene)
        is_scored = throw.steps == self.scored_step
        cost = jnp.where(is_scored, 1e-4, 1e-2) * jnp.sum(scene.data.ctrl**2)
        reward = jnp.where(is_scored, _score(scene, throw), 0.0) - cost
        throw = throw._replace(reward=reward, action_cost=cost, earned=throw.earned + reward)
        return scene.replace(memory=throw)

    def _info(self, scene: Scene, action: Any) -> dict[str, Any]:
        throw, qpos, qvel = scene.memory, scene.data.qpos, scene.data.qvel
        return {
            "reward": throw.reward,
            "action": action,
            "q_pos": qpos[:7],
            "q_vel": qvel[:7],
            "sim_crash": jnp.bool_(False),
            "success": throw.in_cup & (throw.steps == self.scored_step),
            "ball_pos": qpos[7:],
            "ball_vel": qvel[7:],
            "action_cost": throw.action_cost,
            "task_reward": throw.reward,
            "table_contact_first": jnp.int32(~throw.dropped),
            "is_collided": jnp.bool_(False),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class BeerPongStepBased(BeerPong):
    """The step after the release ignores its action, and is paid for all the rest of the throw."""

    max_episode_steps: int = 63
    release_at_tau: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.release_step >= min(self.max_episode_steps, _THROW_STEPS):
            raise UsageError(
                f"The throw is scored in the step after 'release_step' ({self.release_step}), so "
                f"that must be below {_THROW_STEPS} and below 'max_episode_steps' "
                f"({self.max_episode_steps})."
            )

    @property
    def scored_step(self) -> int:
        return _THROW_STEPS

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        is_released = scene.t >= self.release_step
        action = jnp.where(is_released, 0.0, action)
        simulate = functools.partial(self._simulate, action)
        left = jnp.maximum(_THROW_STEPS - scene.memory.steps, 1)
        scene = scene.replace(memory=scene.memory._replace(earned=jnp.zeros(())))
        scene = physics.repeat(jnp.where(is_released, left, 1), simulate, scene)
        return scene, Outcome(scene.memory.earned, is_released, self._info(scene, action))


def _instrument(spec: mujoco.MjSpec) -> None:
    """Makes the cup movable between episodes, and adds sensors of what the ball touches."""
    spec.body(_CUP).mocap = True
    for fixed in ("world", "table_body", "wam/base_link"):
        spec.add_exclude(bodyname1=fixed, bodyname2=_CUP)
    for geom in (_TABLE, "wall", "ground", _CUP_FOOT, _CUP_FLOOR):
        count_contacts(spec, "ball_geom", geom)
    count_contacts(spec, "ball_geom", _CUP, mujoco.mjtObj.mjOBJ_BODY)


def _swing(action: Any, holds: Any, scene: Scene, physics: Physics) -> Scene:
    """Runs one physics step. A ball that is held then goes to where the hand was before it."""
    gear = scene.model.actuator_gear[:, 0]
    # A motor whose gear a shift has taken away can cancel nothing.
    support = jnp.where(gear == 0, 0.0, scene.data.qfrc_bias[:7] / jnp.where(gear == 0, 1.0, gear))
    scene = physics.step(scene.with_data(ctrl=action + support), 1)
    qpos, qvel = scene.data.qpos, scene.data.qvel
    position = jnp.where(holds, site_position(scene, _HAND), qpos[7:])
    velocity = jnp.where(holds, sensor_reading(scene, "init_ball_vel"), qvel[7:])
    return scene.with_data(
        qpos=jnp.concatenate([qpos[:7], position]), qvel=jnp.concatenate([qvel[:7], velocity])
    )


def _followed(scene: Scene) -> Throw:
    """Returns the memory after a control step. As in Fancy Gym, only its last contacts count."""
    throw: Throw = scene.memory
    count = functools.partial(contacts_with, scene)
    on_side = count(_CUP) - count(_CUP_FOOT) - count(_CUP_FLOOR)
    bounced = throw.bounced | (count(_TABLE) + count("wall") + on_side > 0)
    in_cup = throw.in_cup | (count(_CUP_FLOOR) > 0)
    drops = (count("ground") > 0) & ~(bounced | in_cup | throw.dropped)
    distance = _squared_distance(scene, _RIM)
    return throw._replace(
        steps=throw.steps + 1,
        bounced=bounced,
        in_cup=in_cup,
        dropped=throw.dropped | drops,
        drop_distance=jnp.where(drops, distance, throw.drop_distance),
        nearest=jnp.minimum(throw.nearest, distance),
    )


def _score(scene: Scene, throw: Throw) -> jax.Array:
    final = _squared_distance(scene, _BOTTOM)
    stage = jnp.where(throw.bounced & ~throw.dropped, -2.0, -4.0)
    miss = stage - throw.nearest - final / 2 - 2 * throw.drop_distance
    time = throw.release_time
    untimely = jnp.maximum(jnp.maximum(_EARLIEST_RELEASE - time, time - _LATEST_RELEASE), 0.0)
    penalty = jnp.where(untimely > 0, 30 + 10 * untimely**2, 0.0)
    return jnp.where(throw.in_cup & ~throw.dropped, -final, miss) - penalty


def _squared_distance(scene: Scene, site: str) -> jax.Array:
    return jnp.sum((scene.data.qpos[7:] - site_position(scene, site)) ** 2)

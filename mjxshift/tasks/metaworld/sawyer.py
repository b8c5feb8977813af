"""What Meta-World's native tasks share: the arm, the observation, and the course of a reset."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.scipy.spatial.transform import Rotation

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.metaworld import rewards
from mjxshift.tasks.metaworld.rig import DOWNWARDS, PADS, Point, Rig

ACTION_SCALE = 0.01
"""The metres by which an action of 1 moves the hand's target."""

OBJECT_QPOS = 9
"""Where the object's joint begins, in `qpos` and in `qvel`."""

WORKSPACE = ((-0.5, 0.4, 0.05), (0.5, 1.0, 0.5))

_FRAME_LOW = (-0.525, 0.348, -0.0525, -1.0, *[-np.inf] * 14)
_FRAME_HIGH = (0.525, 1.025, 0.7, 1.0, *[np.inf] * 14)


class Memory(NamedTuple):
    """Attributes:
    object: (3,) where the reset put the loose object or the fixture.
    previous: (18,) the frame before the last step.
    first_error: (18,) how far the frame that the original reports at a reset is off.
    """

    object: jax.Array
    goal: jax.Array
    previous: jax.Array
    first_error: jax.Array


class View(NamedTuple):
    """What a reward looks at. `hand`, `gap` and `obj` are as observed; positions are (3,).

    Attributes:
        gap: between the fingers, from 0 to 1.
        tcp, tcp_start: the point between the fingertips, now and at the reset.
        placed: where the reset put the loose object or the fixture.
        effort: the action's last entry, which closes the fingers.
    """

    data: Any
    hand: jax.Array
    gap: jax.Array
    obj: jax.Array
    tcp: jax.Array
    tcp_start: np.ndarray
    placed: jax.Array
    goal: jax.Array
    effort: jax.Array


class Score(NamedTuple):
    """The reward, and the entries of `info` under Meta-World's names."""

    unscaled_reward: Any
    success: Any
    near_object: Any
    grasp_success: Any
    grasp_reward: Any
    in_place_reward: Any
    obj_to_target: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sawyer(Task):
    """An action moves the hand's target in x, y and z, and closes the fingers.

    An observation is this step's frame, the last one's, and the goal. A frame has the hand's
    position, the gap between the fingers, the object's position and quaternion, and seven zeros.

    Attributes:
        goal_observable: without it, the observation has zeros for the goal.
        goal_box: the corners between which the observed goal is clipped.
        stale_reset: whether the original takes its first observation without a forward pass.
    """

    max_episode_steps: int = 500
    frame_skip: int = 5
    goal_observable: bool = True

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "mocap_pos", "object", "goal")
    rig: ClassVar[Rig]
    goal_box: ClassVar[tuple[Point, Point]] = WORKSPACE
    stale_reset: ClassVar[bool] = False
    default_camera_config: ClassVar[Mapping[str, Any]] = {
        "distance": 1.3,
        "azimuth": 160.0,
        "elevation": -25.0,
        "lookat": (0.0, 0.65, 0.15),
    }
    observes_float64 = True

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
        """Returns the positions of the object and of the goal."""
        raise NotImplementedError

    def arrange(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        """Puts the object in its place."""
        raise NotImplementedError

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        """Returns the position and the quaternion that the observation shows."""
        raise NotImplementedError

    def score(self, view: View) -> Score:
        raise NotImplementedError

    def make_model(self) -> mujoco.MjModel:
        return copy.copy(self.rig.model)

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1.0, 1.0, (4,), np.float32)

    def observation_space(self, sample: Any) -> gymnasium.Space:
        low, high = (bound.astype(sample.dtype) for bound in self._bounds())
        return gymnasium.spaces.Box(low, high, dtype=sample.dtype.type)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        rest, (placed, goal) = self.rig.rest, self.layout(key, start)
        names = ("time", "qpos", "qvel", "qacc_warmstart", "ctrl", "mocap_pos", "mocap_quat")
        # JAX remembers the precision of an array that it has seen, so shared ones go in as copies.
        scene = scene.with_data(**{name: np.array(getattr(rest, name)) for name in names})
        scene = self.arrange(scene, placed, goal)
        given = {name: start[name] for name in names if name in start}
        if "qpos" in start:
            given["qacc_warmstart"] = np.zeros_like(rest.qacc_warmstart)
        scene = physics.forward(self._mark_goal(scene, goal).with_data(**given))
        frame = self._frame(scene.data)
        error = jnp.zeros_like(frame)
        if self.stale_reset and "qpos" not in start:
            error = self._frame(rest).at[4:7].add(self.fixture_shift(placed)) - frame
        return scene.replace(memory=Memory(placed, goal, frame, error))

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        target = scene.data.mocap_pos + ACTION_SCALE * jnp.clip(action[:3], -1.0, 1.0)
        memory = scene.memory._replace(previous=self._reported_frame(scene))
        scene = scene.replace(memory=memory).with_data(
            mocap_pos=jnp.clip(target, *np.array(WORKSPACE)),
            mocap_quat=DOWNWARDS,
            ctrl=jnp.stack([action[3], -action[3]]),
        )
        scene = physics.forward(physics.step(scene))
        score = self.score(self._view(scene))
        info = {name: jnp.asarray(value, float) for name, value in score._asdict().items()}
        return scene, Outcome(info["unscaled_reward"], info=info)

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        """Meta-World counts a success at any step, even if the object then slips away."""
        return {"final_success": jnp.asarray(self.score(self._view(scene)).success, float)}

    def observe(self, scene: Scene) -> jax.Array:
        frame = self._reported_frame(scene)
        previous = jnp.where(scene.t == 0, frame, scene.memory.previous)
        obs = jnp.concatenate([frame, previous, scene.memory.goal])
        return jnp.clip(obs, *self._bounds())

    def body(self, data: Any, name: str) -> Any:
        return data.xpos[self.rig.model.body(name).id]

    def site(self, data: Any, name: str) -> Any:
        return data.site_xpos[self.rig.model.site(name).id]

    def fixture_shift(self, position: jax.Array) -> jax.Array:
        """Returns how far a fixture at `position` is from where it stands in `rig.rest`."""
        assert self.rig.fixture is not None
        return position - np.array(self.rig.fixture[1])

    def with_fixture(self, scene: Scene, position: jax.Array) -> Scene:
        assert self.rig.fixture is not None
        body = self.rig.model.body(self.rig.fixture[0]).id
        return scene.with_model(body_pos=scene.model.body_pos.at[body].set(position))

    def pads(self, data: Any) -> jax.Array:
        """Returns the y of the left and of the right pad."""
        return jnp.stack([self.body(data, pad)[1] for pad in PADS])

    def grasp(self, view: View, radius: float, slack: float) -> jax.Array:
        """The usual grasp term: each pad should be `radius` to `slack` from the object."""
        pads = self.pads(view.data)
        margins = jnp.abs(jnp.abs(pads - view.placed[1]) - slack)
        beside = rewards.long_tail(jnp.abs(pads - view.obj[1]), slack, margins, low=radius)
        alignment = rewards.aligned(view.tcp, view.obj, view.tcp_start, view.placed)
        return rewards.grasp(beside, alignment, view.effort)

    def _view(self, scene: Scene) -> View:
        data = scene.data
        frame = jnp.clip(self._frame(data), np.array(_FRAME_LOW), np.array(_FRAME_HIGH))
        return View(
            data=data,
            hand=frame[:3],
            gap=frame[3],
            obj=frame[4:7],
            tcp=self._tcp(data),
            tcp_start=self._tcp(self.rig.rest),
            placed=scene.memory.object,
            goal=scene.memory.goal,
            effort=data.ctrl[0],
        )

    def _tcp(self, data: Any) -> Any:
        return (self.site(data, "rightEndEffector") + self.site(data, "leftEndEffector")) / 2

    def _frame(self, data: Any) -> jax.Array:
        gap = rewards.distance(self.body(data, "rightclaw"), self.body(data, "leftclaw"))
        opening = jnp.minimum(gap / 0.1, 1.0)[None]
        parts = [self.body(data, "hand"), opening, *self.object_pose(data), jnp.zeros(7)]
        return jnp.concatenate(parts)

    def _reported_frame(self, scene: Scene) -> jax.Array:
        return self._frame(scene.data) + jnp.where(scene.t == 0, scene.memory.first_error, 0.0)

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(self.goal_box) * self.goal_observable
        return np.r_[_FRAME_LOW, _FRAME_LOW, low], np.r_[_FRAME_HIGH, _FRAME_HIGH, high]

    def _mark_goal(self, scene: Scene, goal: jax.Array) -> Scene:
        """Moves the site that shows the goal in pictures, if the model has one."""
        site = mujoco.mj_name2id(self.rig.model, mujoco.mjtObj.mjOBJ_SITE, "goal")
        if site < 0:
            return scene
        return scene.with_model(site_pos=scene.model.site_pos.at[site].set(goal))


class FixtureTask(Sawyer):
    """The object is fixed to the table, at a place in `places`, and has one joint.

    Attributes:
        to_goal: the goal's offset from the fixture. `start` may give either, or both.
        joint_start: where the joint is put; None leaves it as it settled.
    """

    places: ClassVar[tuple[Point, Point]]
    to_goal: ClassVar[Point]
    joint_start: ClassVar[float | None] = None

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
        (low, high), offset = np.array(self.places), np.array(self.to_goal)
        drawn = jax.random.uniform(key, (3,), minval=low, maxval=high)
        placed = given_or(start, "object", given_or(start, "goal", drawn + offset) - offset)
        return placed, given_or(start, "goal", placed + offset)

    def arrange(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        if self.joint_start is not None:
            scene = scene.with_data(qpos=scene.data.qpos.at[OBJECT_QPOS].set(self.joint_start))
        return self.with_fixture(scene, placed)


def with_loose_object(scene: Scene, position: jax.Array) -> Scene:
    """Puts the object with the free joint at `position`, at rest."""
    return scene.with_data(
        qpos=scene.data.qpos.at[OBJECT_QPOS : OBJECT_QPOS + 3].set(position),
        qvel=scene.data.qvel.at[OBJECT_QPOS:].set(0.0),
    )


def xyzw(rotation: Any) -> jax.Array:
    """Returns a matrix's quaternion with the sign and the order that SciPy gives it."""
    return Rotation.from_matrix(jnp.reshape(rotation, (3, 3))).as_quat()

"""What Meta-World's tasks share: the arm, the observation, and the course of a reset."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.scipy.spatial.transform import Rotation

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.tasks.metaworld.ids import MT10, NATIVE
from mjxshift.tasks.metaworld.rewards import distance
from mjxshift.tasks.metaworld.rig import DOWNWARDS, PADS, SETTLING_STEPS, Box, Rig
from mjxshift.tasks.metaworld.view import Score, View

ACTION_SCALE = 0.01
"""The metres by which an action of 1 moves the hand's target."""

WORKSPACE = ((-0.5, 0.4, 0.05), (0.5, 1.0, 0.5))
DEEP_WORKSPACE = ((-0.5, 0.4, -0.15), (0.5, 1.0, 0.5))

_STATE = ("time", "qpos", "qvel", "qacc_warmstart", "ctrl", "mocap_pos", "mocap_quat")
_FRAME_LOW = (-0.525, 0.348, -0.0525, -1.0, *[-np.inf] * 14)
_FRAME_HIGH = (0.525, 1.025, 0.7, 1.0, *[np.inf] * 14)


class Memory(NamedTuple):
    """Attributes:
    object: (3,) where the reset put the loose object or the fixture.
    previous: (18,) the frame before the last step.
    first_error: (18,) how far the frame that the original reports at a reset is off.
    notes: what only some tasks keep, by name.
    """

    object: jax.Array
    goal: jax.Array
    previous: jax.Array
    first_error: jax.Array
    notes: dict[str, jax.Array]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sawyer(Task):
    """An action moves the hand's target in x, y and z, and closes the fingers.

    An observation is this step's frame, the last one's, and the goal. A frame has the hand's
    position, the gap between the fingers, and the position and quaternion of two objects; zeros
    stand for a missing one.

    Attributes:
        goal_observable: without it, the observation has zeros for the goal.
        reward_function_version: `v2`, Meta-World's default. Only the original has `v1`.
        workspace: the corners between which the hand's target stays.
        goal_box: the corners between which the observed goal is clipped.
        stale_reset: whether the original takes its first observation without a forward pass.
        pause: the physics steps that pass between the hand's arrival and the start.
    """

    max_episode_steps: int = 500
    frame_skip: int = 5
    goal_observable: bool = True
    reward_function_version: Literal["v2"] = dataclasses.field(default="v2", repr=False)

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "mocap_pos", "object", "goal")
    rig: ClassVar[Rig]
    workspace: ClassVar[Box] = WORKSPACE
    goal_box: ClassVar[Box] = WORKSPACE
    stale_reset: ClassVar[bool] = False
    pause: ClassVar[int] = 0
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

    def furnish(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        """Edits the model for a layout, before the hand goes to its start."""
        raise NotImplementedError

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        """Sets the object's joints, once the hand has arrived."""
        raise NotImplementedError

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        """Returns the position and the quaternion that the observation shows, of each object."""
        raise NotImplementedError

    def take_notes(self, view: View, t: Any) -> Mapping[str, jax.Array]:
        """Returns entries of `view.notes`, at a reset and before step `t` is scored."""
        return {}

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
        placed, goal = self.layout(key, start)
        scene = self._arrive(self.furnish(scene, placed, goal), physics)
        notes = {"tcp_start": self._tcp(scene.data)} if self.rig.in_the_way else {}
        if self.pause:
            scene = physics.step(scene, self.pause)
        arrived = scene.data
        given = {name: start[name] for name in _STATE if name in start}
        if "qpos" in start:
            given["qacc_warmstart"] = np.zeros(self.rig.model.nv)
        scene = physics.forward(self.arrange(scene, placed).with_data(**given))
        frame = self._frame(scene.data)
        error = jnp.zeros_like(frame)
        if self.stale_reset and "qpos" not in start:
            if self.rig.in_the_way:
                error = self._frame(arrived) - frame
            else:
                error = self._frame(self.rig.rest).at[4:7].add(self.fixture_shift(placed)) - frame
        return self._noted(scene.replace(memory=Memory(placed, goal, frame, error, notes)))

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        target = scene.data.mocap_pos + ACTION_SCALE * jnp.clip(action[:3], -1.0, 1.0)
        memory = scene.memory._replace(previous=self._reported_frame(scene))
        scene = scene.replace(memory=memory).with_data(
            mocap_pos=jnp.clip(target, *np.array(self.workspace)),
            mocap_quat=DOWNWARDS,
            ctrl=jnp.stack([action[3], -action[3]]),
        )
        scene = self._noted(physics.forward(physics.step(scene)))
        score = self.score(self._view(scene))
        info = {name: jnp.asarray(value, float) for name, value in score._asdict().items()}
        return scene, Outcome(info["unscaled_reward"], info=info)

    def training_defaults(self, algo: str, primitive: str | None) -> Mapping[str, Any]:
        """A plan is 500 dear steps, so a search gets few, and takes long strides on them.

        MT10's tasks keep the learners' own defaults, which their stored runs need to go on.
        """
        if type(self).__name__ in {NATIVE[name].partition(":")[2] for name in MT10}:
            return {}
        if algo == "episodic":
            network = {"depth": 1, "optimizer": "adam", "learning_rate": 0.012}
            return {"steps": 4_000, "contexts": 8, "initial_std": 1.0, **network}
        return {"steps": 4_000} if algo == "cmaes" else {}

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

    def geom(self, data: Any, name: str) -> Any:
        return data.geom_xpos[self.rig.model.geom(name).id]

    def quat(self, data: Any, body: str) -> Any:
        return data.xquat[self.rig.model.body(body).id]

    def geom_xyzw(self, data: Any, name: str) -> jax.Array:
        return xyzw(data.geom_xmat[self.rig.model.geom(name).id])

    def body_xyzw(self, data: Any, name: str) -> jax.Array:
        return xyzw(data.xmat[self.rig.model.body(name).id])

    def fixture_shift(self, position: jax.Array) -> jax.Array:
        """Returns how far a fixture at `position` is from where it stands in `rig.rest`."""
        assert self.rig.fixture is not None
        return position - np.array(self.rig.fixture[1])

    def gripped(self, view: View) -> jax.Array:
        """Whether both pads press on the geom `rig.touched`, and the fingers are not shut."""
        forces = view.data.sensordata[-3 * len(PADS) :].reshape(len(PADS), 3)
        return (forces != 0).any(1).all() & (view.gap > 0)

    def _arrive(self, scene: Scene, physics: Physics) -> Scene:
        """Returns the scene with the hand at its start."""
        if self.rig.in_the_way:
            arrived = physics.step(scene.with_data(**self.rig.summons), SETTLING_STEPS)
            # The plug can begin deep inside its block. Such solves are no steps of the episode.
            return arrived.replace(unconverged=scene.unconverged)
        # JAX remembers the precision of an array that it has seen, so shared ones go in as copies.
        return scene.with_data(**{name: np.array(getattr(self.rig.rest, name)) for name in _STATE})

    def _noted(self, scene: Scene) -> Scene:
        notes = {**scene.memory.notes, **self.take_notes(self._view(scene), scene.t)}
        return scene.replace(memory=scene.memory._replace(notes=notes))

    def _view(self, scene: Scene) -> View:
        data, memory = scene.data, scene.memory
        frame = jnp.clip(self._frame(data), np.array(_FRAME_LOW), np.array(_FRAME_HIGH))
        return View(
            hand=frame[:3],
            gap=frame[3],
            obj=frame[4:7],
            quat=frame[7:11],
            second=frame[11:14],
            data=data,
            tcp=self._tcp(data),
            tcp_start=memory.notes.get("tcp_start", self._tcp(self.rig.rest)),
            pads=jnp.stack([self.body(data, pad)[1] for pad in PADS]),
            placed=memory.object,
            goal=memory.goal,
            effort=data.ctrl[0],
            notes=memory.notes,
        )

    def _tcp(self, data: Any) -> Any:
        return (self.site(data, "rightEndEffector") + self.site(data, "leftEndEffector")) / 2

    def _frame(self, data: Any) -> jax.Array:
        gap = distance(self.body(data, "rightclaw"), self.body(data, "leftclaw"))
        opening = jnp.minimum(gap / 0.1, 1.0)[None]
        shown = jnp.concatenate([self.body(data, "hand"), opening, *self.object_pose(data)])
        return jnp.concatenate([shown, jnp.zeros(len(_FRAME_LOW) - len(shown))])

    def _reported_frame(self, scene: Scene) -> jax.Array:
        return self._frame(scene.data) + jnp.where(scene.t == 0, scene.memory.first_error, 0.0)

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(self.goal_box) * self.goal_observable
        return np.r_[_FRAME_LOW, _FRAME_LOW, low], np.r_[_FRAME_HIGH, _FRAME_HIGH, high]


def xyzw(rotation: Any) -> jax.Array:
    """Returns a matrix's quaternion with the sign and the order that SciPy gives it."""
    return Rotation.from_matrix(jnp.reshape(rotation, (3, 3))).as_quat()

"""ObjectNav: go to an object of a given class, and say when it is in view."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.sensors import Sensor, SensorLike
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError, unknown_name
from mjxshift.rendering.camera_sensor import CameraSensor
from mjxshift.tasks.objectnav import flats, routes
from shifts import Parameter
from shifts.draws import fold_in
from shifts.model.parameters import PARAMETERS

ACTIONS = ("MoveAhead", "RotateLeft", "RotateRight", "LookDown", "LookUp", "End")
END = ACTIONS.index("End")
OBJECT_TYPES = tuple(flats.OBJECTS)
SCENES = 2**31 - 1

_START_LIMITS: dict[str, Any] = {
    "scene": SCENES,
    "goal": len(OBJECT_TYPES),
    "pose": (len(routes.TILTS), len(routes.HEADINGS), flats.CELLS, flats.CELLS),
}
_STEP_REWARD, _FAILED_ACTION_REWARD, _END_REWARD = -0.01, -0.03, 1.0


class Journey(NamedTuple):
    """What an episode remembers.

    Attributes:
        pose, free, to_go: as in `routes`.
        shortest, travelled: the fewest moves that would have done, and those made.
    """

    scene: jax.Array
    goal: jax.Array
    pose: jax.Array
    free: jax.Array
    to_go: jax.Array
    shortest: jax.Array
    travelled: jax.Array
    last_action_success: jax.Array
    success: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class ObjectNav(Task):
    """`ObjectNav-v0`: go to an object of a given class, and say when it is in view.

    A scene is a number below 2^31 - 1, and is the same on every machine. It is a flat of 4.5 to 5.5
    m a side, with three rooms and a door between each pair. It has seven pieces of furniture and
    one object of each class, five on furniture and one on the floor. Sizes, doors, places and
    shades differ from scene to scene. `env.model(state)` returns it as an MJX model.

    The agent is 0.15 m in radius and moves on a grid of 0.25 m. Its camera is 1.1 m high and sees
    90 degrees. It starts level, at a random cell from which it must move to see the goal. Its
    actions, numbered from 0, are:

    - `MoveAhead` moves one cell, and fails at a wall, furniture or an object.
    - `RotateLeft` and `RotateRight` turn by 90 degrees.
    - `LookDown` and `LookUp` tilt the camera by 30 degrees, and fail past 60 down or 30 up.
    - `End` ends the episode, and fails if the goal is not visible.

    An object is *visible* if its centre is within `visibility_distance` along the floor, inside the
    nominal camera's square view, and not behind the bounding box of anything else. A step earns
    -0.01, and -0.03 more if its action fails. `End` adds 1 if the goal is visible, and -1 if not.

    The observation has `rgb`, `depth` in metres, and `goal`. The goals, numbered from 0, are `Ball`
    (red), `Bin` (blue), `Box` (yellow), `Plant` (green), `Vase` (magenta) and `Cushion` (cyan).
    `info` has `last_action_success`, `success` and `scene`. The metrics are `success`, `ep_length`
    and `spl`, which is success times the fewest moves that would have done, divided by the moves
    made.

    A `start` may fix the `scene`, the `goal` and the `pose`. A pose is the tilt (0 to 3, where 1 is
    level), the heading (0 to 3, anticlockwise from x), and the cell's x and y. A traced value that
    is out of range makes the episode diverge.

    Shifts can name the geoms `object_<class>`, `furniture_<n>`, `wall_<n>`, `floor` and `ceiling`,
    the lights `window` and `lamp`, and the cameras `eye`, which is the agent's, and `above`.

    The expert takes the fewest actions. Each reset finds the distance from every pose to the goal
    by a breadth-first search in JAX, so a query is a look-up. Where no way leads to the goal, the
    expert ends the episode and says that it does not know.

    Attributes:
        max_episode_steps: the time limit, which is 200 steps by default.
        width: the width of the pictures, which is 32 pixels by default.
        height: their height, which is also 32 by default.
        scenes: scene numbers are drawn from the first of these up to the second. By default any
            scene can be drawn.
        object_types: the classes that goals are drawn from, by default all six.
        visibility_distance: how near an object must be to count as visible, by default 1.25 m.
    """

    max_episode_steps: int = 200
    width: int = 32
    height: int = 32
    scenes: tuple[int, int] = (0, SCENES)
    object_types: tuple[str, ...] = OBJECT_TYPES
    visibility_distance: float = 1.25

    start_keys: ClassVar[tuple[str, ...]] = tuple(_START_LIMITS)
    action_names: ClassVar[tuple[str, ...]] = ACTIONS

    def __post_init__(self) -> None:
        scenes = np.asarray(self.scenes)
        if (
            scenes.shape != (2,)
            or scenes.dtype.kind != "i"
            or not 0 <= scenes[0] < scenes[1] <= SCENES
        ):
            raise UsageError(
                f"'scenes' is two whole numbers with 0 <= first < stop <= {SCENES}, "
                f"not {self.scenes!r}."
            )
        types = (self.object_types,) if isinstance(self.object_types, str) else self.object_types
        for name in types or [""]:
            _goal_number(name)
        if self.visibility_distance < 0.75:
            raise UsageError("'visibility_distance' must be 0.75 or more: furniture is in the way.")
        object.__setattr__(self, "scenes", tuple(scenes.tolist()))
        object.__setattr__(self, "object_types", tuple(types))

    def make_model(self) -> mujoco.MjModel:
        return flats.make_model()

    def parameters(self) -> Mapping[str, Parameter]:
        """The agent steps from cell to cell, so only how things look can be edited."""
        looks = ("geom_rgba", "light_", "cam_")
        return {name: value for name, value in PARAMETERS.items() if name.startswith(looks)}

    def control_period(self, mj_model: mujoco.MjModel | None) -> None:
        return None

    def sensors(self) -> Sequence[SensorLike]:
        view: dict[str, Any] = {"width": self.width, "height": self.height, "camera": "eye"}
        view |= {"groups": (0,), "opaque": True}
        kinds = gymnasium.spaces.Discrete(len(OBJECT_TYPES))
        return (
            CameraSensor(self.make_model(), ("rgb", "depth"), **view),
            Sensor("goal", lambda scene: scene.memory.goal, kinds),
        )

    def start_values(self, name: str, values: np.ndarray) -> np.ndarray:
        """Goals may be listed by their names."""
        if name == "goal" and values.dtype.kind == "U":
            values = np.array([_goal_number(kind) for kind in values.ravel().tolist()])
        _check_start(name, values, values.shape[1:])
        return values

    def camera(self) -> str:
        return "eye"

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        bits = jax.vmap(fold_in, (None, 0))(key, np.arange(2))
        scene_draw, goal_draw, cell_draw, heading_draw = bits.ravel()
        first, stop = self.scenes
        goals = jnp.array([_goal_number(name) for name in self.object_types])
        number = _given(start, "scene", first + scene_draw % (stop - first))
        goal = _given(start, "goal", goals[goal_draw % len(goals)])
        flat = flats.generate(number)
        free = routes.free_cells(flat)
        visible = routes.sightings(flat, goal, self.visibility_distance)
        moves = routes.cells_to_go(visible, free)

        away = (moves > 0) & (moves < routes.UNREACHABLE)
        counts = jnp.cumsum(jnp.where(away.any(), away, free).ravel(), dtype=np.uint32)
        cell = jnp.divmod(jnp.sum(counts <= cell_draw % counts[-1]), flats.CELLS)
        drawn = jnp.array([routes.LEVEL, (heading_draw % 4).astype(int), *cell])
        pose = _given(start, "pose", drawn)
        progress = Journey(
            scene=number,
            goal=goal,
            pose=pose,
            free=free,
            to_go=routes.actions_to_go(visible, free),
            shortest=moves[pose[2], pose[3]].astype(jnp.int32),
            travelled=jnp.int32(0),
            last_action_success=jnp.bool_(True),
            success=jnp.bool_(False),
        )
        return _placed(scene.with_model(**flat.model_fields(scene.model)), progress)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        progress: Journey = scene.memory
        poses, possible = _successors(progress)
        ended, chosen = action == END, jnp.clip(action, 0, END - 1)
        success = ended & (progress.to_go[*progress.pose] == 0)
        moved = (action == chosen) & possible[chosen]
        worked = moved | success
        after = progress._replace(
            pose=jnp.where(moved, poses[chosen], progress.pose),
            travelled=progress.travelled + (moved & (chosen == 0)),
            last_action_success=worked,
            success=success,
        )
        reward = _STEP_REWARD + jnp.where(worked, 0.0, _FAILED_ACTION_REWARD)
        reward += jnp.where(ended, jnp.where(success, _END_REWARD, -_END_REWARD), 0.0)
        # A traced start cannot be refused, so one that is out of range makes the episode diverge.
        sound = [_in_range(name, getattr(progress, name)) for name in _START_LIMITS]
        reward = jnp.where(jnp.stack(sound).all(), reward, jnp.nan)
        scene = _placed(scene, after)
        return scene, Outcome(reward, ended, self.reset_info(scene))

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        shown = ("scene", "last_action_success", "success")
        return {name: getattr(scene.memory, name) for name in shown}

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        """`spl` is success weighted by the shortest path's length over that of the path taken."""
        progress: Journey = scene.memory
        shortest, travelled = progress.shortest, progress.travelled
        directness = jnp.where(travelled <= shortest, 1.0, shortest / jnp.maximum(travelled, 1))
        return {
            "success": progress.success,
            "ep_length": scene.t,
            "spl": jnp.where(progress.success, directness, 0.0),
        }

    def query_expert(self, scene: Scene) -> tuple[Any, Any]:
        """Takes the fewest actions. Where no way leads to the goal, it ends and does not know."""
        progress: Journey = scene.memory
        poses, possible = _successors(progress)
        left = progress.to_go[*progress.pose]
        best = jnp.argmin(jnp.where(possible, progress.to_go[*poses.T], routes.UNREACHABLE))
        solvable = left < routes.UNREACHABLE
        return jnp.where(solvable & (left > 0), best, END), solvable


def _successors(progress: Journey) -> tuple[jax.Array, jax.Array]:
    """Returns the pose that each action but the last leads to, and whether it can be taken."""
    ahead = jnp.pad(jnp.asarray(routes.HEADINGS)[progress.pose[1]], (2, 0))
    others = np.array([[0, 1, 0, 0], [0, 3, 0, 0], [1, 0, 0, 0], [-1, 0, 0, 0]])
    poses = progress.pose + jnp.concatenate([ahead[None], others])
    poses = poses.at[:, 1].set(poses[:, 1] % 4)
    inside = ((poses >= 0) & (poses < np.array(progress.to_go.shape))).all(1)
    return poses, inside & progress.free[poses[:, 2], poses[:, 3]]


def _placed(scene: Scene, progress: Journey) -> Scene:
    tilt, heading = jnp.asarray(routes.TILTS)[progress.pose[0]], progress.pose[1] * np.pi / 2
    (cos_t, cos_h), (sin_t, sin_h) = (f(jnp.stack([tilt, heading]) / 2) for f in (jnp.cos, jnp.sin))
    quat = jnp.stack([cos_h * cos_t, -sin_h * sin_t, cos_h * sin_t, sin_h * cos_t])
    pos = jnp.append((progress.pose[2:] + 0.5) * flats.CELL, flats.EYE_HEIGHT)
    return scene.replace(memory=progress).with_data(mocap_pos=pos[None], mocap_quat=quat[None])


def _goal_number(name: Any) -> int:
    if name not in OBJECT_TYPES:
        raise UsageError(unknown_name("object type", name, OBJECT_TYPES))
    return OBJECT_TYPES.index(name)


def _given(start: Mapping[str, Any], name: str, drawn: Any) -> jax.Array:
    if name in start:
        _check_start(name, start[name], start[name].shape)
    return jnp.asarray(start.get(name, drawn)).astype(jnp.int32)


def _check_start(name: str, values: Any, shape: tuple[int, ...]) -> None:
    """`shape` is that of one of the values."""
    limit = _START_LIMITS[name]
    sound = shape == np.shape(limit) and values.dtype.kind in "iu"
    if sound and not isinstance(values, jax.core.Tracer):
        sound = _in_range(name, np.asarray(values))
    if not sound:
        numbers = "four whole numbers" if np.ndim(limit) else "a whole number"
        raise UsageError(f"A start's {name!r} is {numbers} from 0 and below {limit}.")


def _in_range(name: str, values: Any) -> Any:
    return ((values >= 0) & (values < np.array(_START_LIMITS[name]))).all()

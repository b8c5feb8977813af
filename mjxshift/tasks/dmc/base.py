"""What the native DeepMind Control tasks share."""

import dataclasses
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.tasks.dmc.poses import is_clear, random_pose
from mjxshift.tasks.draws import draw_until
from mjxshift.tasks.lookup import index_of, sensor_reading
from mjxshift.tasks.mjcf import load_mjcf
from mjxshift.tasks.registry import require_extra
from shifts import Writes


@dataclasses.dataclass(frozen=True, kw_only=True)
class ControlTask(Task):
    """Episodes last 1000 steps, each of which earns between 0 and 1, and never end early.

    Attributes:
        flat_observation: whether the named readings are joined, in the suite's order.
        domain: the name of the suite's MJCF file.
    """

    flat_observation: bool = True

    domain: ClassVar[str]
    observes_float64 = True

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {"position": scene.data.qpos, "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        raise NotImplementedError

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Makes this task's model out of the domain's."""

    def make_model(self) -> mujoco.MjModel:
        require_extra("dmc", type(self).__name__)
        # Importing dm_control would look for OpenGL and take over MuJoCo's warnings.
        package = importlib.util.find_spec("dm_control")
        assert package is not None and package.origin is not None
        return load_mjcf(Path(package.origin).parent / "suite" / f"{self.domain}.xml", self.edit)

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return random_pose(scene, key), scene.data.qvel

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        """The suite reads fresh positions and velocities, but the last physics step's forces."""
        after = physics.kinematics(physics.step(scene.with_data(ctrl=action)))
        return after, Outcome(self.reward(after))

    def observe(self, scene: Scene) -> Any:
        readings = self.readings(scene)
        if self.flat_observation:
            return jnp.concatenate([jnp.ravel(part) for part in readings.values()])
        return dict(readings)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ContactFreeTask(ControlTask):
    """Draws its start again until nothing touches."""

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        def accept(qpos: jax.Array) -> jax.Array:
            return is_clear(physics.kinematics(scene.with_data(qpos=qpos)))

        if "qpos" not in start:
            qpos = draw_until(accept, lambda key: self.initial_state(scene, key)[0], key)
            start = {**start, "qpos": qpos}
        return super().reset(scene, key, start, physics)


def radius(scene: Scene, geom: str) -> jax.Array:
    return scene.model.geom_size[index_of(scene, "geom", geom), 0]


def readings_of(scene: Scene, *sensors: str) -> jax.Array:
    return jnp.concatenate([sensor_reading(scene, name) for name in sensors])


def hinge_state(scene: Scene) -> tuple[jax.Array, jax.Array]:
    """Returns the angles and the velocities of all hinges."""
    model, data = scene.model, scene.data
    is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
    return data.qpos[model.jnt_qposadr[is_hinge]], data.qvel[model.jnt_dofadr[is_hinge]]


def heading(azimuth: jax.Array) -> jax.Array:
    """Returns the quaternion of a turn about the vertical."""
    return jnp.array([jnp.cos(azimuth / 2), 0, 0, jnp.sin(azimuth / 2)])


def in_frame(rotation: jax.Array, vector: jax.Array) -> jax.Array:
    """Returns a world vector along the axes of `rotation`. A matrix product would run in TF32."""
    return jnp.sum(rotation * vector[:, None], 0)


def target_writes(mj_model: mujoco.MjModel, axes: int) -> Writes:
    """Declares that the first `axes` coordinates of the geom `target` vary."""
    mask = np.zeros(mj_model.geom_pos.shape, bool)
    mask[mj_model.geom("target").id, :axes] = True
    return Writes({"geom_pos": mask})


def with_target(scene: Scene, place: jax.Array) -> Scene:
    """Sets the leading coordinates of the geom `target`."""
    row = index_of(scene, "geom", "target")
    return scene.with_model(geom_pos=scene.model.geom_pos.at[row, : len(place)].set(place))

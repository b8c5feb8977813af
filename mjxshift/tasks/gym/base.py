"""What Gymnasium's MuJoCo tasks share."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Scene
from mjxshift.core.task import Task
from mjxshift.tasks.draws import symmetric
from mjxshift.tasks.mjcf import load_mjcf

_ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


@dataclasses.dataclass(frozen=True, kw_only=True)
class GymnasiumTask(Task):
    """`xml_file` is one of Gymnasium's own, or a path that begins with `.`, `/` or `~`."""

    xml_file: str
    default_camera_config: Mapping[str, Any] | None = dataclasses.field(default=None, hash=False)

    observes_float64 = True

    @property
    def model_path(self) -> Path:
        is_path = self.xml_file.startswith((".", "~"))
        return Path(self.xml_file).expanduser() if is_path else _ASSETS / self.xml_file

    def make_model(self) -> mujoco.MjModel:
        return load_mjcf(self.model_path)


def fixed(value: Any) -> Any:
    """Declares an inherited argument that this version of a task does not take."""
    return dataclasses.field(default=value, init=False)


def jittered(
    scene: Scene, key: jax.Array, scale: float, normal_velocity: bool = False
) -> tuple[jax.Array, jax.Array]:
    """Returns `qpos` and `qvel` with noise, uniform within `scale` or normal with that spread."""
    qpos, qvel = scene.data.qpos, scene.data.qvel
    position_key, velocity_key = jax.random.split(key)
    if normal_velocity:
        push = scale * jax.random.normal(velocity_key, qvel.shape)
    else:
        push = symmetric(velocity_key, scale, qvel.shape)
    return qpos + symmetric(position_key, scale, qpos.shape), qvel + push


def contact_forces(scene: Scene) -> jax.Array:
    """Returns `cfrc_ext`, (nbody, 6). Gymnasium computes it after steps only, not at a reset."""
    return jnp.where(scene.t > 0, scene.data.cfrc_ext, 0.0)


def whereabouts(position: jax.Array) -> dict[str, jax.Array]:
    distance = jnp.linalg.norm(position[:2])
    return {"x_position": position[0], "y_position": position[1], "distance_from_origin": distance}


def velocities(before: jax.Array, after: jax.Array, dt: Any) -> dict[str, jax.Array]:
    velocity = (after - before) / dt
    return {"x_velocity": velocity[0], "y_velocity": velocity[1]}

"""Finds the parts of a scene's model by name. This happens while tracing and costs no run time."""

from typing import Literal

import jax

from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError, unknown_name

Kind = Literal["body", "joint", "geom", "site", "sensor", "actuator", "tendon"]


def index_of(scene: Scene, kind: Kind, name: str) -> int:
    """Returns the row of the part `name` in the fields of the model and the data.

    `kind` is `body`, `joint`, `geom`, `site`, `sensor`, `actuator` or `tendon`. The name is looked
    up while JAX traces the task, so it costs nothing per step.
    """
    addresses = getattr(scene.model, f"name_{'jnt' if kind == 'joint' else kind}adr")
    text = scene.model.names
    names = [text[first : text.index(0, first)].decode() for first in addresses]
    if not name or name not in names:
        raise UsageError(unknown_name(kind, name, [known for known in names if known]))
    return names.index(name)


def body_position(scene: Scene, name: str) -> jax.Array:
    """Returns the (3,) origin of a body's frame in the world."""
    return scene.data.xpos[index_of(scene, "body", name)]


def body_rotation(scene: Scene, name: str) -> jax.Array:
    """Returns the (3, 3) matrix whose columns are a body's axes in the world."""
    return scene.data.xmat[index_of(scene, "body", name)]


def geom_position(scene: Scene, name: str) -> jax.Array:
    return scene.data.geom_xpos[index_of(scene, "geom", name)]


def site_position(scene: Scene, name: str) -> jax.Array:
    return scene.data.site_xpos[index_of(scene, "site", name)]


def sensor_reading(scene: Scene, name: str) -> jax.Array:
    """Returns the values of the model's sensor `name` as a vector, even if it has only one."""
    sensor = index_of(scene, "sensor", name)
    first = scene.model.sensor_adr[sensor]
    return scene.data.sensordata[first : first + scene.model.sensor_dim[sensor]]

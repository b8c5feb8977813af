"""Sensors that tell a task what its ball touches, since a scene holds no list of contacts."""

import jax
import mujoco

from mjxshift.core.scene import Scene
from mjxshift.tasks.lookup import sensor_reading

_GEOM = mujoco.mjtObj.mjOBJ_GEOM


def count_contacts(spec: mujoco.MjSpec, ball: str, other: str, kind: mujoco.mjtObj = _GEOM) -> None:
    """Adds a sensor of the contacts between the geom `ball` and another geom, or a body."""
    found, unreduced, slots = 1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND), 0, 1
    spec.add_sensor(
        name=f"ball_on_{other}",
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=_GEOM,
        objname=ball,
        reftype=kind,
        refname=other,
        intprm=[found, unreduced, slots],
    )


def contacts_with(scene: Scene, other: str) -> jax.Array:
    """Returns how many of those the last physics step began with."""
    return sensor_reading(scene, f"ball_on_{other}")[0]

"""OpenGL's fixed lighting, which MuJoCo's renderer uses, evaluated at each pixel."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.rendering.poses import NO_TURN, BodyPoses, inverse, pose, product, rotate
from mjxshift.rendering.vectors import Vec

_AMBIENT_WITHOUT_LIGHTS = 0.3
_OPENGL_LIGHTS = 8


class Cone(NamedTuple):
    """What only a spot light has. `cutoff` is the cosine of its half angle."""

    pos: Vec
    cutoff: Any
    exponent: Any
    attenuation: Vec


class Light(NamedTuple):
    """Positions and directions are in the camera's frame. A matt light has no `specular`."""

    direction: Vec
    ambient: Vec
    diffuse: Vec
    specular: Vec | None
    cone: Cone | None = None


class Finish(NamedTuple):
    """A surface's colour and its material's numbers."""

    colour: Vec
    emission: Any
    specular: Any
    shininess: Any


def lights_in_view(bodies: BodyPoses, camera: jax.Array) -> list[Light]:
    mj_model, model, to_camera = bodies.mj_model, bodies.model, inverse(camera)
    lights, head = [], mj_model.vis.headlight
    if head.active:
        parts = (head.ambient, head.diffuse, head.specular)
        ambient, diffuse, specular = (Vec(*part.tolist()) for part in parts)
        lights.append(Light(Vec(0.0, 0.0, -1.0), ambient, diffuse, specular))
    for light in mj_model.light_active.nonzero()[0]:
        mounted, target = bodies.mount(
            mj_model.light_mode[light],
            mj_model.light_bodyid[light],
            mj_model.light_targetbodyid[light],
            pose(model.light_pos[light], NO_TURN),
        )
        aim = rotate(mounted, model.light_dir[light]) if target is None else target - mounted[:3, 3]
        cone = None
        if mj_model.light_type[light] != mujoco.mjtLightType.mjLIGHT_DIRECTIONAL:
            is_spot = mj_model.light_type[light] == mujoco.mjtLightType.mjLIGHT_SPOT
            cone = Cone(
                Vec(*product(to_camera, mounted)[:3, 3]),
                jnp.cos(jnp.radians(model.light_cutoff[light])) if is_spot else -1.0,
                model.light_exponent[light] if is_spot else 0.0,
                Vec(*model.light_attenuation[light]),
            )
        ambient, diffuse, specular = (
            Vec(*field[light])
            for field in (model.light_ambient, model.light_diffuse, model.light_specular)
        )
        gloss = None if _is_zero(model.light_specular) else specular
        direction = Vec(*rotate(to_camera, aim / jnp.linalg.norm(aim)))
        lights.append(Light(direction, ambient, diffuse, gloss, cone))
    return lights[:_OPENGL_LIGHTS]


def lit_colour(lights: list[Light], finish: Finish, point: Vec, normal: Vec) -> Vec:
    """Returns the colour, from 0 to 1, of a surface at `point` whose unit normal is `normal`."""
    received = Vec(0.0, 0.0, 0.0) + finish.emission + (0.0 if lights else _AMBIENT_WITHOUT_LIGHTS)
    gloss, gaze = Vec(0.0, 0.0, 0.0), point.unit()
    for light in lights:
        incoming, share = _arriving(light, point)
        facing = jnp.maximum(-normal.dot(incoming), 0.0)
        received += (light.ambient + light.diffuse * facing) * share
        if light.specular is None:
            continue
        glint = _power(-normal.dot((incoming + gaze).unit()), 128 * finish.shininess)
        gloss += light.specular * jnp.where(facing > 0, glint * share * finish.specular, 0.0)
    return Vec(*(jnp.clip(part, 0.0, 1.0) for part in finish.colour * received + gloss))


def _arriving(light: Light, point: Vec) -> tuple[Vec, Any]:
    """Returns the direction in which the light travels at `point`, and the share that arrives."""
    if light.cone is None:
        return light.direction, 1.0
    offset = point - light.cone.pos
    squared = offset.dot(offset) + 1e-12
    per_metre = jax.lax.rsqrt(squared)
    incoming = offset * per_metre
    aligned = incoming.dot(light.direction)
    fading = light.cone.attenuation.dot(Vec(1.0, squared * per_metre, squared))
    share = _power(aligned, light.cone.exponent) / fading
    return incoming, jnp.where(aligned >= light.cone.cutoff, share, 0.0)


def _is_zero(field: Any) -> bool:
    return not isinstance(field, jax.core.Tracer) and not np.asarray(field).any()


def _power(base: Any, exponent: Any) -> Any:
    """XLA vectorises exp and log on a CPU, and not pow."""
    return jnp.exp(exponent * jnp.log(jnp.maximum(base, 1e-20)))

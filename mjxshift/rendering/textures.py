"""A model's textures at one small size, in one array that a pixel looks up once."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.rendering.vectors import Vec, where

SIDE = 128
_SAMPLES = 4


class Atlas:
    """Holds the given textures and the sky. A 2D texture takes one square, a cube six.

    Attributes:
        start, mean: by texture number, its first square and its mean colour.
        sky: the number of the skybox's texture, if there is one.
    """

    def __init__(self, mj_model: mujoco.MjModel, textures: Iterable[int]) -> None:
        skies = np.flatnonzero(mj_model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        self.sky = int(skies[0]) if skies.size else None
        self.start: dict[int, int] = {}
        self.mean: dict[int, np.ndarray] = {}
        squares: list[np.ndarray] = []
        for texture in sorted({*textures, *skies[:1].tolist()}):
            faces = _faces(mj_model, texture)
            self.start[texture], self.mean[texture] = len(squares), faces.mean((0, 1, 2)) / 255
            squares += list(faces)
        colours = np.reshape(squares, (-1, 3)).round().astype(np.int32)
        self._texels = colours[:, 0] | colours[:, 1] << 8 | colours[:, 2] << 16

    def colour(self, square: Any, s: Any, t: Any) -> Vec:
        """`s` runs along a row and `t` down the rows, each repeating after 1."""
        column, row = (jnp.floor(place * SIDE).astype(jnp.int32) & (SIDE - 1) for place in (s, t))
        index = (jnp.asarray(square, jnp.int32) * SIDE + row) * SIDE + column
        texel = jnp.asarray(self._texels).at[index].get(mode="clip")
        return Vec(*((texel >> shift & 255) * (1 / 255) for shift in (0, 8, 16)))

    def sky_colour(self, direction: Vec) -> Vec:
        """`direction` is in the world's frame."""
        if self.sky is None:
            return Vec(0.0, 0.0, 0.0)
        face, s, t = cube_place(Vec(direction.x, direction.z, -direction.y))
        return self.colour(self.start[self.sky] + face, s, t)


def cube_place(direction: Vec) -> Vec:
    """Returns the cube face that `direction` points at, with its s and t, as OpenGL."""
    x, y, z = direction
    longest = jnp.maximum(jnp.maximum(abs(x), abs(y)), abs(z))
    on_x = where(x > 0, Vec(0.0, -z, -y), Vec(1.0, z, -y))
    on_y = where(y > 0, Vec(2.0, x, z), Vec(3.0, x, -z))
    on_z = where(z > 0, Vec(4.0, x, -y), Vec(5.0, -x, -y))
    face, s, t = where(abs(x) == longest, on_x, where(abs(y) == longest, on_y, on_z))
    # Just short of a half, so that the far edge does not wrap around to the near one.
    scale = 0.4999 / longest
    return Vec(face, s * scale + 0.5, t * scale + 0.5)


def _faces(mj_model: mujoco.MjModel, texture: int) -> np.ndarray:
    """Returns (1 or 6, SIDE, SIDE, 3) colours from 0 to 255."""
    height, width = mj_model.tex_height[texture], mj_model.tex_width[texture]
    channels, start = mj_model.tex_nchannel[texture], mj_model.tex_adr[texture]
    flat = mj_model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    image = mj_model.tex_data[start : start + height * width * channels]
    faces = image.reshape(-1, height if flat else width, width, channels)
    places = (np.arange(SIDE * _SAMPLES) + 0.5) / (SIDE * _SAMPLES)
    rows, columns = ((places * length).astype(int) for length in faces.shape[1:3])
    samples = faces[:, rows][:, :, columns, :3].reshape(
        len(faces), SIDE, _SAMPLES, SIDE, _SAMPLES, -1
    )
    return np.broadcast_to(samples.mean((2, 4)), (1 if flat else 6, SIDE, SIDE, 3))

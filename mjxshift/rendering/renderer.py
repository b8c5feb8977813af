"""Casts one ray for each pixel, in plain JAX, so it runs under `jit` and `vmap` on any device."""

import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.devices import on_accelerator
from mjxshift.errors import UsageError
from mjxshift.rendering.cameras import CameraLike, Rays, camera_pose, find_camera, pixel_rays
from mjxshift.rendering.lighting import Finish, Light, lights_in_view, lit_colour
from mjxshift.rendering.poses import BodyPoses
from mjxshift.rendering.shapes import PLANE, SHAPES
from mjxshift.rendering.surfaces import FLAT_TEXTURE, NO_TEXTURE, Surfaces
from mjxshift.rendering.textures import cube_place
from mjxshift.rendering.vectors import Vec, where

MAX_SIDE = 4096
MAX_SURFACES = 4096
_OPAQUE = 0.995
_NOTHING = np.iinfo(np.int32).max

Table = Mapping[str, jax.Array]


class Picture(NamedTuple):
    """What a camera sees; the first row is the top. Under `jit`, what is not used is not computed.

    Attributes:
        rgb: (height, width, 3) uint8.
        depth: (height, width) float32, metres along the gaze; the far limit where nothing is.
        segmentation: (height, width, 2) int32, each pixel's object number and `mjtObj` type (a
            geom or a site), as MuJoCo gives them; -1 where nothing is.
    """

    rgb: jax.Array
    depth: jax.Array
    segmentation: jax.Array


class Renderer:
    """Draws one episode from its MJX model and data, as a pure function for `jit` and `vmap`.

    `renderer(model, data)` returns `rgb`, `depth` and `segmentation`, as `with_pixels` describes
    them, except that `depth` has no last axis. Under `jit`, what you do not use is not computed. It
    reads `qpos` and the mocap poses and does its own kinematics, so a picture is never a physics
    step behind. It casts one ray for each pixel against every geom, and takes at most 4096 geoms
    and sites.

    As MuJoCo's renderer does, it draws:

    - planes, spheres, capsules, ellipsoids, cylinders and boxes, as geoms or sites;
    - the headlight, directional, point and spot lights, emission and highlights;
    - materials, 2D and cube textures, and the skybox;
    - the views of fixed, tracking and aimed cameras, whether perspective, orthographic or with
      intrinsics;
    - the nearest translucent surface, blended over what is behind it.

    It leaves out the true shape of meshes, the relief of height fields, tendons, flexes, skins,
    shadows, reflections, haze, fog, further translucent surfaces, texture detail beyond 128 x 128,
    and antialiasing.

    Args:
        mj_model: the nominal model, for what no shift changes: shapes, textures and groups.
        camera: a name, a number or a `FreeCamera`; by default `track`, else the first.
        groups: the geom and site groups that are drawn.
        hulls: draw each mesh as a convex shape of 26 faces around it; else meshes are refused.
        opaque: draw whatever has an alpha above 0 as solid, which saves half the work where colours
            vary between episodes.

    Attributes:
        near: the least depth at which things are seen, in metres.
        far: the greatest.
    """

    def __init__(
        self,
        mj_model: mujoco.MjModel,
        width: int = 64,
        height: int = 64,
        camera: CameraLike = None,
        *,
        groups: Collection[int] = (0, 1, 2),
        hulls: bool = False,
        opaque: bool = False,
    ) -> None:
        check_size(width, height)
        self.mj_model, self.width, self.height, self._opaque = mj_model, width, height, opaque
        self.camera = find_camera(mj_model, camera)
        self.near = float(mj_model.vis.map.znear * mj_model.stat.extent)
        self.far = float(mj_model.vis.map.zfar * mj_model.stat.extent)
        self._surfaces = Surfaces(mj_model, groups, hulls)
        rows = len(self._surfaces.shapes)
        if rows > MAX_SURFACES:
            raise UsageError(f"The renderer draws {MAX_SURFACES} geoms and sites; here are {rows}.")
        self._row_bits = 2 ** rows.bit_length() - 1

    def __call__(self, model: Any, data: Any) -> Picture:
        """Reads `qpos` and the mocap poses from `data`, and none of its derived fields."""
        bodies = BodyPoses(self.mj_model, model, data)
        camera = camera_pose(bodies, self.camera)
        paint = functools.partial(self._paint, self._may_be_translucent(model))
        if not on_accelerator():
            # One picture's arrays fit into the cache, and those of a batch do not.
            paint = jax.custom_batching.sequential_vmap(paint)
        return paint(
            self._surfaces.table(bodies, camera),
            pixel_rays(bodies, self.camera, self.width, self.height),
            lights_in_view(bodies, camera),
            camera[:3, :3],
        )

    def _paint(
        self, layered: bool, table: Table, rays: Rays, lights: list[Light], camera: jax.Array
    ) -> Picture:
        """With `layered`, the nearest translucent surface is blended over what lies behind."""
        alpha = table["rgba"][:, 3]
        shade = functools.partial(self._shade, table, rays, lights)
        heading = rays.direction.along([Vec(*row) for row in camera])
        colour = self._surfaces.atlas.sky_colour(heading)
        hit = self._nearest(table, rays, alpha >= _OPAQUE if layered else alpha > 0)
        colour = where(hit != _NOTHING, shade(hit)[0], colour)
        if layered:
            veil = self._nearest(table, rays, (alpha > 0) & (alpha < _OPAQUE))
            tint, opacity = shade(veil)
            # MuJoCo blends each translucent geom in twice.
            share = 1 - (1 - opacity) ** 2
            colour = where(veil < hit, colour + (tint - colour) * share, colour)
            hit = jnp.minimum(hit, veil)

        shape = (self.height, self.width)
        red, green, blue = ((part * 255 + 0.5).astype(jnp.int32) for part in colour)
        packed = red | green << 8 | blue << 16
        rgb = (packed[:, None] >> np.array([0, 8, 16])).astype(jnp.uint8)
        labels = jnp.asarray(self._surfaces.labels).at[hit & self._row_bits].get(mode="clip")
        return Picture(
            rgb.reshape(*shape, 3),
            self._depth(hit).reshape(shape),
            jnp.where((hit == _NOTHING)[:, None], -1, labels).reshape(*shape, 2),
        )

    def _may_be_translucent(self, model: Any) -> bool:
        if self._opaque:
            return False
        if any(isinstance(field, jax.core.Tracer) for field in (model.geom_rgba, model.mat_rgba)):
            return True
        with jax.ensure_compile_time_eval():
            alpha = np.asarray(self._surfaces.colours(model))[:, 3]
        return bool(((alpha > 0) & (alpha < _OPAQUE)).any())

    def _nearest(self, table: Table, rays: Rays, shown: jax.Array) -> jax.Array:
        """Returns each pixel's depth as the bits of a float32, the last of which hold the row.

        Positive floats are ordered as their bits are, so one minimum finds both at once.
        """

        def draw(entry: Callable[..., Any], nearest: jax.Array, row: Any) -> tuple[Any, None]:
            number, is_shown, fields = row
            origin, direction = _local_rays(fields, rays)
            depth = entry(origin, direction, list(fields["size"])).astype(jnp.float32)
            hit = jax.lax.bitcast_convert_type(depth, jnp.int32) & ~self._row_bits | number
            seen = is_shown & (depth > self.near) & (depth < self.far)
            return jnp.minimum(nearest, jnp.where(seen, hit, _NOTHING)), None

        shapes = self._surfaces.shapes
        geometry = {name: table[name] for name in ("axes", "origin", "size")}
        rows = (np.arange(len(shapes), dtype=np.int32), shown, geometry)
        nearest = jnp.full(self.height * self.width, _NOTHING, jnp.int32)
        for shape in np.unique(shapes):
            alike = jax.tree.map(operator.itemgetter(np.flatnonzero(shapes == shape)), rows)
            nearest, _ = jax.lax.scan(functools.partial(draw, SHAPES[shape].entry), nearest, alike)
        return nearest

    def _depth(self, hit: jax.Array) -> jax.Array:
        bits = hit & ~self._row_bits | self._row_bits // 2
        depth = jax.lax.bitcast_convert_type(bits, jnp.float32)
        return jnp.where(hit == _NOTHING, np.float32(self.far), depth)

    def _shade(
        self, table: Table, rays: Rays, lights: list[Light], hit: jax.Array
    ) -> tuple[Vec, jax.Array]:
        """Returns the colour and the alpha of what each pixel has hit."""
        row, depth = hit & self._row_bits, self._depth(hit)
        fields = _look_up(table, row)
        origin, direction = _local_rays(fields, rays)
        local, normal = origin + direction * depth, Vec(0.0, 0.0, 1.0)
        for shape in np.unique(self._surfaces.shapes):
            own = SHAPES[shape].normal(local, fields["size"])
            normal = where(fields["shape"][0] == shape, own, normal)
        normal = normal.out_of(_axes(fields)).unit()
        emission, specular, shininess = fields["finish"]
        finish = Finish(Vec(*fields["rgba"][:3]), emission, specular, shininess)
        colour = lit_colour(lights, finish, rays.origin + rays.direction * depth, normal)
        if self._surfaces.textured:
            slant = jnp.maximum(abs(normal.dot(rays.direction)), 1e-3)
            colour *= self._texel(fields, local, (rays.width + rays.spread * depth) / slant)
        return colour, fields["rgba"][3]

    def _texel(self, fields: Mapping[str, Any], local: Vec, footprint: jax.Array) -> Vec:
        """`footprint` is the length of surface that a pixel covers, in metres."""
        kind, start, *mean = fields["texture"]
        scale = Vec(*fields["texture_scale"])
        place, is_flat = local * scale, kind == FLAT_TEXTURE
        # The pattern of a bounded plane begins at its corner, and any other at the centre.
        s, t = (
            along + jnp.where((fields["shape"][0] == PLANE) & (half > 0), abs(rate) * half, -0.5)
            for along, rate, half in zip((place.x, place.y), scale, fields["size"], strict=False)
        )
        face, s, t = where(is_flat, Vec(0.0, s, t), cube_place(place))
        texel = self._surfaces.atlas.colour(start + face, s, t)
        # A pattern that repeats within a few pixels would flicker, so it fades to its mean.
        blur = jnp.where(is_flat, jnp.clip(2 * footprint * abs(scale.x) - 0.25, 0.0, 1.0), 0.0)
        return where(kind == NO_TEXTURE, 1.0, texel + (Vec(*mean) - texel) * blur)


def check_size(width: Any, height: Any) -> None:
    for name, side in (("width", width), ("height", height)):
        if not isinstance(side, int | np.integer) or not 1 <= side <= MAX_SIDE:
            raise UsageError(f"A picture's {name} is from 1 to {MAX_SIDE} pixels, not {side!r}.")


def _look_up(table: Table, row: jax.Array) -> dict[str, list[jax.Array]]:
    """Returns each column of the table at each pixel's row.

    The loop keeps XLA from fusing the look-ups into the shading, which would then run unvectorised.
    """
    columns = jnp.concatenate(list(table.values()), 1).T
    found = iter(jax.lax.map(lambda column: column.at[row].get(mode="clip"), columns))
    return {name: [next(found) for _ in range(part.shape[1])] for name, part in table.items()}


def _axes(fields: Mapping[str, Any]) -> list[Vec]:
    return [Vec(*(fields["axes"][3 * axis + i] for i in range(3))) for axis in range(3)]


def _local_rays(fields: Mapping[str, Any], rays: Rays) -> tuple[Vec, Vec]:
    origin, axes = Vec(*fields["origin"]), _axes(fields)
    if np.ndim(rays.origin.x):
        origin += rays.origin.along(axes)
    return origin, rays.direction.along(axes)

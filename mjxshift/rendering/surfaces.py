"""The geoms and sites that are drawn, as one table of numbers in the camera's frame."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.rendering.poses import BodyPoses, inverse, pose, product
from mjxshift.rendering.shapes import HULL, HULL_SIZE, PLANE, SHAPES, hull_size
from mjxshift.rendering.textures import Atlas
from shifts.model.colours import shown_rgba
from shifts.model.entities import entity_names

_GEOM = mujoco.mjtGeom
_PLAIN_FINISH = np.array([0.0, 0.5, 0.5], np.float32)
NO_TEXTURE, FLAT_TEXTURE, CUBE_TEXTURE = range(3)


class Surfaces:
    """What is fixed about the things drawn. Rows are sorted by shape.

    Attributes:
        shapes: each row's key in `SHAPES`.
        labels: (rows, 2), each row's number in the model and its `mjtObj` type.
    """

    def __init__(self, mj_model: mujoco.MjModel, groups: Collection[int], hulls: bool) -> None:
        self.mj_model = mj_model
        kinds = self._both("type")
        shapes = np.where(np.isin(kinds, list(SHAPES)), kinds, HULL)
        drawn = np.flatnonzero(np.isin(np.clip(self._both("group"), 0, 5), list(groups)))
        self._rows = drawn[np.argsort(shapes[drawn], kind="stable")]
        self.shapes = shapes[self._rows]
        if not drawn.size:
            raise UsageError(f"The model has nothing to draw in the geom groups {list(groups)}.")
        is_site = self._rows >= mj_model.ngeom
        objects = np.where(is_site, int(mujoco.mjtObj.mjOBJ_SITE), int(mujoco.mjtObj.mjOBJ_GEOM))
        self.labels = np.stack([self._rows - is_site * mj_model.ngeom, objects], 1).astype(np.int32)
        self._hulls = self._hull_sizes(hulls)
        self._materials = self._both("matid")[self._rows]
        roles = mj_model.mat_texid[:, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)]
        self._textures = np.append(roles, np.int32(-1))[self._materials]
        self.textured = bool((self._textures >= 0).any())
        self.atlas = Atlas(mj_model, self._textures[self._textures >= 0].tolist())

    def table(self, bodies: BodyPoses, camera: jax.Array) -> dict[str, jax.Array]:
        """Returns arrays of (rows, n). `origin` is the camera's place in each row's own frame."""
        model, mounts = bodies.model, self._both("bodyid")[self._rows]
        local = pose(self._drawn(model, "pos"), self._drawn(model, "quat"))
        from_camera = product(inverse(product(bodies.poses[mounts], local)), camera)
        size = self._drawn(model, "size")
        table = {
            "axes": from_camera[:, :3, :3].reshape(-1, 9),
            "origin": from_camera[:, :3, 3],
            "size": size,
            "shape": jnp.asarray(self.shapes[:, None], size.dtype),
            "rgba": self.colours(model),
            "finish": self._finishes(model),
        }
        if self._hulls is not None:
            padded = jnp.pad(size, ((0, 0), (0, HULL_SIZE - 3)))
            table["size"] = jnp.where(table["shape"] == HULL, self._hulls, padded)
        return table | self._texturing(size) if self.textured else table

    def colours(self, model: Any) -> jax.Array:
        own = jnp.concatenate([model.geom_rgba, self.mj_model.site_rgba])[self._rows]
        return shown_rgba(own, self._materials, model.mat_rgba)

    def _finishes(self, model: Any) -> jax.Array:
        known = jnp.stack([model.mat_emission, model.mat_specular, model.mat_shininess], 1)
        return jnp.concatenate([known, _PLAIN_FINISH[None]])[self._materials]

    def _texturing(self, size: jax.Array) -> dict[str, jax.Array]:
        """`texture_scale` takes a point in the row's frame to its texture's coordinates."""
        mj_model, textures = self.mj_model, self._textures
        flat = (mj_model.tex_type[textures] == mujoco.mjtTexture.mjTEXTURE_2D)[:, None]
        kind = np.where(textures < 0, NO_TEXTURE, np.where(flat[:, 0], FLAT_TEXTURE, CUBE_TEXTURE))
        start = [self.atlas.start.get(texture, 0) for texture in textures]
        mean = [self.atlas.mean.get(texture, np.ones(3)) for texture in textures]
        shapes = self.shapes[:, None]
        long = np.isin(shapes, [int(_GEOM.mjGEOM_CAPSULE), int(_GEOM.mjGEOM_CYLINDER)])
        extent = jnp.where(long, size[:, [0, 0, 1]], size)
        extent = jnp.where(shapes == int(_GEOM.mjGEOM_SPHERE), size[:, :1], extent)
        per_metre = mj_model.mat_texuniform[self._materials, None].astype(bool) | (extent <= 0)
        repeat = np.pad(mj_model.mat_texrepeat[self._materials] * [0.5, -0.5], ((0, 0), (0, 1)))
        rates = np.where(flat, repeat, 1) / jnp.where(per_metre, 1.0, extent)
        scale = jnp.where((shapes == PLANE) & ~flat, 1.0, rates)
        facts = jnp.asarray(np.column_stack([kind, start, mean]), size.dtype)
        return {"texture": facts, "texture_scale": scale.astype(size.dtype)}

    def _hull_sizes(self, allowed: bool) -> np.ndarray | None:
        mj_model, rows = self.mj_model, np.flatnonzero(self.shapes == HULL)
        if not rows.size:
            return None
        if not allowed:
            names = [*entity_names(mj_model, "geom"), *entity_names(mj_model, "site")]
            listed = ", ".join(names[row] or f"geom {row}" for row in self._rows[rows[:3]])
            raise UsageError(
                f"The batched renderer draws primitive shapes, and this model has {rows.size} "
                f"meshes or height fields ({listed}). Pass hulls=True to draw each as a convex "
                "shape around it, or leave their geom groups out of 'groups'."
            )
        sizes = np.zeros((len(self.shapes), HULL_SIZE), np.float32)
        for row in rows:
            sizes[row] = hull_size(self._vertices(self._rows[row]))
        return sizes

    def _vertices(self, row: int) -> np.ndarray:
        mj_model, corners = self.mj_model, 2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
        if row >= mj_model.ngeom:
            return corners * mj_model.site_size[row - mj_model.ngeom]
        data = mj_model.geom_dataid[row]
        if mj_model.geom_type[row] == _GEOM.mjGEOM_HFIELD:
            # Only the base: a lid over the highest peak would hide whatever is in the valleys.
            x, y, _, base = mj_model.hfield_size[data]
            return corners * [x, y, base / 2] - [0, 0, base / 2]
        start = mj_model.mesh_vertadr[data]
        return mj_model.mesh_vert[start : start + mj_model.mesh_vertnum[data]]

    def _both(self, field: str) -> np.ndarray:
        return np.concatenate([getattr(self.mj_model, f"{of}_{field}") for of in ("geom", "site")])

    def _drawn(self, model: Any, field: str) -> jax.Array:
        parts = [getattr(model, f"{of}_{field}") for of in ("geom", "site")]
        return jnp.concatenate(parts)[self._rows]

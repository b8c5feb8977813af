"""Keeps the robot on top of a height field whose elevation changes after the reset.

This is a height field's elevation, in metres. A free body starts higher by the most that the ground
has risen within its reach, so it is never deeper in the ground than without the shift.

The `mjx` engines and `shifts.build` refuse this parameter, and the `mujoco` engine simulates one
episode after another under it. A video shows the terrain only with OpenGL, because the batched
renderer draws a height field's flat base.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts.model.contacts import Contacts
from shifts.model.roles import FREE
from shifts.pytree import Constant

HFIELD = int(mujoco.mjtGeom.mjGEOM_HFIELD)


@dataclasses.dataclass(frozen=True)
class Footing:
    """A free body and a fixed height field that it can stand on.

    Attributes:
        moves: (nq,), marks the body's position in `qpos`.
        field: the number of the height field.
        first, shape: where its elevations start in `hfield_data`, and their rows and columns.
        placing: (2, 4), turns a position in the world, and a 1, into a row and a column.
        reach: how many rows and columns away from the body its geoms can be.
        up: (3,), the field's own vertical.
    """

    moves: Constant
    field: int
    first: int
    shape: tuple[int, ...]
    placing: Constant
    reach: tuple[int, ...]
    up: Constant

    def lift(self, qpos: Any, hfield_data: Any, rises: jax.Array) -> jax.Array:
        """Returns the (3,) move that follows the ground that has risen most under the body.

        `rises` is how much higher each height field's top has become.
        """
        heights = hfield_data[self.first :][: np.prod(self.shape)].reshape(self.shape)
        reach = np.array(self.reach)
        position = jnp.append(qpos[self.moves.array], 1)
        node = jnp.round(jnp.sum(position * self.placing.array, 1)).astype(jnp.int32)
        window = np.minimum(2 * reach + 1, heights.shape).tolist()
        under = jax.lax.dynamic_slice(heights, list(jnp.maximum(node - reach, 0)), window)
        is_over = jnp.all((node >= -reach) & (node < reach + heights.shape))
        return jnp.where(is_over, jnp.max(under * rises[self.field]), 0) * self.up.array


def touching_trees(contacts: Contacts, geom: int) -> list[int]:
    """Returns the root bodies of the moving trees that can touch a geom."""
    model = contacts.model
    partners = np.setdiff1d(contacts.sides[contacts.of([geom])], geom)
    trees = np.unique(model.body_treeid[model.geom_bodyid[partners[partners < model.ngeom]]])
    return [int(np.argmax(model.body_treeid == tree)) for tree in trees if tree >= 0]


def geoms_of(model: mujoco.MjModel, field: int) -> list[int]:
    return np.flatnonzero((model.geom_type == HFIELD) & (model.geom_dataid == field)).tolist()


def is_free(model: mujoco.MjModel, body: int) -> bool:
    return FREE in model.jnt_type[model.jnt_bodyid == body]


def find_footings(contacts: Contacts, fields: Sequence[int]) -> tuple[Footing, ...]:
    model, footings = contacts.model, []
    data, radii = mujoco.MjData(model), np.zeros(model.nbody)
    solid = np.unique(contacts.sides[contacts.sides < model.ngeom])
    roots = model.body_rootid[model.geom_bodyid[solid]]
    for data.qpos in [*model.key_qpos, model.qpos0]:
        mujoco.mj_kinematics(model, data)
        apart = np.linalg.norm((data.geom_xpos[solid] - data.xpos[roots])[:, :2], axis=1)
        np.maximum.at(radii, roots, apart + model.geom_rbound[solid])
    for field in fields:
        shape = np.array([model.hfield_nrow[field], model.hfield_ncol[field]])
        grid = int(model.hfield_adr[field]), tuple(shape.tolist())
        density = (shape - 1) / (2 * model.hfield_size[field, 1::-1])
        for geom in geoms_of(model, field):
            if model.body_treeid[model.geom_bodyid[geom]] >= 0:
                continue
            axes = data.geom_xmat[geom].reshape(3, 3).T
            rates = axes[1::-1] * density[:, None]
            placing = Constant(np.c_[rates, (shape - 1) / 2 - rates @ data.geom_xpos[geom]])
            for body in touching_trees(contacts, geom):
                if is_free(model, body):
                    place = np.arange(model.nq) - model.jnt_qposadr[model.body_jntadr[body]]
                    moves = Constant((place >= 0) & (place < 3))
                    reach = tuple(np.ceil(radii[body] * density + 1).astype(int).tolist())
                    up = Constant(axes[2])
                    footings.append(Footing(moves, field, *grid, placing, reach, up))
    return tuple(footings)


def lifted(qpos: Any, hfield_data: Any, footings: Sequence[Footing], rises: jax.Array) -> jax.Array:
    """Returns `qpos` with each free body moved by the greatest of its lifts."""
    moved = jnp.asarray(qpos)
    for moves in dict.fromkeys(footing.moves for footing in footings):
        lifts = jnp.stack(
            [one.lift(qpos, hfield_data, rises) for one in footings if one.moves == moves]
        )
        moved = moved.at[moves.array].add(lifts[jnp.argmax(lifts[:, 2])])
    return moved

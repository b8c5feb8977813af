"""The model as the physics modules see it."""

from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, snapped
from mjxshift.physics.fused.codegen.tracer import Graph, Scalar
from mjxshift.physics.fused.codegen.transfers import ADDRESS_PARTS, BY_ADDRESS
from shifts.model.fields import Masks, get_field


class ContactDetail(NamedTuple):
    """What sensors need of the contacts: those in the gap too, and MuJoCo's order and tangents."""

    in_gap: bool = False
    in_order: bool = False


FORCES_ONLY = ContactDetail()


class Model:
    """`model["body_mass"]` is an array of scalars: inputs where they vary, else constants.

    `mj` is the nominal model, for what gives the program its structure.
    """

    def __init__(
        self,
        mj_model: mujoco.MjModel,
        varying: Masks,
        graph: Graph,
        contact_detail: ContactDetail = FORCES_ONLY,
    ) -> None:
        self.mj, self.graph, self.contact_detail = mj_model, graph, contact_detail
        self._varying = varying
        self._fields: dict[str, Array] = {}

    def __getitem__(self, path: str) -> Array:
        if path not in self._fields:
            nominal = np.asarray(get_field(self.mj, path), float)
            self._fields[path] = self.inputs(path, snapped(nominal), self._varying.get(path), True)
        field = self._fields[path]
        return field if field.ndim else field[()]

    def varies(self, path: str, row: int) -> bool:
        return path in self._varying and bool(self._varying[path][row].any())

    @property
    def terrain(self) -> tuple[Scalar, ...]:
        """The address of the episode's `hfield_data`, which no lane could hold; () if shared."""
        parts = range(ADDRESS_PARTS if "hfield_data" in self._varying else 0)
        return tuple(self.graph.input(BY_ADDRESS + "hfield_data", part, True) for part in parts)

    def inputs(
        self, name: str, constants: Array, mask: np.ndarray | None, invariant: bool
    ) -> Array:
        """Returns `constants` with the elements under `mask` read from the buffer `name`."""
        values = constants.copy()
        for element in np.flatnonzero(False if mask is None else mask).tolist():
            values.flat[element] = self.graph.input(name, element, invariant)
        return values

    def enabled(self, feature: str) -> bool:
        """Whether the model's flags leave `feature` on: `GRAVITY` stands for `mjDSBL_GRAVITY`."""
        return not self.mj.opt.disableflags & int(
            getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}")
        )

    def joints_of(self, body: int) -> range:
        first = self.mj.body_jntadr[body]
        return range(first, first + self.mj.body_jntnum[body])

    def subtree(self, body: int) -> range:
        """Returns `body` and its descendants, which MuJoCo numbers one after another."""
        end = body + 1
        while end < self.mj.nbody and self.mj.body_parentid[end] >= body:
            end += 1
        return range(body, end)

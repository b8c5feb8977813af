"""The contacts that a model can have, and where each gets its sliding friction."""

import dataclasses
from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from shifts.model.entities import shown_names
from shifts.model.flags import is_disabled, is_overridden
from shifts.model.geom_pairs import colliding_pairs

Read = Callable[[str], np.ndarray]
"""Returns the value of a model field."""

GEOMETRIC_MEAN = int(mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC)
SMALLER = int(mujoco.mjtFricMix.mjFRICMIX_MIN)


@dataclasses.dataclass(frozen=True)
class Contacts:
    """Each array has a row for each of n contacts. A surface is a geom or, after those, a flex.

    Attributes:
        sides: (n, 2), the two surfaces.
        pair: the `<pair>` that defines the contact, or -1.
        rubs: whether it has friction.
        sets: (n, 2), whether that side's own friction has a say in the contact's.
        moves: (n, 2), whether forces can move that side.
    """

    model: mujoco.MjModel
    sides: np.ndarray
    pair: np.ndarray
    rubs: np.ndarray
    sets: np.ndarray
    moves: np.ndarray

    def of(self, surfaces: Sequence[int]) -> np.ndarray:
        """Returns whether one of `surfaces` takes part in each contact."""
        return np.asarray(np.isin(self.sides, surfaces).any(1))

    def friction(self, read: Read) -> np.ndarray:
        """Returns the sliding friction of each contact, as MuJoCo combines it."""
        if is_overridden(self.model):
            return np.full(len(self.pair), read("opt.o_friction")[0])
        own = surface_friction(self.model, read)[self.sides]
        own = np.where(self.sets, own, own[:, ::-1])
        if self.model.opt.fricmix == GEOMETRIC_MEAN:
            friction = np.sqrt(np.maximum(own, 0).prod(1))
        else:
            friction = own.min(1) if self.model.opt.fricmix == SMALLER else own.max(1)
        if (listed := self.pair >= 0).any():
            friction[listed] = read("pair_friction")[self.pair[listed], 0]
        return np.asarray(friction)

    def surface_names(self) -> list[str]:
        flexes = [f"flex {flex}" for flex in range(self.model.nflex)]
        return [*shown_names(self.model, "geom"), *flexes]


def surface_friction(model: mujoco.MjModel, read: Read) -> np.ndarray:
    return np.concatenate([read("geom_friction")[:, 0], read("flex_friction")[:, 0]])


def find_contacts(model: mujoco.MjModel) -> Contacts:
    listed = np.stack([model.pair_geom1, model.pair_geom2], 1).tolist()
    taken = set(map(frozenset, listed))
    found = [pair for pair in colliding_pairs(model) if frozenset(pair) not in taken]
    sides = np.array([*listed, *found, *_flex_pairs(model)], int).reshape(-1, 2)
    pair = np.where(np.arange(len(sides)) < model.npair, np.arange(len(sides)), -1)
    priority = np.concatenate([model.geom_priority, model.flex_priority])[sides]
    sets = (priority >= priority[:, ::-1]) & (pair < 0)[:, None]
    dims = (np.concatenate([model.geom_condim, model.flex_condim])[sides] * sets).max(1)
    dims[: model.npair] = model.pair_dim
    has_joints = model.body_dofnum[model.body_weldid[model.geom_bodyid]] > 0
    moves = np.concatenate([has_joints, np.ones(model.nflex, bool)])[sides]
    kept = moves.any(1) & (not is_disabled(model, "CONTACT", "CONSTRAINT"))
    sets &= not is_overridden(model)
    return Contacts(model, sides[kept], pair[kept], dims[kept] > 1, sets[kept], moves[kept])


def _flex_pairs(model: mujoco.MjModel) -> list[tuple[int, int]]:
    kinds = np.concatenate([model.geom_contype, model.flex_contype])
    affinities = np.concatenate([model.geom_conaffinity, model.flex_conaffinity])
    return [
        (other, flex)
        for flex in range(model.ngeom, len(kinds))
        for other in range(flex + bool(model.flex_selfcollide[flex - model.ngeom]))
        if kinds[flex] & affinities[other] or kinds[other] & affinities[flex]
    ]

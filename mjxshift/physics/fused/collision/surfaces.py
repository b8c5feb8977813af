"""Which geoms can touch, and the parameters of their contacts."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar, maximum, minimum, select
from mjxshift.physics.fused.model import Model
from shifts.model.geom_pairs import colliding_pairs

# MuJoCo has no collider for two of these. They come first among the shapes.
_GROUNDS = (int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD))


class GeomPair(NamedTuple):
    """Two geoms that can touch, the simpler shape first.

    Attributes:
        ruling: the two materials that its contacts mix. A material is a geom's number or, for an
            explicit pair, `ngeom` plus that pair's.
        power: of its `solimp`. With `condim` it decides the form of the code for its rows.
    """

    geoms: tuple[int, int]
    ruling: tuple[int, int]
    condim: int
    power: float


class Material(NamedTuple):
    """`friction` is (5,): two sliding, a torsional and two rolling. `solimp` lacks its power."""

    friction: Array
    solref: Array
    solreffriction: Array
    solimp: Array


def touching_pairs(model: Model) -> list[GeomPair]:
    """Returns the pairs by their bodies, the explicit ones first."""
    mj = model.mj
    if not model.enabled("CONTACT") or not model.enabled("CONSTRAINT"):
        return []
    shapes, bodies, priorities = (
        a.tolist() for a in (mj.geom_type, mj.geom_bodyid, mj.geom_priority)
    )
    condims = np.r_[mj.geom_condim, mj.pair_dim].tolist()
    powers = np.r_[mj.geom_solimp[:, 4], mj.pair_solimp[:, 4]].tolist()
    welds = mj.body_weldid[mj.geom_bodyid]
    carriers = np.where(mj.body_dofnum[welds] > 0, welds, 0).tolist()
    rulers = []
    for number, listed in enumerate(
        zip(mj.pair_geom1.tolist(), mj.pair_geom2.tolist(), strict=True)
    ):
        first, second = sorted(listed, key=shapes.__getitem__)
        rulers.append(((first, second), (mj.ngeom + number,) * 2))
    explicit = {frozenset(geoms) for geoms, _ in rulers}
    for geoms in colliding_pairs(mj):
        if frozenset(geoms) not in explicit:
            is_even = priorities[geoms[0]] == priorities[geoms[1]]
            rulers.append(
                (geoms, geoms if is_even else (max(geoms, key=priorities.__getitem__),) * 2)
            )
    pairs = [
        GeomPair(geoms, (a, b), max(condims[a], condims[b]), (powers[a] + powers[b]) / 2)
        for geoms, (a, b) in rulers
        if carriers[geoms[0]] != carriers[geoms[1]] and shapes[geoms[1]] not in _GROUNDS
    ]
    return sorted(pairs, key=lambda pair: sorted(bodies[geom] for geom in pair.geoms))


def in_contact_order(model: Model, pairs: Sequence[GeomPair]) -> list[GeomPair]:
    """Puts `touching_pairs` in the order of MuJoCo's contacts, which its midphase sorts by geom."""
    mj = model.mj

    def place(pair: GeomPair) -> tuple[list[int], tuple[int, ...]]:
        is_sorted = model.enabled("MIDPHASE") and pair.ruling[0] < mj.ngeom
        return sorted(mj.geom_bodyid[list(pair.geoms)].tolist()), pair.geoms if is_sorted else ()

    return sorted(pairs, key=place)


def material(model: Model, number: int) -> Material:
    if number >= model.mj.ngeom:
        pair = number - model.mj.ngeom
        return Material(*(model[f"pair_{field}"][pair] for field in Material._fields))._replace(
            solimp=model["pair_solimp"][pair, :4]
        )
    friction = model["geom_friction"][number, [0, 0, 1, 2, 2]]
    return Material(
        friction, model["geom_solref"][number], zeros(2), model["geom_solimp"][number, :4]
    )


def mixed(first: Material, second: Material) -> Material:
    friction = (
        maximum(mujoco.mjMINMU, part) for part in map(maximum, first.friction, second.friction)
    )
    is_standard = (first.solref[0] > 0.0) & (second.solref[0] > 0.0)
    direct = array(*map(minimum, first.solref, second.solref))
    solref = select(is_standard, (first.solref + second.solref) * 0.5, direct)
    return Material(
        array(*friction), solref, first.solreffriction, (first.solimp + second.solimp) * 0.5
    )


def reach(model: Model, pair: GeomPair, field: str) -> Scalar:
    """Returns a pair's `margin` or its `gap`."""
    if pair.ruling[0] >= model.mj.ngeom:
        return model[f"pair_{field}"][pair.ruling[0] - model.mj.ngeom]
    return model[f"geom_{field}"][pair.geoms[0]] + model[f"geom_{field}"][pair.geoms[1]]

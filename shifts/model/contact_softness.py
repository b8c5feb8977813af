"""What to write so that the contacts of some geoms get another time constant.

This is the time constant in `solref`, in seconds, of every contact of the geoms in `index`,
wherever the model sets it. A negative `solref` can only be multiplied, and gets the stiffness and
damping of a contact that takes so many times as long. MuJoCo raises a time constant to at least two
timesteps, and a warning says when that holds the edit back.
"""

from collections.abc import Sequence

import numpy as np

from shifts.model.contacts import Contacts, Read
from shifts.model.fields import get_field
from shifts.model.flags import is_overridden
from shifts.model.slots import SHARED, Slot
from shifts.pytree import Constant

_SURFACES = ("geom_solref", "flex_solref")


def softness_slots(contacts: Contacts, geoms: Sequence[int]) -> tuple[Slot, ...]:
    """A contact averages its two surfaces, so both are written, whichever is selected."""
    model = contacts.model
    if is_overridden(model):
        owners = np.full(2, SHARED if len(geoms) > 1 else 0)
        return (_slot("opt.o_solref", model.opt.o_solref, np.array(True), owners),)
    surfaces = model.ngeom + model.nflex
    serves = np.zeros((len(geoms), surfaces + model.npair), bool)
    # All geoms stand for all contacts.
    of_flexes = (contacts.sides >= model.ngeom).all(1) & (len(geoms) == model.ngeom)
    for row, geom in zip(serves, geoms, strict=True):
        own = contacts.of([geom]) | of_flexes
        row[contacts.sides[own][contacts.sets[own]]] = True
        row[surfaces + contacts.pair[own & (contacts.pair >= 0)]] = True
    owners = np.where(serves.sum(0) > 1, SHARED, serves.argmax(0))
    parts = (np.split(rows, [model.ngeom, surfaces]) for rows in (serves.any(0), owners))
    slots = [
        _slot(field, get_field(model, field), written, own)
        for field, written, own in zip((*_SURFACES, "pair_solref"), *parts, strict=True)
    ]
    return tuple(slot for slot in slots if slot.mask.array.any()) or (slots[0],)


def time_constants(contacts: Contacts, read: Read) -> np.ndarray:
    """Returns that of each contact, in seconds and before MuJoCo's `refsafe`.

    For a stiffness and a damping, it is the one that gives this damping.
    """
    solref = solrefs(contacts, read)
    with np.errstate(divide="ignore"):
        return np.where(is_direct(solref), -2 / solref[:, 1], solref[:, 0])


def solrefs(contacts: Contacts, read: Read) -> np.ndarray:
    """Returns the (n, 2) `solref` of the contacts, as MuJoCo combines it by default."""
    model = contacts.model
    if is_overridden(model):
        return np.tile(read("opt.o_solref"), (len(contacts.pair), 1))
    own = np.concatenate([read(field) for field in _SURFACES])[contacts.sides]
    own = np.where(contacts.sets[..., None], own, own[:, ::-1])
    solref = np.where(is_direct(own).any(1, keepdims=True), own.min(1), own.mean(1))
    listed = contacts.pair >= 0
    solref[listed] = read("pair_solref")[contacts.pair[listed]]
    return solref


def is_direct(solref: np.ndarray) -> np.ndarray:
    """Whether each `solref` is a negative stiffness and damping, and not a time and a ratio."""
    return solref[..., 0] <= 0


def _slot(field: str, solref: np.ndarray, written: np.ndarray, owners: np.ndarray) -> Slot:
    direct = (is_direct(solref) & written)[..., None]
    mask = Constant(written[..., None] & (direct | [True, False]))
    if not direct.any():
        return Slot(field, mask, Constant(solref), Constant(owners), units=mask)
    # A spring and damper that take f times as long have 1 / f^2 and 1 / f times the constants.
    powers = Constant(np.where(direct, [-2, -1], 1))
    return Slot(field, mask, Constant(solref), Constant(owners), powers)

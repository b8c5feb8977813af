"""What to write so that the contacts of some geoms get another friction, and no others do.

This is the sliding friction of every contact of the geoms in `index`, whether it comes from a geom,
a priority, a `<pair>`, a flex or the override flag.

MuJoCo holds one friction for a geom, and not one for each of its contacts. So an edit of some geoms
also writes to the geoms that they touch, in such a way that other contacts keep their friction.
Where no numbers can do that, contacts with fixed ground come first, and a warning names the
contacts that are off. On a training ramp, the other contacts keep their friction only at the ramp's
two ends.

Independent draws need geoms that set their own contacts' friction, such as feet with a priority or
with a `<pair>` each. So do two edits of different geoms, which are otherwise refused.
"""

# MuJoCo gives a contact the larger friction of its two surfaces. If any choice of the surfaces'
# frictions gives every contact its target, then so does giving each surface the least target among
# its contacts. That is the least of a part that follows the edit and of a fixed limit.

from collections.abc import Sequence

import numpy as np

from shifts.model.contacts import GEOMETRIC_MEAN, SMALLER, Contacts, surface_friction
from shifts.model.fields import get_field
from shifts.model.flags import is_overridden
from shifts.model.slots import SHARED, Change, Slot
from shifts.pytree import Constant

_TRIALS = (Change(0.1), Change(10.0))


def friction_slots(contacts: Contacts, geoms: Sequence[int]) -> tuple[Slot, ...]:
    """Returns the slots that come closest, with contacts on fixed ground counting first."""
    model, wanted = contacts.model, wanted_contacts(contacts, geoms)
    if is_overridden(model):
        tangents = np.arange(5) < 2
        owners = Constant(np.full(5, SHARED if len(geoms) > 1 else 0))
        return (Slot("opt.o_friction", Constant(tangents), Constant(model.opt.o_friction), owners),)
    sets = contacts.sets & contacts.rubs[:, None]
    follows = sets & wanted[:, None]
    own = surface_friction(model, lambda field: get_field(model, field))
    if len(geoms) == model.ngeom:
        return _slots(contacts, geoms, np.ones(len(own), bool), own)
    if model.opt.fricmix == GEOMETRIC_MEAN:
        return _for_geometric_mean(contacts, geoms, follows, own)

    # Where not all contacts can be right, those between loose surfaces follow those with the
    # ground or, failing that, have no say.
    grounded = contacts.moves[:, 0] != contacts.moves[:, 1]
    on_ground = _marked(contacts, sets & contacts.moves & grounded[:, None])[contacts.sides]
    with_ground = _marked(contacts, follows & grounded[:, None])[contacts.sides]
    minor = on_ground & ~grounded[:, None]
    yielding = sets & np.where(minor & ~np.isin(contacts.sides, geoms), with_ground, follows)
    choices = [
        _least_targets(contacts, geoms, own, follows, sets & ~follows),
        _least_targets(contacts, geoms, own, yielding, sets & ~(follows & yielding)),
        _least_targets(contacts, geoms, own, follows & ~minor, sets & ~follows & ~minor),
    ]

    def faults(slots: tuple[Slot, ...]) -> tuple[int, int]:
        wrong = np.array([missed_contacts(contacts, geoms, slots, trial) for trial in _TRIALS])
        return wrong[:, grounded].sum(), wrong.sum()

    return min(choices, key=faults)


def wanted_contacts(contacts: Contacts, geoms: Sequence[int]) -> np.ndarray:
    """Returns which contacts an edit of `geoms` is meant for. All geoms stand for all contacts."""
    return contacts.rubs & (contacts.of(geoms) | (len(geoms) == contacts.model.ngeom))


def missed_contacts(
    contacts: Contacts, geoms: Sequence[int], slots: Sequence[Slot], change: Change
) -> np.ndarray:
    """Returns which contacts do not get the friction that they should from writing `slots`."""
    written = {slot.field: slot.changed(change) for slot in slots}
    before = contacts.friction(lambda field: get_field(contacts.model, field))
    after = contacts.friction(lambda field: written.get(field, get_field(contacts.model, field)))
    changed = before * change.factor + change.offset
    target = np.where(wanted_contacts(contacts, geoms), changed, before)
    return np.asarray(contacts.rubs & ~np.isclose(np.maximum(after, 0), np.maximum(target, 0)))


def _least_targets(
    contacts: Contacts,
    geoms: Sequence[int],
    own: np.ndarray,
    follows: np.ndarray,
    holds: np.ndarray,
) -> tuple[Slot, ...]:
    """`follows` and `holds`, (n, 2), mark the sides that follow the edit and that limit it."""
    model = contacts.model
    # Where the smaller friction rules, all is the other way round.
    sign = -1 if model.opt.fricmix == SMALLER else 1
    targets = sign * contacts.friction(lambda field: get_field(model, field))
    moving, limit = np.full((2, len(own)), np.inf)
    for least, marks in ((moving, follows), (limit, holds)):
        np.minimum.at(least, contacts.sides[marks], targets[marks.nonzero()[0]])
    follower = np.isfinite(moving)
    # A surface takes over the friction that its partner has given their contact so far.
    deserted = _marked(contacts, holds & follower[contacts.sides[:, ::-1]])
    stand_in = deserted & ~follower & (sign * limit != own)
    limits = np.sort(sign * np.stack([np.where(stand_in, limit, -np.inf), limit]), axis=0)
    values = np.select([follower, stand_in], [sign * moving, sign * limit], own)
    return _slots(contacts, geoms, follower | stand_in, values, limits=limits)


def _for_geometric_mean(
    contacts: Contacts, geoms: Sequence[int], follows: np.ndarray, own: np.ndarray
) -> tuple[Slot, ...]:
    """A geom that shares a contact with an unselected one needs the square of the factor."""
    selected, mixed = np.isin(contacts.sides, geoms), follows.all(1, keepdims=True)
    written = _marked(contacts, follows & (selected | ~mixed))
    alone = _marked(contacts, mixed & selected & ~selected[:, ::-1])
    return _slots(contacts, geoms, written, own, powers=1 + alone)


def _slots(
    contacts: Contacts,
    geoms: Sequence[int],
    written: np.ndarray,
    values: np.ndarray,
    powers: np.ndarray | None = None,
    limits: np.ndarray | None = None,
) -> tuple[Slot, ...]:
    """The arrays have an entry for each surface. The explicit pairs of `geoms` are added."""
    model, slots = contacts.model, []
    surface_owners, pair_owners = _owners(contacts, geoms)
    parts = {"geom_friction": np.s_[: model.ngeom], "flex_friction": np.s_[model.ngeom :]}
    for field, part in parts.items():
        nominal = np.array(get_field(model, field))
        nominal[:, 0], mask = values[part], np.outer(written[part], [True, False, False])
        slots.append(
            Slot(
                field,
                Constant(mask),
                Constant(nominal),
                Constant(surface_owners[part]),
                None if powers is None else Constant(np.where(mask, powers[part, None], 1)),
                None if limits is None else Constant(np.repeat(limits[:, part, None], 3, 2)),
            )
        )
    paired = np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms)
    tangents = Constant(np.outer(paired, np.arange(5) < 2))
    slots.append(Slot("pair_friction", tangents, Constant(model.pair_friction), pair_owners))
    return tuple(slot for slot in slots if slot.mask.array.any()) or (slots[0],)


def _owners(contacts: Contacts, geoms: Sequence[int]) -> tuple[np.ndarray, Constant]:
    """Returns the owners of the surfaces and of the pairs."""
    model = contacts.model
    serves = np.zeros((len(geoms), model.ngeom + model.nflex + model.npair), bool)
    for row, geom in zip(serves, geoms, strict=True):
        own = contacts.rubs & (contacts.sides == geom).any(1)
        row[contacts.sides[own][contacts.sets[own]]] = True
        row[model.ngeom + model.nflex + contacts.pair[own & (contacts.pair >= 0)]] = True
    owners = np.where(serves.sum(0) > 1, SHARED, serves.argmax(0))
    surfaces, pairs = np.split(owners, [model.ngeom + model.nflex])
    return surfaces, Constant(pairs)


def _marked(contacts: Contacts, sides: np.ndarray) -> np.ndarray:
    """Returns for each surface whether it is one of the (n, 2) marked sides."""
    return np.isin(np.arange(contacts.model.ngeom + contacts.model.nflex), contacts.sides[sides])

"""The elements of one field that an edit writes, and what it writes to them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shifts.pytree import Constant

SHARED = -1
"""The owner of a row that serves several of the selected entities."""


class Change(NamedTuple):
    """One outcome of an edit: a value becomes `value * factor + offset`."""

    factor: float
    offset: Any = 0.0


class Term(NamedTuple):
    """The element `place` of a field holds `unit` times the parameter of some entity."""

    field: str
    place: tuple[int, ...]
    unit: float


@dataclasses.dataclass(frozen=True)
class Slot:
    """`mask`, `nominal`, `powers` and `units` have the field's shape.

    Attributes:
        nominal: what a factor multiplies.
        owners: for each row of the field, the place of its entity among those selected.
        powers: the power of the factor that each element takes; None for 1.
        limits: (2, *shape), the lowest and the highest value to write; None for any.
        units: what each element gains when the parameter grows by 1; None for 1.
        is_offset: whether the parameter is 0 in the nominal model, and counts from there.
    """

    field: str
    mask: Constant
    nominal: Constant
    owners: Constant
    powers: Constant | None = None
    limits: Constant | None = None
    units: Constant | None = None
    is_offset: bool = False

    @property
    def is_shared(self) -> bool:
        return bool((self.owners.array[self.mask.array.nonzero()[0]] == SHARED).any())

    def scaled(self, values: Any, factor: Any, xp: Any = np) -> Any:
        if self.is_offset:
            return values
        if self.powers is None:
            return values * factor
        with np.errstate(divide="ignore"):
            raised = xp.asarray(factor, float) ** self.powers.array
        return values * xp.where(self.powers.array == 1, factor, raised)

    def raised(self, values: Any, offset: Any) -> Any:
        return values + (offset if self.units is None else offset * self.units.array)

    def at(self, value: Any) -> Any:
        """Returns what the elements are when the parameter has this value."""
        return self.raised(self.nominal.array if self.is_offset else 0.0, value)

    def limited(self, values: Any, xp: Any = np) -> Any:
        return values if self.limits is None else xp.clip(values, *self.limits.array)

    def changed(self, change: Change) -> np.ndarray:
        """Returns the whole field after the change."""
        nominal = self.nominal.array
        written = self.limited(self.raised(self.scaled(nominal, change.factor), change.offset))
        return np.where(self.mask.array, written, nominal)


def slots_of(
    terms: Sequence[Sequence[Term]], fields: Sequence[str], nominal: Callable[[str], np.ndarray]
) -> tuple[Slot, ...]:
    """Gathers the terms of each selected entity by field. Without any, one slot is empty."""
    units = {field: np.zeros(nominal(field).shape) for field in fields}
    owners: dict[str, dict[int, int]] = {field: {} for field in fields}
    for entity, own in enumerate(terms):
        for field, place, unit in own:
            units[field][place] = unit
            if owners[field].setdefault(place[0], entity) != entity:
                owners[field][place[0]] = SHARED
    return tuple(
        Slot(
            field,
            Constant(units[field] != 0),
            Constant(nominal(field)),
            Constant(
                np.array([owners[field].get(row, 0) for row in range(len(units[field]))], int)
            ),
            units=Constant(units[field]),
        )
        for field in [field for field in fields if owners[field]] or fields[:1]
    )


def not_below_zero(slot: Slot) -> Slot:
    """Returns the slot with limits that keep the parameter at 0 or above."""
    units = (slot.units or slot.mask).array
    limits = [np.where(units > 0, 0, -np.inf), np.where(units < 0, 0, np.inf)]
    return dataclasses.replace(slot, limits=Constant(limits))


def owners_of(count: int, rows: Any) -> Constant:
    """Returns the `owners` of `count` rows, of which entity number i has `rows[i]`."""
    owners = np.zeros(count, int)
    for place, own in enumerate(rows):
        owners[own] = place
    return Constant(owners)

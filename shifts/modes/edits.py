"""Shifts that write a physical parameter."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from shifts import draws
from shifts.base import Frame, Shift
from shifts.model.colours import shown_rgba
from shifts.model.fields import Writes, get_field, set_fields
from shifts.model.selection import Selection
from shifts.model.slots import Change, Slot
from shifts.model.terrain import lifted
from shifts.pytree import PyTreeNode, static

# A normal draw this many standard deviations out turns up about once in 30,000 episodes.
_PLAUSIBLE_DEVIATIONS = 4


class Edit(Shift):
    """Writes the selected elements. Subclasses say what with.

    `rereads` is whether the first observation is then read afresh from the bare task. It marks a
    `dynamics` edit, which scales the nominal value; an `appearance` edit scales the live one.
    """

    switchable = True
    selection: Selection = static()
    rereads: bool = static()

    @property
    def overwrites(self) -> bool:
        """Whether what earlier shifts wrote to the same elements is lost."""
        return True

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        """Returns the new value of the whole field; only the slot's elements are taken."""
        raise NotImplementedError

    def extremes(self, strengths: tuple[float, float]) -> list[Change]:
        """Returns the changes between which those that the edit plausibly makes lie."""
        return [Change(1.0)]

    def lowest(self, slot: Slot, live: np.ndarray, strengths: tuple[float, float]) -> np.ndarray:
        """Returns what `target` is sure to stay at or above, if the field does so for `live`."""
        return np.full(live.shape, -np.inf)

    def varying(self, slot: Slot) -> np.ndarray:
        return slot.mask.array

    def writes(self) -> Writes:
        masks = {slot.field: self.varying(slot) for slot in self.selection.slots}
        masks = {field: mask for field, mask in masks.items() if mask.any()}
        if self.selection.in_data:
            return Writes(data=masks)
        moved = [footing.moves.array for footing in self.selection.footings]
        return Writes(masks, {"qpos": np.any(moved, 0)} if moved else {})

    def edit_model(self, model: Any, strength: ArrayLike, key: jax.Array) -> Any:
        return model if self.selection.in_data else self._write(model, strength, key)

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        if self.selection.in_data:
            frame = frame.replace(data=self._write(frame.data, frame.strength, key))
        if self.selection.footings:
            frame = self._lift(frame, key)
        frame = self._flag_unphysical(frame)
        return frame.replace(obs=frame.observe(frame)) if self.rereads else frame, ()

    def _write(self, tree: Any, strength: ArrayLike, key: jax.Array) -> Any:
        values = {}
        for slot in self.selection.slots:
            live = get_field(tree, slot.field)
            base = live
            if (materials := self.selection.materials) is not None and not self.rereads:
                base = shown_rgba(live, materials.array, get_field(tree, "mat_rgba"))
            target = slot.limited(self.target(slot, base, strength, key), jnp)
            target = jnp.asarray(target, jnp.result_type(live))
            values[slot.field] = jnp.where(slot.mask.array, target, live)
        return set_fields(tree, values)

    def _lift(self, frame: Frame, key: jax.Array) -> Frame:
        # The live model holds only a share of the edit on a ramp, and so will the frame.
        slot = self.selection.slots[0]
        sizes = slot.limited(self.target(slot, slot.nominal.array, frame.strength, key), jnp)
        rises = (sizes - slot.nominal.array)[:, 2]
        qpos = lifted(frame.data.qpos, frame.model.hfield_data, self.selection.footings, rises)
        return frame.replace(data=frame.data.replace(qpos=qpos))

    def _flag_unphysical(self, frame: Frame) -> Frame:
        if not self.selection.parameter.positive:
            return frame
        slot = self.selection.slots[0]
        watched = slot.mask.array & (slot.nominal.array > 0)
        broken = jnp.any(watched & (get_field(frame.model, slot.field) <= 0))
        return frame.replace(unphysical=frame.unphysical | broken)


class Set(Edit):
    value: Any

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        return slot.at(self.value)

    def extremes(self, strengths: tuple[float, float]) -> list[Change]:
        return [Change(0.0, self.value)]

    def lowest(self, slot: Slot, live: np.ndarray, strengths: tuple[float, float]) -> np.ndarray:
        return np.asarray(self.value)


class Translate(Edit):
    """Adds `offset` to the live value."""

    offset: Any

    @property
    def overwrites(self) -> bool:
        return False

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        return slot.raised(live, self.offset * strength)

    def extremes(self, strengths: tuple[float, float]) -> list[Change]:
        return [Change(1.0, self.offset * strength) for strength in set(strengths)]

    def lowest(self, slot: Slot, live: np.ndarray, strengths: tuple[float, float]) -> np.ndarray:
        return np.asarray(live + np.minimum(*(np.asarray(self.offset) * s for s in strengths)))


class ScheduledTranslate(Translate):
    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._flag_unphysical(frame), memory


class Factor(PyTreeNode):
    """A number that is fixed at `a`, or drawn from N(a, b), U(a, b) or its logarithmic form."""

    kind: Literal["fixed", "gauss", "uniform", "loguniform"] = static()
    a: Any
    b: Any = 0.0

    def ends(self, deviations: float) -> set[float]:
        a, b = float(self.a), float(self.b)
        if self.kind == "gauss":
            return {a - deviations * b, a + deviations * b}
        return {a} if self.kind == "fixed" else {a, b}

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        if self.kind == "fixed":
            return jnp.full(shape, self.a)
        if self.kind == "gauss":
            return self.a + self.b * draws.normal(key, shape)
        share = draws.uniform(key, shape)
        if self.kind == "uniform":
            return self.a + (self.b - self.a) * share
        return self.a * (self.b / self.a) ** share


class Add(Edit):
    """Adds `amount * strength` to the live value.

    Each entry of a vector has a draw of its own, and with `independent` so has each entity.
    """

    amount: Factor
    independent: bool = static()

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.amount.kind != "fixed"

    @property
    def overwrites(self) -> bool:
        return self.selection.moves_partners

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        drawn, shape = self._draw(key), slot.mask.array.shape
        if (elements := self.selection.elements) is not None:
            offsets = jnp.zeros(slot.mask.array.size).at[elements.array].set(drawn).reshape(shape)
        elif self.independent:
            offsets = drawn[slot.owners.array].reshape((-1,) + (1,) * (len(shape) - 1))
        else:
            offsets = drawn[0]
        return slot.raised(slot.nominal.array if self.overwrites else live, offsets * strength)

    def extremes(self, strengths: tuple[float, float]) -> list[Change]:
        ends = self.amount.ends(_PLAUSIBLE_DEVIATIONS)
        return [Change(1.0, end * strength) for end in ends for strength in set(strengths)]

    def lowest(self, slot: Slot, live: np.ndarray, strengths: tuple[float, float]) -> np.ndarray:
        least = min(end * s for end in self.amount.ends(draws.NORMAL_LIMIT) for s in strengths)
        return np.asarray((slot.nominal.array if self.overwrites else live) + least)

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        frame, _ = super().reset(frame, key)
        return frame, self._remembered(key)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"offset": memory} if self.random else {}

    def _remembered(self, key: jax.Array) -> Any:
        is_single = not self.independent and self.selection.nominal.ndim == 1
        return self._draw(key).reshape(() if is_single else -1) if self.random else ()

    def _draw(self, key: jax.Array) -> jax.Array:
        entities, *entries = self.selection.nominal.shape
        return self.amount.draw(key, (entities if self.independent else 1, *entries))


class ScheduledAdd(Add):
    """An `Add` that is written, and drawn, again before every step."""

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._flag_unphysical(frame), self._remembered(key)


class Scale(Edit):
    """Writes `nominal * factor * strength`.

    With an `origin` the factor is the value itself, reached from `origin` as strength goes to 1.
    With `independent` each entity has a draw of its own.
    """

    factor: Factor
    origin: Any
    independent: bool = static()

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.factor.kind != "fixed"

    @property
    def overwrites(self) -> bool:
        return self.rereads or self.origin is not None

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        factor = self._draw(key)
        if self.independent:
            factor = factor[slot.owners.array].reshape((-1,) + (1,) * (slot.mask.array.ndim - 1))
        if self.origin is not None:
            return slot.at(self.origin + (factor - self.origin) * strength)
        return slot.scaled(slot.nominal.array if self.rereads else live, factor * strength, jnp)

    def extremes(self, strengths: tuple[float, float]) -> list[Change]:
        return self._corners(strengths, _PLAUSIBLE_DEVIATIONS)

    def lowest(self, slot: Slot, live: np.ndarray, strengths: tuple[float, float]) -> np.ndarray:
        # A multiple of the live value, or a power of the factor, need not be least at a corner.
        if not self.overwrites or slot.powers is not None:
            return super().lowest(slot, live, strengths)
        corners = self._corners(strengths, draws.NORMAL_LIMIT)
        return np.asarray(np.min([slot.changed(change) for change in corners], axis=0))

    def varying(self, slot: Slot) -> np.ndarray:
        # Zeros that stay zero are what lets the fused engine see that a robot is planar.
        return slot.mask.array & ((slot.nominal.array != 0) | (self.origin is not None))

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        frame, _ = super().reset(frame, key)
        return frame, self._draw(key) if self.random else ()

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"factor" if self.origin is None else "value": memory} if self.random else {}

    def _corners(self, strengths: tuple[float, float], deviations: float) -> list[Change]:
        ends = [(end, s) for end in self.factor.ends(deviations) for s in set(strengths)]
        if self.origin is None:
            return [Change(end * strength) for end, strength in ends]
        return [Change(0.0, self.origin + (end - self.origin) * s) for end, s in ends]

    def _draw(self, key: jax.Array) -> jax.Array:
        return self.factor.draw(key, (len(self.selection.rows),) if self.independent else ())


class ScheduledScale(Scale):
    """A `Scale` that is written, and drawn, again before every step."""

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._flag_unphysical(frame), self._draw(key) if self.random else ()

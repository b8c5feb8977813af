"""Checks a list of shifts against a task, once, and turns it into a `Stack`."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from mjxshift_errors import UsageError
from shifts.arguments import read_arguments
from shifts.base import Shift
from shifts.context import Context
from shifts.errors import NeedsActor, ShiftError, ShiftWarning, UnknownParameter
from shifts.layer import Layer
from shifts.model.fields import Writes
from shifts.modes import BUILT_IN
from shifts.modes.actuator import CommandDelay
from shifts.modes.edit_checks import check_beside, overlap
from shifts.modes.edits import Edit
from shifts.modes.latency import ObservationDelay, Substep
from shifts.modes.parts import ObservationPart
from shifts.registry import MODES, find_mode
from shifts.schedules import read_schedule
from shifts.spec import ShiftSpec, SpecLike, as_spec
from shifts.stack import Stack

MAX_SHIFTS = 1000

Warn = Callable[[str], None]


def warn_user(message: str) -> None:
    warnings.warn(message, ShiftWarning, stacklevel=2)


def build_stack(
    specs: Sequence[SpecLike] | None, context: Context, warn: Warn = warn_user
) -> Stack:
    """Checks the shifts `specs` against the task that `context` describes, and returns a `Stack`.

    One `ShiftError` lists the faulty shifts by position. `warn` is called with the text of each
    warning.
    """
    specs = [] if specs is None else specs
    if not isinstance(specs, list | tuple):
        raise ShiftError(f"Shifts must be given as a list, not as {specs!r}.")
    if len(specs) > MAX_SHIFTS:
        raise ShiftError(f"A list can hold {MAX_SHIFTS} shifts; this one has {len(specs)}.")
    built: list[tuple[ShiftSpec, Layer]] = []
    faults: list[tuple[type[UsageError], str]] = []
    notes = []
    for position, given in enumerate(specs, 1):
        place, doubts = f"Shift {position}", list[str]()
        try:
            spec = as_spec(given)
            place += f" ({spec.target}/{spec.mode})"
            label = _label(spec, {layer.label for _, layer in built})
            layer = _build_layer(spec, label, dataclasses.replace(context, warn=doubts.append))
            so_far = [*(old for _, old in built), layer]
            *earlier_layers, layer = _with_queues(_with_histories(so_far, context), context)
            for old in earlier_layers:
                if isinstance(old.shift, Edit) and isinstance(layer.shift, Edit):
                    check_beside(old.shift.selection, layer.shift.selection)
            built = [(s, new) for (s, _), new in zip(built, earlier_layers, strict=True)]
        except UsageError as error:
            faults.append((type(error), f"{place}: {error}"))
            continue
        layer = _named_for_part(spec, layer, {old.label for _, old in built})
        doubts += pins_lost(layer, context.pinned)
        for earlier_spec, earlier in built:
            doubts += _clashes(earlier_spec, earlier, spec, layer)
        notes += [f"{place}: {doubt}" for doubt in dict.fromkeys(doubts)]
        built.append((spec, layer))
        if isinstance(layer.shift, Edit):
            context = dataclasses.replace(context, edited=context.edited | layer.shift.writes())
    if faults:
        kinds, messages = zip(*faults, strict=True)
        # A caller may get round one of these, but only if nothing else is wrong.
        is_special = set(kinds) in ({NeedsActor}, {UnknownParameter})
        raise (kinds[0] if is_special else ShiftError)("\n".join(messages))
    for note in notes:
        warn(note)
    return Stack(tuple(layer for _, layer in built))


def _build_layer(spec: ShiftSpec, label: str, context: Context) -> Layer:
    schedule = read_schedule(spec.schedule) if spec.schedule else None
    if spec.schedule and "start" not in spec.schedule:
        context.warn("The schedule has no 'start', so it starts at 0, which multiplies the shift.")
    builder = find_mode(spec.target, spec.mode)
    arguments = read_arguments(builder, spec.params, "params key", skip=1)
    shift = builder(dataclasses.replace(context, schedule=schedule), **arguments)
    if not isinstance(shift, Shift):
        raise ShiftError(f"The mode's function must return a shifts.Shift, not {shift!r}.")
    # A blend of a late signal and a timely one would be no shorter a delay.
    is_latency = builder in MODES["latency"].values() or isinstance(shift, CommandDelay)
    layer = Layer(shift, None, schedule, spec.salt, label, is_latency, builder in BUILT_IN)
    return jax.tree.map(_as_array, layer)


def _with_histories(layers: list[Layer], context: Context) -> list[Layer]:
    """Lengthens the delays' histories if other shifts make steps shorter than the task's own."""
    if context.dt is None or not any(isinstance(x.shift, ObservationDelay) for x in layers):
        return layers
    pace = min(1.0, *(_least_pace(layer, context) for layer in layers))
    lengthened, period = [], context.dt
    for layer in reversed(layers):
        if isinstance(layer.shift, Substep):
            period = min(period, layer.shift.shortest_period)
        lengthened.append(_for_periods(layer, ObservationDelay, period * pace, context))
    return lengthened[::-1]


def _with_queues(layers: list[Layer], context: Context) -> list[Layer]:
    """Lengthens the actuators' queues if other shifts make commands come sooner than usual."""
    delays = sum(isinstance(layer.shift, CommandDelay) for layer in layers)
    if not delays or context.mj_model is None:
        return layers
    timestep, usual = float(context.mj_model.opt.timestep), context.frame_skip
    stretches = [layer.shift for layer in layers if isinstance(layer.shift, Substep)]
    is_hurried = any(round(one.shortest_period / timestep) < usual for one in stretches)
    # Behind a delay of some actuators, the others' commands come at other moments than theirs.
    steps = 1 if is_hurried or delays > 1 else context.held_steps
    period = steps * timestep * min(1.0, *(_least_pace(layer, context) for layer in layers))
    return [_for_periods(layer, CommandDelay, period, context) for layer in layers]


def _least_pace(layer: Layer, context: Context) -> float:
    """Returns the shortest timestep that a shift plausibly writes, over the nominal one."""
    edit = layer.shift
    if not isinstance(edit, Edit) or (slot := edit.selection.slots[0]).field != "opt.timestep":
        return 1.0
    strengths = dataclasses.replace(context, schedule=layer.schedule).strengths
    least = min(float(slot.changed(change)) for change in edit.extremes(strengths))
    if least <= 0:
        raise ShiftError(
            f"{layer.label} can make steps so short that no history covers a delay in seconds. "
            "Keep the timestep above 0, for example with a uniform draw."
        )
    return least / float(slot.nominal.array)


def _for_periods(
    layer: Layer, kind: type[ObservationDelay | CommandDelay], shortest: float, context: Context
) -> Layer:
    if not isinstance(layer.shift, kind):
        return layer
    context = dataclasses.replace(context, schedule=layer.schedule)
    longer = layer.shift.for_periods(context, shortest)
    return layer.replace(shift=longer) if longer.capacity > layer.shift.capacity else layer


def _as_array(leaf: Any) -> np.ndarray:
    array = np.asarray(leaf)
    if array.dtype.kind not in "biuf":
        raise ShiftError(f"The shift holds {leaf!r}, no number: mark that field shifts.static().")
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))


def _label(spec: ShiftSpec, taken: set[str]) -> str:
    parts = [spec.target, spec.mode]
    parts += [spec.params[name] for name in ("param", "index") if spec.params.get(name) is not None]
    base = "/".join("+".join(map(str, p)) if isinstance(p, list | tuple) else str(p) for p in parts)
    label, count = base, 1
    while label in taken:
        count += 1
        label = f"{base}#{count}"
    return label


def _named_for_part(spec: ShiftSpec, layer: Layer, taken: set[str]) -> Layer:
    """Gives a shift of one sensor a label and a salt of its own, as an `index` does for an edit.

    In an `observation` mode, `keys` alone change neither: stored results rest on its draws.
    """
    part = getattr(layer.shift, "part", None)
    if isinstance(part, ObservationPart) and (part.elements or spec.target == "latency"):
        named = dataclasses.replace(spec, params={"index": part.name} if part.name else {})
        return layer.replace(salt=named.salt, label=_label(named, taken))
    return layer


def _clashes(earlier_spec: ShiftSpec, earlier: Layer, spec: ShiftSpec, layer: Layer) -> list[str]:
    doubts = []
    if layer.salt == earlier.salt and layer.shift.random:
        doubts.append(f"It has the same salt as {earlier.label}, so both make the same draws.")
    if isinstance(earlier.shift, Substep) and isinstance(layer.shift, ObservationDelay):
        doubts.append(
            f"Its clock does not see the periods that {earlier.label} stretches. "
            "List substep after interp."
        )
    if isinstance(earlier.shift, Substep) and isinstance(layer.shift, Substep):
        doubts.append(f"It has no effect: {earlier.label}, nearer the task, sets the period last.")
    if not isinstance(layer.shift, Edit):
        return doubts
    if layer.shift.rereads and earlier_spec.target == "observation":
        doubts.append(
            f"It reads the first observation afresh, without {earlier.label}. "
            "List dynamics shifts before observation shifts."
        )
    replaces = isinstance(earlier.shift, Edit) and overlap(
        earlier.shift.selection, layer.shift.selection
    )
    if replaces and layer.shift.overwrites:
        doubts.append(
            f"It edits what {earlier.label} edits. They do not multiply: the last one wins."
        )
    return doubts


def pins_lost(layer: Layer, pinned: Writes) -> list[str]:
    """Returns a warning if the shift scales the nominal value of what was set by hand."""
    edit = layer.shift
    if not (isinstance(edit, Edit) and edit.overwrites) or not any(
        (slot.mask.array & pinned.model.get(slot.field, False)).any()
        for slot in edit.selection.slots
    ):
        return []
    return [
        f"It replaces the {edit.selection.name} that was set on this environment, and a factor "
        "multiplies the task's own value. Give that value as an argument when you make the task."
    ]

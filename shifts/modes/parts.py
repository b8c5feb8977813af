"""The part of an observation that a shift acts on, as its `keys`, `slice` and `index` choose it.

Every `observation` mode, `latency`/`interp` and `latency`/`observation` take these params, and
leave the rest of the observation exactly as it is.

- `keys: state` or `keys: [arm, goal]` chooses entries of a dict. Without `keys`, a delay takes all
  entries. An `observation` mode takes the entry `observation` if there is one, and otherwise all.
- `slice: "3:6"` or `slice: [3, 6]` chooses the elements 3, 4 and 5, as in Python. `":3"` and
  `"-12:"` also work. A slice that is empty or reaches past the end is an error. Put `"3:6"` in
  quotes, because a YAML 1.1 reader such as PyYAML otherwise makes it the number 186.
- `index: [3, 6]` or `index: -1` chooses just these elements, in this order.

`slice` and `index` count along a flat observation, or along one entry that is a vector. If a dict
has several entries, `keys` must name that one. They count in the task's own observation, before any
transform.

An amount such as `sigma` is one number, or a list with a number for each chosen element. So in a
grid `sigma: [0.1, 0.2, 0.3]` gives a gyro's three axes a deviation each, and a sweep is written
`sigma: {values: [0.1, 0.2, 0.3]}`. `slice: {values: ["0:3", "3:6"]}` tries one sensor after another
in a grid, but not in `search`, which varies only numbers.

Shifts of different elements draw independently, and the elements are part of the name in `info`, as
in `observation/bias/state/3:6/bias`. The same holds for the `keys` of a delay. However, two
`observation` shifts of one mode that differ only in `keys` make the same draws, unless you also
give them `slice: ":"`.
"""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shifts import spaces
from shifts.arguments import convert
from shifts.context import Context
from shifts.errors import ShiftError, unknown_name
from shifts.model.entities import index_items, is_number, select_named

_SLICE = re.compile(r"\s*(-?\d{1,18})?\s*:\s*(-?\d{1,18})?\s*")


@dataclasses.dataclass(frozen=True)
class ObservationPart:
    """Some numbers of an observation. It is hashable, and so can be a static field.

    Attributes:
        keys: the entries of a dict; None is the whole observation.
        elements: positions in the one vector that `keys` leaves; None is all that it leaves.
        shapes: those of the arrays that `pick` lays end to end.
    """

    keys: tuple[str, ...] | None
    elements: tuple[int, ...] | None
    shapes: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def name(self) -> str:
        """Such as `state/3:6`, however it was typed; empty for the whole observation."""
        words = ["+".join(self.keys)] if self.keys else []
        if self.elements:
            start, stop = self.elements[0], self.elements[-1] + 1
            is_run = stop - start > 1 and self.elements == tuple(range(start, stop))
            words.append(f"{start}:{stop}" if is_run else "+".join(map(str, self.elements)))
        return "/".join(words)

    def pick(self, obs: Any) -> jax.Array:
        """Returns the part as one float vector."""
        vector = spaces.flatten(self._entries(obs))
        return vector if self.elements is None else vector[np.array(self.elements)]

    def put_back(self, obs: Any, vector: jax.Array) -> Any:
        """Returns `obs` with `vector` in place of what `pick` takes. The rest keeps its bits."""
        old = self._entries(obs)
        if self.elements is None:
            new = spaces.unflatten(vector, old)
        else:
            (whole,) = jax.tree.leaves(old)
            sources = np.full(whole.size, -1)
            sources[list(self.elements)] = np.arange(len(self.elements))
            spread = spaces.unflatten(vector[np.maximum(sources, 0)], old)
            new = jax.tree.map(lambda a, b: jnp.where(sources >= 0, a, b), spread, old)
        return new if self.keys is None else {**obs, **dict(zip(self.keys, new, strict=True))}

    def _entries(self, obs: Any) -> Any:
        return obs if self.keys is None else [obs[name] for name in self.keys]


def choose_part(context: Context, keys: Any, slice: Any, index: Any) -> ObservationPart:
    """Checks a shift's params against the task. With none of them, the part is everything."""
    space = spaces.required(context.observation_space, "observation")
    entries = spaces.entries(space)
    if slice is not None and index is not None:
        raise ShiftError("Give 'slice' or 'index', not both.")
    param = "slice" if slice is not None else "index" if index is not None else None
    if entries is None and keys is not None:
        context.warn("'keys' is ignored, because this task's observation is not a dict.")
    chosen = None
    if entries is not None and (keys is not None or param):
        chosen = tuple(entries) if keys is None else _choose_keys(context, entries, keys)
        if param and len(chosen) != 1:
            raise ShiftError(
                f"{param!r} counts within one entry of this task's observation. Name one of "
                f"{', '.join(entries)} in 'keys'."
            )
    parts = [space] if entries is None or chosen is None else [entries[name] for name in chosen]
    for part in parts:
        spaces.require_boxes(part, "observation")
    shapes = tuple(leaf.shape for leaf in jax.tree.leaves([spaces.shapes_in(p) for p in parts]))
    if param is None:
        return ObservationPart(chosen, None, shapes)
    what = "the observation" if chosen is None else repr(chosen[0])
    if len(shapes) != 1 or len(shapes[0]) != 1:
        raise ShiftError(
            f"{param!r} counts along one vector, and {what} has the shape "
            f"{' and '.join(map(str, shapes))}. Leave it out to shift all of it."
        )
    size = shapes[0][0]
    elements = _indexed(index, size) if slice is None else _sliced(slice, size, what)
    return ObservationPart(chosen, elements, ((len(elements),),))


def _choose_keys(context: Context, entries: Mapping[str, Any], keys: Any) -> tuple[str, ...]:
    keys = [keys] if isinstance(keys, str) else keys
    if not (isinstance(keys, list | tuple) and keys and all(isinstance(k, str) for k in keys)):
        raise ShiftError(f"'keys' must list some of {', '.join(entries)}, not {keys!r}.")
    chosen = tuple(name for name in entries if name in keys)
    for name in keys:
        if name not in entries:
            if not chosen:
                raise ShiftError(unknown_name("observation key", name, entries))
            context.warn(f"{unknown_name('observation key', name, entries)} It is ignored.")
    return chosen


def _indexed(index: Any, size: int) -> tuple[int, ...]:
    for item in index_items(index):
        if not is_number(item) and item != "all":
            raise ShiftError(
                f"'index' takes the numbers of elements, not {item!r}. Give a range as 'slice', "
                "and the name of an entry as 'keys'."
            )
    return tuple(select_named([""] * size, "element", index))


def _sliced(given: Any, size: int, what: str) -> tuple[int, ...]:
    """Counts as Python does, but refuses the ends that Python would silently move."""
    ends = _ends(given)
    if any(end is not None and abs(end) > size for end in ends):
        raise ShiftError(f"'slice' {given!r} reaches outside {what}, which is 0:{size}.")
    if not (elements := range(size)[ends[0] : ends[1]]):
        raise ShiftError(
            f"'slice' {given!r} is empty. It stops before its second number, so \"3:4\" is "
            "element 3 alone."
        )
    return tuple(elements)


def _ends(given: Any) -> list[int | None]:
    items = index_items(given)
    # YAML reads [3:6] as a list of one text.
    if len(items) == 1 and isinstance(items[0], str) and (match := _SLICE.fullmatch(items[0])):
        items = list(match.groups())
    if len(items) == 1 and type(items[0]) is int and items[0] >= 60:
        raise ShiftError(
            f"'slice' is the number {items[0]}, which is how YAML 1.1 reads an unquoted "
            '{0}:{1}. Write "{0}:{1}" in quotes.'.format(*divmod(items[0], 60))
        )
    try:
        start, stop = (convert("slice", end, int | None) for end in items)
    except ValueError:
        raise ShiftError(
            f"'slice' must be \"start:stop\" or [start, stop], without the element at stop, not "
            f"{given!r}. List single elements in 'index'. To try several slices in turn, write "
            "'slice: {values: [...]}' in a grid."
        ) from None
    return [start, stop]

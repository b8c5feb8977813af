"""The `appearance` target: colours, lights and cameras.

These modes are for colours, lights and cameras. Unlike `dynamics` edits, they build on what earlier
shifts wrote, and they do not read the first observation afresh. A geom that takes its colour from a
material starts from that colour, and a texture is multiplied by the result.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from shifts.context import Context
from shifts.errors import ShiftError
from shifts.model.colours import shown_rgba
from shifts.model.entities import entity_names, select_rows
from shifts.model.selection import Selection, select
from shifts.model.slots import Slot
from shifts.modes import dynamics
from shifts.modes.edit_checks import check_selection
from shifts.modes.edits import Edit
from shifts.registry import register_mode

_OPAQUE = 0.9
_SAME_COLOUR = 1e-8


class Recolour(Edit):
    @property
    def overwrites(self) -> bool:
        return False


class Hue(Recolour):
    degrees: Any

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        red, green, blue, alpha = jnp.asarray(live).T
        value = live[:, :3].max(1)
        chroma = value - live[:, :3].min(1)
        span = jnp.where(chroma > 0, chroma, 1)
        sixths = jnp.select(
            [value == red, value == green],
            [(green - blue) / span, 2 + (blue - red) / span],
            4 + (red - green) / span,
        )
        turned = sixths + self.degrees * strength / 60
        return jnp.column_stack([_rgb(turned[:, None], chroma[:, None], value[:, None]), alpha])


class Tint(Recolour):
    colour: Any

    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        return jnp.column_stack([(1 - strength) * live[:, :3] + strength * self.colour, live[:, 3]])


class Swap(Recolour):
    def target(self, slot: Slot, live: Any, strength: ArrayLike, key: jax.Array) -> ArrayLike:
        other = np.arange(len(live))
        other[list(self.selection.rows)] = self.selection.rows[::-1]
        return (1 - strength) * live + strength * live[other]


def _rgb(sixths: Any, chroma: Any, value: Any, xp: Any = jnp) -> Any:
    """Returns the colour whose hue is `sixths` of a turn; chroma is saturation times value."""
    place = (np.array([5, 3, 1]) + sixths) % 6
    return value - chroma * xp.clip(xp.minimum(place, 4 - place), 0, 1)


@register_mode("appearance", "hue")
def hue(
    context: Context,
    geom: Any = None,
    geoms: Any = None,
    geom_prefix: Any = None,
    degrees: float = 0.0,
) -> Edit:
    """Turns the hue of geoms by `degrees` * s; saturation, value and alpha stay.

    The geoms are the opaque ones whose names start with `geom_prefix`, or `geoms`, or `geom`.
    """
    selection = _colours(context, _chosen_geoms(context, geom, geoms, geom_prefix))
    turns = any(degrees * strength % 360 for strength in context.strengths)
    if turns and _unchanged(context, selection, _shown(context, selection.rows)[:, :1]):
        raise ShiftError("These geoms are grey or white, so they have no hue to turn. Use tint.")
    return Hue(selection, False, degrees)


@register_mode("appearance", "tint")
def tint(
    context: Context,
    geom: Any = None,
    geoms: Any = None,
    geom_prefix: Any = None,
    degrees: float = 0.0,
    saturation: float = 0.85,
    value: float = 1.0,
) -> Edit:
    """Blends geoms, chosen as for `hue`, with the HSV colour given; s is that colour's share."""
    for name, share in (("saturation", saturation), ("value", value)):
        if not 0 <= share <= 1:
            raise ShiftError(f"{name!r} must be from 0 to 1; it is {share}.")
    selection = _colours(context, _chosen_geoms(context, geom, geoms, geom_prefix))
    colour = _rgb(degrees / 60, saturation * value, value, np)
    if any(context.strengths) and _unchanged(context, selection, colour):
        raise ShiftError("These geoms have that colour already; choose other 'degrees'.")
    return Tint(selection, False, colour)


@register_mode("appearance", "swap")
def swap(context: Context, geom_a: Any, geom_b: Any) -> Edit:
    """Blends the RGBA of each of two geoms with the other's; s is the other's share."""
    rows = [_geoms(context, "geom_a", geom_a), _geoms(context, "geom_b", geom_b)]
    if list(map(len, rows)) != [1, 1] or rows[0] == rows[1]:
        raise ShiftError("'geom_a' and 'geom_b' must each name one geom, and not the same one.")
    selection = _colours(context, rows[0] + rows[1])
    if any(context.strengths) and _unchanged(
        context, selection, _shown(context, selection.rows)[::-1, :3]
    ):
        raise ShiftError("These geoms have the same colour, so a swap changes nothing. Use tint.")
    return Swap(selection, False)


def _geoms(context: Context, key: str, index: Any) -> list[int]:
    if context.mj_model is None:
        raise ShiftError("It needs a MuJoCo task, and this task has no geoms.")
    return select_rows(context.mj_model, "geom", index, key)


def _chosen_geoms(context: Context, geom: Any, geoms: Any, prefix: Any) -> list[int]:
    selectors = {"geom_prefix": prefix, "geoms": geoms, "geom": geom}
    given = [name for name, value in selectors.items() if value is not None]
    if not given:
        raise ShiftError("Say which geoms to colour, with 'geom', 'geoms' or 'geom_prefix'.")
    for name in given[1:]:
        context.warn(f"{name!r} is ignored, because {given[0]!r} is given.")
    if prefix is None:
        return _geoms(context, given[0], selectors[given[0]])
    prefixes = prefix if isinstance(prefix, list | tuple) else [prefix]
    if not all(isinstance(part, str) for part in prefixes):
        raise ShiftError(f"'geom_prefix' must be text or a list of texts, not {prefix!r}.")
    every_geom = _geoms(context, "geom_prefix", "all")
    names, alpha = entity_names(context.mj_model, "geom"), _shown(context)[:, 3]
    opaque = [row for row in every_geom if np.float32(alpha[row]) > np.float32(_OPAQUE)]
    rows = [row for row in opaque if names[row].startswith(tuple(prefixes))]
    if not rows:
        choices = ", ".join(names[row] for row in opaque if names[row]) or "none"
        raise ShiftError(f"No opaque geom's name starts with {prefix!r}. Those named: {choices}.")
    return rows


def _colours(context: Context, rows: list[int]) -> Selection:
    selection = select(context, "geom_rgba", rows)
    check_selection(context, selection, rows)
    return selection


def _shown(context: Context, rows: Any = None) -> np.ndarray:
    model: Any = context.mj_model
    shown = shown_rgba(model.geom_rgba, model.geom_matid, model.mat_rgba, np)
    return shown if rows is None else shown[list(rows)]


def _unchanged(context: Context, selection: Selection, rgb: np.ndarray) -> bool:
    shown = _shown(context, selection.rows)[:, :3]
    recoloured = context.edited.model.get("geom_rgba", np.False_) & selection.slots[0].mask.array
    return not recoloured.any() and np.allclose(shown, rgb, atol=_SAME_COLOUR)


def _as_appearance(builder: Callable[..., Edit]) -> Callable[..., Edit]:
    @functools.wraps(builder)
    def build(context: Context, **params: Any) -> Edit:
        return builder(context, **params).replace(rereads=False)

    return build


for _mode, _builder in dynamics.EDITS.items():
    register_mode("appearance", _mode)(_as_appearance(_builder))

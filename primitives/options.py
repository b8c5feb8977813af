"""Reads a configuration dictionary, refusing unknown keys and unusable values."""

import difflib
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mjxshift_errors import suggestion
from primitives.errors import PrimitiveError


@dataclass(frozen=True)
class Options:
    """One dictionary with its defaults filled in. `kind` is its type name in lower case."""

    section: str
    kind: str
    values: Mapping[str, Any]

    def refusal(self, key: str, wanted: str) -> PrimitiveError:
        return PrimitiveError(
            f"{self.section}[{key!r}] is {self.values[key]!r}, but must be {wanted}."
        )

    def flag(self, key: str) -> bool:
        if not isinstance(self.values[key], bool | np.bool_):
            raise self.refusal(key, "True or False")
        return bool(self.values[key])

    def count(self, key: str, minimum: int) -> int:
        value = self.values[key]
        if not is_number(value) or value != int(value) or value < minimum:
            raise self.refusal(key, f"a whole number, {minimum} or more")
        return int(value)

    def number(self, key: str) -> float:
        if not is_number(self.values[key]):
            raise self.refusal(key, "a finite number")
        return float(self.values[key])

    def positive(self, key: str) -> float:
        if self.number(key) <= 0:
            raise self.refusal(key, "above 0")
        return self.number(key)

    def array(self, key: str, wanted: str) -> np.ndarray:
        """The value in float64, of any shape. It may hold infinities but no NaN."""
        try:
            array = np.array(self.values[key], np.float64)
        except (TypeError, ValueError):
            raise self.refusal(key, wanted) from None
        if np.isnan(array).any():
            raise self.refusal(key, wanted)
        return array

    def scalar_or_vector(self, key: str, size: int | None, each: str) -> np.ndarray:
        """One finite number, or `size` of them (any count if `size` is None)."""
        wanted = f"one finite number, or one per {each}" + (f" ({size})" if size else "")
        array = self.array(key, wanted)
        wrong_length = array.ndim == 1 and size is not None and array.size != size
        if array.ndim > 1 or wrong_length or not np.isfinite(array).all():
            raise self.refusal(key, wanted)
        return array


def is_number(value: object) -> bool:
    """Whether `value` is a finite real scalar. True and False do not count."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def read_options(
    section: str,
    given: Mapping[str, Any],
    type_key: str,
    defaults_by_kind: Mapping[str, Mapping[str, Any]],
) -> Options:
    """Checks the type name and the keys of `given`, which is left unchanged."""
    kinds = ", ".join(defaults_by_kind)
    if not isinstance(given, Mapping):
        raise PrimitiveError(
            f"{section} is {given!r}, but must be a dictionary with {type_key!r} ({kinds})."
        )
    if type_key not in given:
        typos = difflib.get_close_matches(type_key, [str(key) for key in given], n=1, cutoff=0.7)
        typo = f" Is {typos[0]!r} meant to be that key?" if typos else ""
        raise PrimitiveError(f"{section} has no {type_key!r}. Set it to one of: {kinds}.{typo}")

    kind = str(given[type_key]).lower()
    if kind not in defaults_by_kind:
        raise PrimitiveError(
            f"{section}[{type_key!r}] is {given[type_key]!r}, which is not available."
            f"{suggestion(kind, defaults_by_kind)} Choose one of: {kinds}."
        )

    defaults = defaults_by_kind[kind]
    for key in given:
        if key != type_key and key not in defaults:
            owners = " or ".join(repr(k) for k, keys in defaults_by_kind.items() if key in keys)
            remedy = (
                f" Remove it, or set {type_key} to {owners}."
                if owners
                else suggestion(str(key), defaults) or " Remove it."
            )
            raise PrimitiveError(
                f"{section} has the key {key!r}, which type {kind!r} does not take.{remedy} "
                f"Valid keys: {', '.join([type_key, *defaults])}."
            )
    return Options(section, kind, {**defaults, **given})

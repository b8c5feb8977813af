"""Checks the values that users type against the signature of the function they are for."""

import functools
import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, Union

import numpy as np

from mjxshift_errors import UsageError, unknown_name

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def read_arguments(
    function: Callable[..., Any], given: Mapping[str, Any], kind: str, skip: int = 0
) -> dict[str, Any]:
    """Returns `given`, converted to the annotated types of `function`'s parameters.

    The first `skip` parameters are the caller's to fill. `kind` names an argument in messages.
    A function's `remedies`, if it has any, say what to do about names that it does not take.
    """
    is_plain = inspect.isfunction(function) or inspect.isclass(function)
    signature = (_signature if is_plain else _signature.__wrapped__)(function)
    parameters = dict(list(signature.parameters.items())[skip:])
    for name in given:
        if name not in parameters:
            remedy = getattr(function, "remedies", {}).get(name, "")
            raise UsageError(unknown_name(kind, name, parameters, remedy))
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise UsageError(f"The {kind} {name!r} is required.")
    return {name: convert(name, v, parameters[name].annotation) for name, v in given.items()}


@functools.lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """A sweep reads the same few signatures thousands of times."""
    return inspect.signature(function, eval_str=True)


def convert(name: str, value: Any, annotation: Any) -> Any:
    """Returns `value` as a float, int, bool, str, `Literal`, float array or a union of those.

    A quoted number counts as that number. Any other annotation takes the value as it is.
    """
    options, expected = union_members(annotation), []
    for option in options:
        if typing.get_origin(option) is Literal:
            if isinstance(value, str) and value in typing.get_args(option):
                return value
            if isinstance(value, str) and len(options) == 1:
                raise UsageError(unknown_name(name, value, typing.get_args(option)))
            expected += [repr(choice) for choice in typing.get_args(option)]
        elif option in _READERS:
            read, description = _READERS[option]
            try:
                return read(value)
            except (TypeError, ValueError, OverflowError):
                expected.append(description)
        else:
            return value
    raise UsageError(f"{name!r} must be {' or '.join(expected)}, not {value!r}.")


def union_members(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _number(value: Any) -> float:
    if isinstance(value, bool | np.bool_) or np.ndim(value) != 0:
        raise TypeError
    number = float(value)
    if math.isnan(number) or abs(number) > _LARGEST_FLOAT32:
        raise ValueError
    return number


def _integer(value: Any) -> int:
    number = _number(value)
    if not number.is_integer():
        raise ValueError
    return int(value) if isinstance(value, numbers.Integral) else int(number)


def _array(value: Any) -> np.ndarray:
    entries = np.asarray(value, dtype=object)
    return np.reshape([_number(entry) for entry in entries.flat], entries.shape)


def _exactly(*accepted: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not isinstance(value, accepted):
            raise TypeError
        return value

    return read


_READERS: dict[Any, tuple[Callable[[Any], Any], str]] = {
    float: (_number, "a finite number"),
    int: (_integer, "a whole number"),
    np.ndarray: (_array, "a finite number or a list of them"),
    bool: (_exactly(bool, np.bool_), "true or false"),
    str: (_exactly(str), "text"),
    types.NoneType: (_exactly(types.NoneType), "null"),
}

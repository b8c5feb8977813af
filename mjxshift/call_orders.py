"""Lets a function also take its arguments in the order of the library that it stands in for."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from mjxshift.errors import UsageError

_F = TypeVar("_F", bound=Callable[..., Any])


def also_in_order(
    shared: int, names: Sequence[str], is_meant: Callable[..., bool]
) -> Callable[[_F], _F]:
    """After the first `shared` arguments, the others are `names` if `is_meant` says so of them.

    `is_meant` takes those other positional arguments, of which there is one or more, as a tuple,
    and the keywords as a dict.
    """

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def call(*given: Any, **keywords: Any) -> Any:
            rest = given[shared:]
            if not (rest and is_meant(rest, keywords)):
                return function(*given, **keywords)
            moved = dict(zip(names, rest, strict=False))
            if len(rest) > len(names) or moved.keys() & keywords.keys():
                raise UsageError(
                    f"{function.__qualname__.removesuffix('.__init__')} takes each of "
                    f"{', '.join(names)} once, in that order or by name."
                )
            return function(*given[:shared], **moved, **keywords)

        return cast(_F, call)

    return decorate

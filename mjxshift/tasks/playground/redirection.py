"""Leads a library's functions elsewhere, for one thread and for as long as a block runs."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

Function = Callable[..., Any]

LOCK = threading.RLock()
"""Held while a module is changed, so that two threads never restore each other's changes."""
_thread = threading.local()


@contextlib.contextmanager
def redirected(
    replacements: Mapping[Function, Function], modules: Iterable[ModuleType]
) -> Iterator[None]:
    """Replaces the functions under whatever names `modules` have for them.

    Other threads still get the originals, and so do the replacements themselves and whoever keeps
    a reference beyond the block.
    """

    def switch(original: Function) -> Function:
        @functools.wraps(original)
        def call(*arguments: Any, **named: Any) -> Any:
            if getattr(_thread, "replacements", None) is not replacements:
                return original(*arguments, **named)
            with _in_force(None):
                return replacements[original](*arguments, **named)

        return call

    switches = {id(original): switch(original) for original in replacements}
    with LOCK, _in_force(replacements), contextlib.ExitStack() as undo:
        for module in modules:
            for name, value in list(vars(module).items()):
                if id(value) in switches:
                    undo.enter_context(replaced(module, name, switches[id(value)]))
        yield


@contextlib.contextmanager
def replaced(module: ModuleType, name: str, value: Any) -> Iterator[None]:
    with LOCK:
        original = getattr(module, name)
        setattr(module, name, value)
        try:
            yield
        finally:
            setattr(module, name, original)


@contextlib.contextmanager
def _in_force(replacements: Mapping[Function, Function] | None) -> Iterator[None]:
    before = getattr(_thread, "replacements", None)
    _thread.replacements = replacements
    try:
        yield
    finally:
        _thread.replacements = before

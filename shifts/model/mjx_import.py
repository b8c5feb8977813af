"""MJX, imported in silence and without loading what only some models need.

Without Warp, MJX prints two lines. With it, MJX loads Warp and parses all its kernels, which
takes longer than a whole evaluation. Its mesh libraries take a second more. Here each waits until
something uses it.
"""

import contextlib
import importlib.util
import io
import pkgutil
import sys
import types
from collections.abc import Iterator
from typing import Any

_MUJOCO_WARP = "mujoco.mjx.third_party.mujoco_warp"
_SELDOM_USED = ("trimesh", "scipy.spatial", "mujoco.introspect")


class _Deferred(types.ModuleType):
    """Stands for the object of this dotted name, and imports it when an attribute is read."""

    waiting = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if _Deferred.waiting:
            return _Deferred(f"{self.__name__}.{name}")
        return getattr(pkgutil.resolve_name(self.__name__), name)


@contextlib.contextmanager
def _deferred() -> Iterator[None]:
    unloaded = "warp" not in sys.modules and importlib.util.find_spec("warp") is not None
    names = ["warp", _MUJOCO_WARP, f"{_MUJOCO_WARP}._src"] if unloaded else []
    names += [name for name in _SELDOM_USED if name not in sys.modules]
    sys.modules.update({name: _Deferred(name) for name in names})
    _Deferred.waiting = True
    try:
        yield
    finally:
        _Deferred.waiting = False
        for name in names:
            del sys.modules[name]


with contextlib.redirect_stdout(io.StringIO()), _deferred():
    from mujoco import mjx

__all__ = ["mjx"]

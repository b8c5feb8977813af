"""How an RL policy holds up when the world shifts.

Each name in `__init__.pyi` is imported when it is first used, so the command starts without JAX.
"""

import ast
import importlib.util
from pathlib import Path
from typing import Any

from mjxshift.adapters.registration import register_with_gymnasium
from mjxshift.forks import watch_for_forks

__version__ = "0.2.0"

_HOMES = {
    alias.name: str(statement.module)
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}

__all__ = sorted(_HOMES)


def _refuse_shadows() -> None:
    """Python looks beside the user's script first, where `shifts.py` is a natural name."""
    for name in ("shifts", "primitives"):
        found = getattr(importlib.util.find_spec(name), "origin", None)
        ours = Path(__file__).parents[1] / name / "__init__.py"
        if found and Path(found).resolve() != ours.resolve():
            raise ImportError(f"{found} shadows mjxshift's package {name!r}. Rename it.")


_refuse_shadows()


def __getattr__(name: str) -> Any:
    if name == "envs":
        # Fancy Gym's scripts reach its wrappers through this name, without importing it.
        return importlib.import_module(f"{__name__}.envs")
    if name not in _HOMES:
        raise AttributeError(f"module 'mjxshift' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


register_with_gymnasium()
watch_for_forks()

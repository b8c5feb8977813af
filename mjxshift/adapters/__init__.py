"""Gymnasium environments, around native and hosted tasks."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Gives `get_adapter` where RobustRLlib has it, without loading JAX for the registration."""
    if name != "get_adapter":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mjxshift.adapters.parameters import get_adapter

    return get_adapter

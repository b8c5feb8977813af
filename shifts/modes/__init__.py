"""The built-in modes. The module of each target registers its own when it is imported."""

import importlib

from shifts.registry import MODES

_MODULES = "action actuator dynamics appearance latency observation push reward tilts transition"
for _name in _MODULES.split():
    importlib.import_module(f"{__name__}.{_name}")

BUILT_IN = tuple(builder for modes in MODES.values() for builder in modes.values())

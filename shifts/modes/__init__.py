"""The built-in modes. The module of each target registers its own when it is imported."""

import importlib

from shifts.registry import MODES

for _name in "action dynamics appearance latency observation push reward tilts transition".split():  # noqa: SIM905
    importlib.import_module(f"{__name__}.{_name}")

BUILT_IN = tuple(builder for modes in MODES.values() for builder in modes.values())

"""Shifts as pure functions on MJX pytrees. This package knows no task and no engine."""

from shifts import draws
from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.drive import Drive
from shifts.errors import NeedsActor, ShiftError, ShiftWarning
from shifts.model.fields import Writes
from shifts.model.parameters import Parameter, register_parameter
from shifts.pytree import static
from shifts.registry import register_mode
from shifts.spec import ShiftSpec, is_attack
from shifts.stack import Stack
from shifts.stack_builder import build_stack
from shifts.standalone import build

__all__ = [
    "Context",
    "Drive",
    "Frame",
    "NeedsActor",
    "Parameter",
    "Shift",
    "ShiftError",
    "ShiftSpec",
    "ShiftWarning",
    "SignalShift",
    "Stack",
    "Writes",
    "build",
    "build_stack",
    "draws",
    "is_attack",
    "register_mode",
    "register_parameter",
    "static",
]

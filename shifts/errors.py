"""What a mistake in a shift list raises."""

from mjxshift_errors import UsageError, unknown_name

__all__ = ["NeedsActor", "ShiftError", "ShiftWarning", "UnknownParameter", "unknown_name"]


class ShiftError(UsageError):
    """A shift is malformed, or the task cannot take it. This is a `mjxshift.UsageError`.

    One error names every faulty shift of a list by its position, with the nearest valid name.
    """


class NeedsActor(ShiftError):
    """An attack has no differentiable policy to attack, and nothing else is wrong."""


class UnknownParameter(ShiftError):
    """An edit names a parameter that the task does not have, and nothing else is wrong."""


class ShiftWarning(UserWarning):
    """A shift is valid but probably does not do what its author expects."""

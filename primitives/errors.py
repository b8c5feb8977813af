"""The one exception this package raises."""

from mjxshift_errors import UsageError


class PrimitiveError(UsageError):
    """A `ValueError` for an unknown key, a wrong shape or an impossible combination."""

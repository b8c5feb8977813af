"""The one exception this package raises."""

from mjxshift_errors import UsageError


class PrimitiveError(UsageError):
    """A configuration or an argument that cannot work. The message names cause and remedy."""

"""The one exception this package raises."""


class PrimitiveError(ValueError):
    """A configuration or an argument that cannot work. The message names cause and remedy."""

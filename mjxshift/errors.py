"""The error for a user's mistake. It loads nothing heavy, so the command line starts fast."""


class UsageError(ValueError):
    """Something asked for cannot be done as given. The message names the cause and the remedy."""

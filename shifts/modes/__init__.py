"""The built-in modes. The module of each target registers its own when it is imported."""

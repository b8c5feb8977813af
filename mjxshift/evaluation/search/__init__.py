"""Where a policy breaks, and where it does worst."""

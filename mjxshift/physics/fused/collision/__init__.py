"""Which geoms touch, and where."""

"""The `mjx` engine: MJX in its JAX and Warp implementations, for any device."""

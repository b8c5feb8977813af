"""An `Env` in, an `Env` out; and the `Env` that runs a task under shifts."""

"""An environment in, an environment out."""

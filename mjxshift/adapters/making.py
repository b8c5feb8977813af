"""The path by which saved Gymnasium specs name `make_vec`."""

from mjxshift.adapters.make import make_vec

__all__ = ["make_vec"]

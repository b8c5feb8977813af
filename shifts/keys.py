"""Random keys, in the one form that episodes keep them."""

import chex
import jax


def key_data(key: jax.Array) -> jax.Array:
    """Returns one typed or raw key as two uint32, which convert to NumPy like any other leaf."""
    data = jax.random.key_data(key)
    chex.assert_shape(data, (2,), custom_message="expected one key; use jax.vmap for a batch")
    return data

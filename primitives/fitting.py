"""Fits the parameters of any primitive to a demonstration."""

import jax
import jax.numpy as jnp

from primitives.arrays import Values, as_floats
from primitives.errors import PrimitiveError
from primitives.generator import Generator
from primitives.options import is_number


def fit(
    generator: Generator,
    positions: Values,
    init_pos: Values,
    init_vel: Values,
    init_time: Values = 0.0,
    *,
    timing: Values | None = None,
    ridge: float = 0.0,
) -> jax.Array:
    """Returns the (num_params,) parameters whose plan is nearest `positions` in least squares.

    Args:
        generator: Any primitive.
        positions: (T, D), the demonstration at `generator.times(init_time)`.
        init_pos: (D,), as for the generator.
        init_vel: (D,), as for the generator.
        init_time: Seconds, as for the generator.
        timing: Values for the learned timing entries, which are held and not fitted. The default
            is the configured timing.
        ridge: The weight of the squared parameters against the summed squared position errors.
    """
    if not is_number(ridge) or ridge < 0:
        raise PrimitiveError(f"ridge is {ridge!r}, but must be a number, 0 or more.")
    dimensions, block_size = generator.action_dim, generator.block_size
    demonstration = as_floats(
        "positions",
        positions,
        (generator.num_steps, dimensions),
        "one row for each of generator.times(), so resample the demonstration at those times",
    )
    timing_entries = generator.timing_entries(timing)

    def plan(block: jax.Array, init_pos: Values, init_vel: Values) -> jax.Array:
        params = jnp.concatenate([timing_entries, jnp.tile(block, dimensions)])
        return generator(params, init_pos, init_vel, init_time)[0]

    # At fixed timing every primitive is linear in its block and its starting state, and treats
    # all dimensions alike. So the plans of unit blocks from rest are the design matrix.
    rest = jnp.zeros(dimensions)
    design = jax.vmap(lambda block: plan(block, rest, rest)[:, 0], out_axes=1)(jnp.eye(block_size))
    target = demonstration - plan(jnp.zeros(block_size), init_pos, init_vel)

    design = jnp.vstack([design, ridge**0.5 * jnp.eye(block_size)])
    target = jnp.vstack([target, jnp.zeros((block_size, dimensions))])
    # A DMP's goal moves the plan thousands of times as far as its last weight does. Without equal
    # column sizes, float32 would discard such weights as noise.
    sizes = jnp.linalg.norm(design, axis=0)
    sizes = jnp.maximum(sizes, jnp.finfo(sizes.dtype).eps * sizes.max())
    sizes = jnp.where(sizes > 0, sizes, 1.0)
    blocks = jnp.linalg.lstsq(design / sizes, target)[0].T / sizes
    return jnp.concatenate([timing_entries, blocks.ravel()])

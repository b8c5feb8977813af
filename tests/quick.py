"""For programs that take far longer to compile than to run."""

import functools

import jax
import pytest

jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture(scope="module", autouse=True)
def unoptimised():
    """A module that imports this has the same for the programs that the library compiles."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)

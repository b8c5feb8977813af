"""For programs that take far longer to compile than to run."""

import functools

import jax
import pytest

UNOPTIMISED = {"xla_backend_optimization_level": 0}
# XLA's older emitters halve the time again. JAX 0.11 no longer has them.
QUICKEST = UNOPTIMISED | (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
)

jit = functools.partial(jax.jit, compiler_options=UNOPTIMISED)


@pytest.fixture(scope="module", autouse=True)
def unoptimised():
    """A module that imports this has the same for the programs that the library compiles."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)

"""Every import is checked by playing random observations to the JAX policy and to its source.

The observations have sizes from 0.01 to 10, and a policy with memory plays six steps in a row. For
95% of the observations the two outputs must agree to a thousandth of their size, or to 3% for a
model in float16. A source that gives NaN for nearly all of them is refused.

An ONNX model is compared with ONNX Runtime, on observations that are drawn around the mean of its
normaliser. Where ONNX Runtime lacks an operator for the model's number type, ONNX's reference
implementation stands in.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.policy import Policy
from shifts.draws import KEY_SHAPE

EPISODES, STEPS = 8, 6
SAMPLE = 3
"""An episode of `probes` with observations of both signs and of a middling size."""
# Float32 sums in another order differ by about 1e-6; a wrong operator is off by order one.
TOLERANCE, HALF_TOLERANCE = 1e-3, 3e-2
# Rounding may tip a choice between two scores that are all but equal.
_AGREEING = 0.95
_SMALLEST = 1e-2
"""Smaller outputs count as this large, for they may be what is left of larger numbers."""


def probes(shapes: Any, episodes: int = EPISODES, steps: int = STEPS) -> Any:
    """Returns observations of (episodes, steps, ...), whose size grows from 0.01 to 10.

    Every fourth is positive. Whole numbers are 0 or 1, which any discrete space has; bytes are any.
    """
    random = np.random.default_rng(0)

    def drawn(like: Any) -> np.ndarray:
        shape = (episodes, steps, *like.shape)
        if not jnp.issubdtype(like.dtype, jnp.floating):
            values = random.integers(256 if like.dtype == np.uint8 else 2, size=shape)
            return values.astype(like.dtype)
        noise = (random.normal(size=shape).T * np.geomspace(0.01, 10, episodes)).T
        noise[::4] = np.abs(noise[::4])
        return noise.astype(np.float32)

    return jax.tree.map(drawn, shapes)


def one_by_one(observations: Any) -> list[list[Any]]:
    """Returns `probes` as a list of episodes, each a list of single observations."""
    episodes, steps = jax.tree.leaves(observations)[0].shape[:2]

    def at(*index: int) -> Any:
        return jax.tree.map(lambda part: np.array(part[index]), observations)

    return [[at(episode, step) for step in range(steps)] for episode in range(episodes)]


def actions_on(policy: Policy, observations: Any) -> jax.Array:
    """Plays `probes`, with the memory carried along. Returns (episodes, steps, ...)."""
    key = jnp.zeros(KEY_SHAPE.shape, KEY_SHAPE.dtype)

    def step(memory: Any, obs: Any) -> tuple[Any, Any]:
        action, after = policy.act(obs, memory, key)
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, memory), action

    def episode(seen: Any) -> Any:
        return jax.lax.scan(step, jax.tree.map(jnp.asarray, policy.start(key)), seen)[1]

    with jax.default_matmul_precision("highest"):
        return jax.jit(jax.vmap(episode))(observations)


def check_same(found: Any, expected: Any, problem: str, tolerance: float = TOLERANCE) -> None:
    """Takes outputs of (episodes, steps, ...). `problem` is the error, with a place for the gap."""
    rows = np.prod(np.shape(expected)[:2])
    found, expected = (np.asarray(x, float).reshape(rows, -1) for x in (found, expected))
    errors = _errors(found, expected) if found.shape == expected.shape else np.ones(rows)
    if np.isnan(errors).mean() > 0.9:
        raise UsageError(
            "The policy gives NaN or infinity for nearly all observations. Check its weights and "
            "its statistics."
        )
    if not (worst := np.nanquantile(errors, _AGREEING, method="higher")) < tolerance:
        raise UsageError(problem.format(f"{worst:.2g} of their size"))


def _errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns each row's relative error; NaN where both agree that it has no meaning."""
    is_finite = np.isfinite(expected)
    is_alike = (np.isfinite(found) == is_finite).all(1)
    is_void = np.isnan(expected).any(1) | ~is_finite.any(1)
    found, expected = (np.where(np.isfinite(x), x, 0) for x in (found, expected))
    # Rounding follows the size of the whole output, also in an entry that is near zero.
    size = np.abs(expected).max(1)
    error = np.abs(found - expected).max(1) / (size + np.median(size) + _SMALLEST)
    return np.select([~is_alike, is_void], [1, np.nan], error)

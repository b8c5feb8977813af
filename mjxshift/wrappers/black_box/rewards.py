"""Turns the rewards of the steps that a plan has run into one."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError, unknown_name

# `evaluate` and the learners read one value of these for each black-box step.
SUMMARIES: dict[str, Callable[[Any], Any]] = {
    "success": lambda steps: steps.max(0),
    "is_success": lambda steps: steps.max(0),
    "cost": lambda steps: steps.sum(0),
}

# Each takes `xp`, the rewards and which of them count, of which there is at least one.
_NAMED: dict[str, Callable[[Any, Any, Any], Any]] = {
    "sum": lambda xp, rewards, ran: xp.sum(rewards, where=ran),
    "mean": lambda xp, rewards, ran: xp.mean(rewards, where=ran),
    "min": lambda xp, rewards, ran: xp.min(rewards, where=ran, initial=np.inf),
    "max": lambda xp, rewards, ran: xp.max(rewards, where=ran, initial=-np.inf),
    "last": lambda xp, rewards, ran: rewards[ran.sum() - 1],
}
_FUNCTIONS = {
    function: name
    for name, built_in in {"sum": sum, "mean": np.mean, "min": min, "max": max}.items()
    for function in (built_in, getattr(np, name), getattr(jnp, name))
}


class Aggregation:
    """`choice` is a name, or any function from a vector of rewards to a number."""

    def __init__(self, choice: Any) -> None:
        choice = next((name for known, name in _FUNCTIONS.items() if known is choice), choice)
        self._function = choice if callable(choice) else None
        if self._function is None:
            if not isinstance(choice, str) or choice not in _NAMED:
                refusal = unknown_name("reward_aggregation", choice, _NAMED)
                raise UsageError(f"{refusal} A function of the rewards also works.")
            self._named = _NAMED[choice]

    def on_host(self, rewards: np.ndarray) -> float:
        if self._function is None:
            return float(self._named(np, rewards, np.ones(len(rewards), bool)))
        return float(_one_number(self._function(rewards)))

    def __call__(self, rewards: jax.Array, length: jax.Array) -> jax.Array:
        """Aggregates the first `length` of the (T,) `rewards`; none of them give 0."""
        count = jnp.maximum(length, 1)
        if self._function is None:
            result = self._named(jnp, rewards, jnp.arange(len(rewards)) < count)
        elif self._returns_jax_arrays(len(rewards)):
            # JAX may deadlock inside a callback, so each possible length gets a branch.
            lengths = range(1, len(rewards) + 1)
            branches = [functools.partial(self._of_first, n) for n in lengths]
            result = jax.lax.switch(count - 1, branches, rewards)
        else:
            shape = jax.ShapeDtypeStruct((), rewards.dtype)
            result = jax.pure_callback(
                self._of_batch, shape, rewards, count, vmap_method="broadcast_all"
            )
        return jnp.where(length > 0, result, 0.0)

    def _returns_jax_arrays(self, size: int) -> bool:
        assert self._function is not None
        return isinstance(_one_number(self._function(np.ones(size))), jax.Array)

    def _of_first(self, count: int, rewards: jax.Array) -> jax.Array:
        assert self._function is not None
        return jnp.asarray(self._function(rewards[:count]), rewards.dtype)

    def _of_batch(self, rewards: Any, counts: Any) -> np.ndarray:
        rewards, counts = np.asarray(rewards), np.asarray(counts)
        results = [self.on_host(rewards[i][: counts[i]]) for i in np.ndindex(counts.shape)]
        return np.asarray(results, rewards.dtype).reshape(counts.shape)


def _one_number(result: Any) -> Any:
    if result is None or np.ndim(result) != 0:
        raise UsageError(
            f"reward_aggregation must return one number, not something of shape {np.shape(result)}."
        )
    return result

"""What a policy is, and the helpers for one with memory or with a key."""

import reprlib
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.spaces import shapes_in
from mjxshift.errors import UsageError
from shifts.pytree import PyTreeNode, static


class Policy(PyTreeNode):
    """Acts in one episode. Weights are leaves, so policies of one shape share a compilation.

    A subclass without memory or randomness defines `__call__`; any other, `act` and `start`.
    """

    def __call__(self, obs: Any) -> Any:
        raise UsageError(f"A {type(self).__name__} needs its memory or a key: call `act`.")

    def start(self, key: jax.Array) -> Any:
        """Returns the memory with which an episode begins."""
        return ()

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        """Returns the action and the next memory. `key` differs at every step."""
        return self(obs), memory

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> "Policy":
        """Returns the policy ready for a task with these spaces, or raises `UsageError`."""
        return self

    @property
    def actor(self) -> Callable[[Any], Any] | None:
        """The differentiable function that an attack aims at; None if there is none."""
        return self if type(self).__call__ is not Policy.__call__ else None


PolicyLike = Policy | Callable[[Any], Any]


class _Opaque:
    """A callable that JAX can compare, though it may be an object that holds arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and self.function is other.function


class FunctionPolicy(Policy):
    function: Callable[[Any], Any] = static()

    def __call__(self, obs: Any) -> Any:
        return self.function(obs)


class ConstantPolicy(Policy):
    """Always the same action, such as the parameters of a movement primitive."""

    action: Any

    def __call__(self, obs: Any) -> Any:
        return self.action


class KeyedPolicy(Policy):
    function: Callable[[Any, jax.Array], Any] = static()

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        return self.function(obs, key), memory


class MemoryPolicy(Policy):
    function: Callable[..., tuple[Any, Any]] = static()
    takes_key: bool = static()
    initial: Any

    def start(self, key: jax.Array) -> Any:
        return self.initial

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        return self.function(obs, memory, key) if self.takes_key else self.function(obs, memory)


def with_key(function: Callable[[Any, jax.Array], Any]) -> Policy:
    """Makes a policy of `function(obs, key) -> action`."""
    return KeyedPolicy(_Opaque(function))


def with_memory(
    function: Callable[..., tuple[Any, Any]], initial: Any, key: bool = False
) -> Policy:
    """Makes a policy of `function(obs, memory) -> (action, memory)`.

    Every episode begins with the memory `initial`. With `key`, a key is the third argument.
    """
    return MemoryPolicy(_Opaque(function), key, initial)


def as_policy(policy: Any) -> Policy:
    """Takes a `Policy`, a JAX function, a PyTorch or Stable-Baselines3 model, or one action."""
    if isinstance(policy, Policy):
        return policy
    # The module of host policies builds on this one.
    from mjxshift.policies.host import host_policy, is_host_model

    if is_host_model(policy):
        return host_policy(policy)
    if callable(policy):
        return FunctionPolicy(_Opaque(policy))
    if isinstance(policy, np.ndarray | jax.Array | list | tuple):
        return ConstantPolicy(jnp.asarray(policy))
    shown = reprlib.repr(policy)
    raise UsageError(f"A policy is a function from an observation to an action, not {shown}.")


def fitted_policy(policy: Any, observations: gymnasium.Space, actions: gymnasium.Space) -> Policy:
    """Returns `policy` as a `Policy` that is known to run on these spaces."""
    fitted = as_policy(policy).fitted(observations, actions)
    expected, key = shapes_in(actions), jax.ShapeDtypeStruct((2,), np.uint32)

    def first_step(obs: Any, key: jax.Array) -> tuple[Any, Any, Any]:
        memory = jax.tree.map(jnp.asarray, fitted.start(key))
        action, after = fitted.act(obs, memory, key)
        return action, memory, after

    try:
        action, memory, after = jax.eval_shape(first_step, shapes_in(observations), key)
    except UsageError:
        raise
    except jax.errors.JAXTypeError as error:
        raise UsageError(
            "The policy is not a JAX function. Write it with jax.numpy or, if it works on NumPy "
            f"batches, wrap it in mjxshift.host_policy. JAX says: {str(error).splitlines()[0]}"
        ) from error
    except Exception as error:
        raise UsageError(
            f"The policy fails on this task's observations, {observations}: {error}. A policy "
            "that is no JAX function needs mjxshift.host_policy; one that takes a key or a memory "
            "needs mjxshift.with_key or with_memory."
        ) from error
    found = getattr(action, "shape", None)
    if found != expected.shape:
        raise UsageError(
            f"The policy returns {type(action).__name__ if found is None else f'the shape {found}'}"
            f", but this task's action has the shape {expected.shape}."
        )
    if _is_cut(action, expected):
        warnings.warn(
            "The policy returns fractions, and this task's actions are whole numbers: 0.9 acts as "
            "0. Round them, or take an argmax.",
            stacklevel=2,
        )
    check_memory(memory, after)
    return fitted


def check_memory(given: Any, returned: Any) -> None:
    """A compiled loop keeps the memory in the form that it begins with."""
    shapes = [jax.tree.map(np.shape, memory) for memory in (given, returned)]
    if shapes[0] != shapes[1]:
        raise UsageError(
            f"The policy must return a memory of the shape that it is given, {shapes[0]}, not "
            f"{shapes[1]}. Give it an initial memory of that shape."
        )
    if any(jax.tree.leaves(jax.tree.map(_is_cut, returned, given))):
        raise UsageError(
            "The policy's memory begins as whole numbers and then holds fractions. Begin it with "
            "floats, such as 0.0."
        )


def _is_cut(value: Any, kept_as: Any) -> bool:
    is_float = [jnp.issubdtype(jnp.result_type(x), jnp.floating) for x in (value, kept_as)]
    return is_float[0] and not is_float[1]

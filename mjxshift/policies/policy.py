"""What a policy is, and the helpers for one with memory or with a key."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.references import is_instance
from shifts.pytree import ByIdentity, PyTreeNode, static


class Policy(PyTreeNode):
    """The base class of policies. A policy chooses the actions of one episode.

    You seldom need a subclass, because a plain JAX function from an observation to an action is
    taken wherever a policy is. So are a Flax NNX module or a method of one, which run in evaluation
    mode, and an array, which is a constant action such as the parameters of a movement primitive.

    A subclass without memory or randomness defines `__call__`. Any other defines `act` and `start`.
    Its fields are the leaves of a JAX pytree, so policies that differ only in their weights share a
    compilation.
    """

    def __call__(self, obs: Any) -> Any:
        """Returns the action for one observation."""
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
    """Makes a policy that can draw random numbers. It cannot be attacked.

    Args:
        function: a JAX function `function(obs, key) -> action` for one episode. It gets another
            random key at every step.
    """
    return KeyedPolicy(ByIdentity(for_evaluation(function)))


def with_memory(
    function: Callable[..., tuple[Any, Any]], initial: Any, key: bool = False
) -> Policy:
    """Makes a policy that remembers something from step to step. It cannot be attacked.

    Args:
        function: a JAX function `function(obs, memory) -> (action, memory)` for one episode. It
            must return a memory of the shape that it is given.
        initial: the memory with which every episode begins, as an array or a pytree of arrays.
        key: whether `function` takes a random key as its third argument.
    """
    return MemoryPolicy(ByIdentity(for_evaluation(function)), key, initial)


def for_evaluation(function: Any) -> Any:
    """Returns a Flax NNX module, or a method of one, in evaluation mode; the user's keeps its own.

    The copy shares the weights, so it follows their training.
    """
    module = function.__self__ if inspect.ismethod(function) else function
    if not is_instance(module, "flax.nnx:Module"):
        return function
    from flax import nnx

    copy = nnx.clone(module, variables=False)
    copy.eval()
    return copy if module is function else getattr(copy, function.__name__)


def check_memory(given: Any, returned: Any) -> None:
    """A compiled loop keeps the memory in the form that it begins with."""
    shapes = [jax.tree.map(np.shape, memory) for memory in (given, returned)]
    if shapes[0] != shapes[1]:
        raise UsageError(
            f"The policy must return a memory of the shape that it is given, {shapes[0]}, not "
            f"{shapes[1]}. Give it an initial memory of that shape."
        )
    if any(jax.tree.leaves(jax.tree.map(loses_fractions, returned, given))):
        raise UsageError(
            "The policy's memory begins as whole numbers and then holds fractions. Begin it with "
            "floats, such as 0.0."
        )


def loses_fractions(value: Any, kept_as: Any) -> bool:
    is_float = [jnp.issubdtype(jnp.result_type(x), jnp.floating) for x in (value, kept_as)]
    return is_float[0] and not is_float[1]

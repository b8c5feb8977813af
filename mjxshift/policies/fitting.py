"""Turns what a user gives as a policy into a `Policy` that is known to run on a task."""

import reprlib
import warnings
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.actions import FRACTIONS
from mjxshift.policies.converting import ConvertiblePolicy, convertible
from mjxshift.policies.entries import (
    NAME_ONE,
    check_entry,
    entries_of,
    entry_of,
    input_size,
    listed,
    with_entry,
)
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.host import HostPolicy, host_policy, is_host_model
from mjxshift.policies.policy import (
    ConstantPolicy,
    FunctionPolicy,
    Policy,
    check_memory,
    for_evaluation,
    loses_fractions,
)
from mjxshift.policies.recorded_spaces import SAME_TASK
from mjxshift.policies.training_wrappers import check_alterations
from shifts.draws import KEY_SHAPE
from shifts.pytree import ByIdentity
from shifts.spaces import flat_size, shapes_in


def as_policy(policy: Any) -> Policy:
    """Takes a `Policy`, a JAX function, a PyTorch or Stable-Baselines3 model, or one action."""
    if isinstance(policy, Policy):
        return policy
    if is_host_model(policy):
        return convertible(policy, host_policy(policy))
    if callable(policy):
        return FunctionPolicy(ByIdentity(for_evaluation(policy)))
    if isinstance(policy, np.ndarray | jax.Array | list | tuple):
        return ConstantPolicy(jnp.asarray(policy))
    shown = reprlib.repr(policy)
    raise UsageError(f"A policy is a function from an observation to an action, not {shown}.")


def fitted_to_env(policy: Any, env: Any) -> Policy:
    """`fitted_policy` for a pure or a hosted environment, whose wrappers are checked too."""
    policy = as_policy(policy)
    host = policy.host if isinstance(policy, ConvertiblePolicy) else policy
    if isinstance(host, HostPolicy) and host.model is not None:
        check_alterations(host.model.alterations(), env)
    return fitted_policy(policy, env.observation_space, env.action_space)


def fitted_policy(policy: Any, observations: gymnasium.Space, actions: gymnasium.Space) -> Policy:
    """Returns `policy` as a `Policy` that is known to run on these spaces.

    One that does not run on a dict observation as a whole gets the only entry that it runs on.
    """
    policy = as_policy(policy)
    if entry := entry_of(policy):
        check_entry(entry, observations)
    try:
        return _checked(policy, observations, actions)
    except UsageError as error:
        if entries_of(policy) or not isinstance(observations, gymnasium.spaces.Dict):
            raise
        entry = _only_entry(policy, observations, actions, error)
    return _checked(with_entry(policy, entry), observations, actions)


def _only_entry(
    policy: Policy, observations: gymnasium.spaces.Dict, actions: gymnasium.Space, error: UsageError
) -> str:
    """Goes by the policy's size or, where it holds code, by trying. `error` is the whole dict's."""

    def takes(entry: str) -> bool:
        if size is not None:
            return flat_size(observations[entry]) == size
        try:
            with warnings.catch_warnings(action="ignore"):
                _checked(with_entry(policy, entry), observations, actions)
        except UsageError:
            return False
        return True

    size, entries = input_size(policy), observations.spaces
    possible = {name: space for name, space in entries.items() if takes(name)}
    if len(possible) == 1:
        return next(iter(possible))
    if possible:
        raise UsageError(
            "The policy takes one array, and fits several entries of this task's observation: "
            f"{listed(possible)}. {NAME_ONE}"
        ) from None
    if isinstance(policy, GraphPolicy):
        raise UsageError(
            f"The policy takes one array of {size} numbers, and no entry of this task's "
            f"observation has that size: {listed(entries)}. {SAME_TASK}"
        ) from None
    if size != flat_size(observations):
        error.args = (f"{error} Nor does it fit a single entry: {listed(entries)}.",)
    raise error


def _checked(policy: Policy, observations: gymnasium.Space, actions: gymnasium.Space) -> Policy:
    fitted = policy.fitted(observations, actions)
    expected = shapes_in(actions)

    def first_step(obs: Any, key: jax.Array) -> tuple[Any, Any, Any]:
        memory = jax.tree.map(jnp.asarray, fitted.start(key))
        action, after = fitted.act(obs, memory, key)
        return action, memory, after

    try:
        action, memory, after = jax.eval_shape(first_step, shapes_in(observations), KEY_SHAPE)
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
        returned = type(action).__name__ if found is None else f"the shape {found}"
        raise UsageError(
            f"The policy returns {returned}, but this task's action has the shape {expected.shape}."
        )
    # A host policy's floats say nothing, so it looks at each action instead.
    if loses_fractions(action, expected) and not isinstance(fitted, HostPolicy):
        warnings.warn(FRACTIONS, stacklevel=2)
    check_memory(memory, after)
    return fitted

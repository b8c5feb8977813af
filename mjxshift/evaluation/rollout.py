"""One episode as a scan."""

import os
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.env import Env, Start
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from mjxshift.errors import UsageError, interruptible
from mjxshift.files import PathLike
from mjxshift.policies.actions import action_filter, legal_actions
from mjxshift.policies.find import open_policy
from mjxshift.policies.fitting import fitted_to_env
from mjxshift.policies.host import HostPolicy
from mjxshift.policies.jax_import import function_policy, is_linen
from mjxshift.policies.policy import Policy, PolicyLike
from mjxshift.policies.provenance import (
    Provenance,
    missing_transforms,
    provenance_of,
    transforms_in,
)
from mjxshift.wrappers.filter import Filter, is_traced
from shifts.pytree import PyTreeNode, strongly_typed, tree_where


class Transition(PyTreeNode):
    """One step: `action` was chosen on `obs`, and led to all the other fields.

    `valid` is false for the steps after the episode's last; their reward is 0.
    """

    obs: Any
    action: Any
    reward: jax.Array
    next_obs: Any
    terminated: jax.Array
    truncated: jax.Array
    diverged: jax.Array
    valid: jax.Array
    info: dict[str, Any]


def first_memory(policy: Policy, state: State) -> Any:
    return strongly_typed(policy.start(stream_key(state.key, Stream.POLICY, 0)))


def policy_step(policy: Policy, state: State, memory: Any) -> tuple[Any, Any]:
    action, after = policy.act(state.obs, memory, stream_key(state.key, Stream.POLICY, state.t + 1))
    return action, jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, memory)


def step_with(env: Env, state: State, action: Any) -> State:
    """`env.step`, in which an action that is NaN or infinite makes the episode diverge.

    A cast, a clip or a delay on its way to the task would hide it.
    """
    if jnp.issubdtype(jnp.result_type(action), jnp.floating):
        state = state.replace(diverged=state.diverged | ~jnp.isfinite(action).all())
    return env.step(state, action)


def rollout(
    env: Env, policy: PolicyLike | PathLike, key: jax.Array, num_steps: int, start: Start = None
) -> Transition:
    """Plays `num_steps` steps from one reset. It can be jitted and vmapped.

    A discrete action out of range is refused. Under `jit` or `vmap`, where no error can be raised,
    it makes the episode diverge.

    Args:
        env: a pure environment. If it resets itself, every step is valid, and the policy's memory
            is cleared between episodes.
        policy: a policy, or the path of its file.
        key: the episode's key.
        num_steps: how many steps to return.
        start: overrides what the reset would draw, as in `Env.reset`.

    Returns:
        The steps, with the fields `obs`, `action`, `reward`, `next_obs`, `terminated`, `truncated`,
            `diverged`, `info` and `valid`, each stacked along a first axis. After the episode's
            last step `valid` is false and the reward is 0, so `reward.sum()` is the episode's
            return.
    """
    if not isinstance(env, Env):
        raise UsageError(f"rollout takes a pure environment from mjxshift.load, not {env!r}.")
    if num_steps < 0:
        raise UsageError(f"'num_steps' cannot be negative; it is {num_steps}.")
    if isinstance(policy, str | os.PathLike):
        # An import computes with numbers, also while the caller's `jit` is tracing.
        with jax.core.eval_context():
            policy = open_policy(policy)
    elif is_linen(policy):
        policy = function_policy(policy)
    provenance = provenance_of(policy)
    # Only a filter can be found again in an environment.
    filters = tuple(one for one in provenance.transforms if isinstance(one, Filter))
    missing = missing_transforms(Provenance(transforms=filters), transforms_in(env))
    for text in (*provenance.caveats, missing):
        if text:
            warnings.warn(text, stacklevel=2)
    fitted = fitted_to_env(policy, env)
    # A filter has its own rule for a traced action: the discretiser takes the nearest valid one.
    legal = legal_actions(env) if action_filter(env) is None else None

    def step(carry: tuple[State, Any, jax.Array], _: None) -> tuple[Any, Any]:
        state, memory, valid = carry
        action, memory = policy_step(fitted, state, memory)
        illegal = jnp.bool_(False) if legal is None else legal.excludes(action, jnp)
        after = step_with(env, state.replace(diverged=state.diverged | illegal), action)
        if isinstance(fitted, HostPolicy) and fitted.action is not None:
            action = action.astype(fitted.action.dtype)
        transition = Transition(
            obs=state.obs,
            action=action,
            reward=jnp.where(valid, after.reward, 0.0),
            next_obs=after.info.get("final_obs", after.obs),
            terminated=after.terminated & valid,
            truncated=after.truncated & valid,
            diverged=after.diverged & valid,
            valid=valid,
            info=after.info,
        )
        outputs = transition, illegal & valid
        if "final_obs" not in after.info:
            valid &= ~after.done
            return (after.replace(idle=~valid), memory, valid), outputs
        memory = tree_where(after.done, first_memory(fitted, after), memory)
        return (after, memory, valid), outputs

    state = env.reset(key, start)
    first = (state, first_memory(fitted, state), jnp.bool_(True))
    with interruptible():
        steps, illegal = jax.lax.scan(step, first, length=num_steps)[1]
        if not is_traced(illegal) and isinstance(fitted, HostPolicy):
            # Its error would otherwise come out wherever the result is first read.
            jax.block_until_ready(steps)
    if legal is not None and not is_traced(illegal) and np.any(illegal):
        index = int(np.argmax(illegal))
        raise legal.refusal(np.asarray(steps.action)[index], index + 1)
    return steps

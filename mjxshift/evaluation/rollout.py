"""One episode as a scan."""

from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.env import Env, Start
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from mjxshift.errors import UsageError
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.policy import Policy, PolicyLike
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


def rollout(
    env: Env, policy: PolicyLike, key: jax.Array, num_steps: int, start: Start = None
) -> Transition:
    """Returns `num_steps` transitions from one reset, stacked. It can be jitted and vmapped.

    `rollout(...).reward.sum()` is the episode's return. With an environment that resets itself,
    every step is valid, and the policy's memory is cleared between episodes.
    """
    if not isinstance(env, Env):
        raise UsageError(f"rollout takes a pure environment from mjxshift.load, not {env!r}.")
    if num_steps < 0:
        raise UsageError(f"'num_steps' cannot be negative; it is {num_steps}.")
    fitted = fitted_policy(policy, env.observation_space, env.action_space)

    def step(carry: tuple[State, Any, jax.Array], _: None) -> tuple[Any, Transition]:
        state, memory, valid = carry
        action, memory = policy_step(fitted, state, memory)
        after = env.step(state, action)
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
        if "final_obs" not in after.info:
            valid &= ~after.done
            return (after.replace(idle=~valid), memory, valid), transition
        memory = tree_where(after.done, first_memory(fitted, after), memory)
        return (after, memory, valid), transition

    state = env.reset(key, start)
    first = (state, first_memory(fitted, state), jnp.bool_(True))
    return jax.lax.scan(step, first, length=num_steps)[1]

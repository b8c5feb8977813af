import types

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shifts import Context, Frame, build_stack
from tests import quick


def box(*shape, bound=np.inf):
    return gymnasium.spaces.Box(-bound, bound, shape)


@pytest.fixture(scope="session")
def hopper():
    """The context of Hopper-v5, from Gymnasium's own environment."""
    env = gymnasium.make("Hopper-v5").unwrapped
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    return Context(env.model, **spaces, frame_skip=4, dt=env.dt, horizon=1000)


@pytest.fixture(scope="session")
def play():
    return _play


def _play(*specs, steps, episodes=1, obs=None, actions=None, rewards=None, data=None, **context):
    """Runs the hooks alone, around a task that replays the given signals and ends after `steps`.

    Results have the axes (episode, step, ...); `obs` has one more step, for the reset.
    """
    obs = np.zeros((steps + 1, 3)) if obs is None else obs
    actions = np.zeros((steps, 2)) if actions is None else actions
    rewards = np.zeros(steps) if rewards is None else rewards
    goal, model = context.pop("goal", None), context.pop("model", {})
    spaces = jax.tree.map(lambda part: box(*part.shape[1:]), obs)
    defaults = {
        "observation_space": gymnasium.spaces.Dict(spaces) if isinstance(obs, dict) else spaces,
        "action_space": box(*actions.shape[1:], bound=1),
        "dt": 0.008,
    }
    context = Context(**defaults | context, has_goal=goal is not None)
    warned = []
    stack = build_stack(list(specs), context, warned.append)
    first, later = (jax.tree.map(lambda x, at=at: x[at], obs) for at in (0, np.s_[1:]))

    def step(carry, given):
        (stack, model, data), (t, obs, action, reward) = carry, given
        frame = Frame(model, data, t, action=action, dt=context.dt or 1.0, goal=goal)
        stack, during = stack.before_step(frame, lambda model: model)
        frame = during.replace(t=t + 1, obs=obs, reward=reward, done=t + 1 == steps)
        stack, frame = stack.after_step(frame, lambda model: model)
        seen = {name: getattr(frame, name) for name in ("obs", "action", "reward", "data", "dt")}
        seen |= {"during": during.data, "model": during.model, "info": frame.info | stack.report()}
        return (stack, frame.model, frame.data), seen

    def episode(key):
        frame = Frame(*jax.tree.map(jnp.asarray, (model, data or {})), obs=first)
        begun, frame = stack.reset(frame, key, lambda model: model)
        given = np.arange(steps), later, actions, rewards
        _, seen = jax.lax.scan(step, (begun, frame.model, frame.data), given)
        seen["obs"] = jax.tree.map(
            lambda a, b: jnp.concatenate([a[None], b]), frame.obs, seen["obs"]
        )
        return seen

    keys = np.stack([np.zeros(episodes), np.arange(episodes)], 1).astype(np.uint32)
    # Optimising takes longer than these short runs do.
    run = quick.jit(jax.vmap(episode))
    return types.SimpleNamespace(**jax.device_get(run(keys)), warned=warned)

"""Runs the episodes of a hosted task, one at a time, by its own code."""

import functools
import math
import zlib
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.core.spaces import as_arrays, as_member
from mjxshift.core.streams import Stream, seed_key, stream_key
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.evaluation.run.groups import Notes, fitted_to
from mjxshift.evaluation.run.programs import success_flag
from mjxshift.grids.conditions import Condition
from mjxshift.policies.actions import legal_actions
from mjxshift.policies.host import evaluating
from mjxshift.policies.policy import Policy
from shifts.spaces import shapes_in
from shifts.stack_builder import Warn

MAX_STEPS = 1_000_000
"""An environment without a time limit may never end an episode."""


class HostedRunner:
    """Checks every condition when it is made, and then runs any of them."""

    def __init__(
        self, spec: TaskSpec, conditions: Sequence[Condition], policy: Policy, notes: Notes
    ) -> None:
        self._spec, self._actor, self.policy = spec, policy.actor, policy
        self._act = jax.jit(
            lambda obs, memory, key, t: self.policy.act(
                obs, memory, stream_key(key, Stream.POLICY, t + 1)
            )
        )
        self.conditions: list[Condition] = []
        for condition in conditions:
            env = notes.build(condition, functools.partial(self._env_for, condition))
            if env is not None:
                with spec.closing(env):
                    if not self.conditions:
                        self.observation_space = env.observation_space
                        self.action_space = env.action_space
                        self.policy = fitted_to(policy, env, condition, notes)
                self.conditions.append(condition)

    def run(
        self,
        condition: Condition,
        seeds: Iterable[int],
        wrap: Callable[[Any], Any] = lambda env: env,
        tap: Callable[[Any], Any] = lambda env: env,
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """Yields each episode's row as columns of one entry.

        `wrap` goes around the environment as the policy meets it. `tap` goes around the task
        itself, and so sees its own dtypes and only the actions that are legal.
        """
        with self._spec.closing(self._env_for(condition, warn=lambda text: None)) as env:
            guarded = _Guarded(tap(env))
            for seed in seeds:
                with evaluating(self.policy):
                    row = self._episode(wrap(guarded), int(seed))
                yield {name: np.asarray(value)[None] for name, value in row.items()}

    def _env_for(self, condition: Condition, warn: Warn) -> gymnasium.Env:
        return self._spec.replace(shifts=condition.shifts).hosted(self._actor, warn)

    def _episode(self, env: gymnasium.Env, seed: int) -> dict[str, Any]:
        obs, info = env.reset(seed=seed)
        key = jax.numpy.asarray(seed_key(seed))
        memory = self.policy.start(stream_key(key, Stream.POLICY, 0))
        row: dict[str, Any] = {"return": 0.0, "length": 0, "diverged": False}
        row |= {f"drawn/{name}": info[name] for name in env.get_wrapper_attr("drawn")}
        for t in range(MAX_STEPS):
            action, memory = self._act(obs, memory, key, t)
            obs, reward, terminated, truncated, info = env.step(action)
            row["return"] += float(reward)
            row["length"] += int(info.get("trajectory_length", 1))
            row["diverged"] = info["diverged"]
            if (flag := success_flag(info)) is not None:
                row["success"] = row.get("success", False) or bool(np.any(flag))
            if "cost" in info:
                row["cost"] = row.get("cost", 0.0) + float(np.sum(info["cost"]))
            if terminated or truncated or row["diverged"]:
                last = b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(as_arrays(obs)))
                row["ending"] = np.int32(zlib.crc32(last) >> 1)
                return row | {"unphysical": bool(np.any(info.get("unphysical"))), "unconverged": 0}
        raise UsageError(
            f"An episode has not ended after {MAX_STEPS:,} steps. Give the task a time limit, "
            "such as max_episode_steps."
        )


class _Guarded(gymnasium.Wrapper):
    """Stands between a policy and a hosted task, and gives each the arrays that it takes.

    It refuses a discrete action out of range. An action, a reward or an observation that is not
    finite ends the episode as a native one that diverges: the step earns 0 and shows zeros.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._legal, self._space = legal_actions(env), env.action_space
        self._tree: Any
        self._shapes, self._tree = jax.tree.flatten(shapes_in(env.observation_space))
        self._zeros = self._tree.unflatten([np.zeros(s.shape, s.dtype) for s in self._shapes])
        self._t, self._sound, self._info = 0, True, dict[str, Any]()

    def reset(self, **arguments: Any) -> Any:
        obs, self._info = self.env.reset(**arguments)
        obs = self._finite(obs)
        self._t, self._sound = 0, obs is not None
        return obs if self._sound else self._zeros, self._info

    def step(self, action: Any) -> Any:
        action, self._t = np.asarray(action), self._t + 1
        if not (self._sound and _is_finite(action)):
            return self._diverged({"unphysical": self._info.get("unphysical")})
        if self._legal is not None and not self._legal.holds(action):
            raise self._legal.refusal(action, self._t)
        obs, reward, *ends, self._info = self.env.step(as_member(self._space, action))
        obs, flag = self._finite(obs), self._info.get("diverged", False)
        if obs is None or not math.isfinite(reward):
            return self._diverged(self._info)
        return (
            obs,
            reward,
            *ends,
            self._info | {"diverged": bool(flag is not False and np.any(flag))},
        )

    def _diverged(self, info: dict[str, Any]) -> Any:
        return self._zeros, 0.0, True, False, info | {"diverged": True}

    def _finite(self, obs: Any) -> Any:
        """Returns the observation in JAX's dtypes; None if a number in it is then not finite."""
        leaves = self._tree.flatten_up_to(as_arrays(obs))
        parts = [np.asarray(part, s.dtype) for part, s in zip(leaves, self._shapes, strict=True)]
        return self._tree.unflatten(parts) if all(map(_is_finite, parts)) else None


def _is_finite(array: np.ndarray) -> bool:
    return array.dtype.kind in "biu" or bool(np.isfinite(array).all())

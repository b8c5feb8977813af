"""Runs the episodes of a hosted task, one at a time, by its own code."""

import functools
from collections.abc import Callable, Iterator, Sequence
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
                        self.policy = fitted_to(policy, env, condition)
                self.conditions.append(condition)

    def run(
        self,
        condition: Condition,
        seeds: Sequence[int],
        wrap: Callable[[Any], Any] = lambda env: env,
    ) -> Iterator[dict[str, np.ndarray]]:
        """Yields each episode's row as columns of one entry."""
        with self._spec.closing(self._env_for(condition, warn=lambda text: None)) as env:
            for seed in seeds:
                row = self._episode(wrap(env), int(seed))
                yield {name: np.asarray(value)[None] for name, value in row.items()}

    def _env_for(self, condition: Condition, warn: Warn) -> gymnasium.Env:
        return self._spec.replace(shifts=condition.shifts).hosted(self._actor, warn)

    def _episode(self, env: gymnasium.Env, seed: int) -> dict[str, Any]:
        obs, info = env.reset(seed=seed)
        key, shapes = jax.numpy.asarray(seed_key(seed)), shapes_in(env.observation_space)
        memory = self.policy.start(stream_key(key, Stream.POLICY, 0))
        row: dict[str, Any] = {"return": 0.0, "length": 0, "diverged": False}
        row |= {f"drawn/{name}": info[name] for name in env.get_wrapper_attr("drawn")}
        for t in range(MAX_STEPS):
            obs = jax.tree.map(
                lambda one, part: np.asarray(part, one.dtype), shapes, as_arrays(obs)
            )
            action, memory = self._act(obs, memory, key, t)
            action = as_member(env.action_space, action)
            obs, reward, terminated, truncated, info = env.step(action)
            row["return"] += float(reward)
            row["length"] += int(info.get("trajectory_length", 1))
            row["diverged"] = bool(np.any(info.get("diverged", False)))
            if (flag := success_flag(info)) is not None:
                row["success"] = row.get("success", False) or bool(np.any(flag))
            if "cost" in info:
                row["cost"] = row.get("cost", 0.0) + float(np.sum(info["cost"]))
            if terminated or truncated or row["diverged"]:
                return row | {"unphysical": bool(np.any(info.get("unphysical"))), "unconverged": 0}
        raise UsageError(
            f"An episode has not ended after {MAX_STEPS:,} steps. Give the task a time limit, "
            "such as max_episode_steps."
        )

"""The `reward` and `cost` targets: the numbers that a step returns."""

from typing import Any

import jax
import jax.numpy as jnp

from shifts.base import Frame
from shifts.context import Context
from shifts.modes import noise
from shifts.modes.latency import delay
from shifts.modes.signals import Channel, Perturbed, register_perturbations
from shifts.pytree import static
from shifts.registry import register_mode


class RewardShift(Perturbed):
    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        reward, memory = self.perturbation(jnp.reshape(frame.reward, 1), memory, frame, key)
        return frame.replace(reward=reward[0]), memory


class CostShift(Perturbed):
    switchable = False  # It adds an entry to `info`.
    info_key: str = static()

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        # The entry is there from the start, so that reset and step return the same tree.
        return frame.replace(info={**frame.info, self.info_key: self._cost(frame)}), ()

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        cost, memory = self.perturbation(self._cost(frame)[None], memory, frame, key)
        return frame.replace(info={**frame.info, self.info_key: cost[0]}), memory

    def _cost(self, frame: Frame) -> jax.Array:
        return jnp.asarray(frame.info.get(self.info_key, 0), jnp.result_type(float))


def open_reward(context: Context) -> Channel:
    return Channel(context, ((),), RewardShift)


def open_cost(context: Context, info_key: str = "cost") -> Channel:
    return Channel(context, ((),), lambda change: CostShift(change, info_key))


register_perturbations("reward", open_reward, **noise.ADDITIVE)
register_mode("reward", "delay")(delay)
register_perturbations("cost", open_cost, **noise.ADDITIVE)

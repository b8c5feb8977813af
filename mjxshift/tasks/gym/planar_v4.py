"""Version 4 of the planar tasks. It reports less, and pays the healthy bonus for a fall too."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.gym.planar import HalfCheetah, Hopper, Walker2d


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walker2dV4(Walker2d):
    xml_file: str = "walker2d.xml"

    def earns_bonus(self, healthy: jax.Array) -> jax.Array:
        return healthy | self.terminate_when_unhealthy

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        outcome = super().judge(before, action, after, dt)
        return outcome._replace(info={k: outcome.info[k] for k in ("x_position", "x_velocity")})


@dataclasses.dataclass(frozen=True, kw_only=True)
class HopperV4(Hopper, Walker2dV4):
    """Hopper's numbers and health test, under the rules of version 4."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HalfCheetahV4(HalfCheetah):
    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        outcome = super().judge(before, action, after, dt)
        info = dict(outcome.info)
        info["reward_run"] = info.pop("reward_forward")
        return outcome._replace(info=info)

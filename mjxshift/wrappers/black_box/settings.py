"""A black box's settings, under the names of Fancy Gym's attributes. They are only for reading."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mjxshift.core.env import Env, wrapper_chain
from mjxshift.core.state import State
from mjxshift.wrappers.black_box.native import BlackBoxEnv
from mjxshift.wrappers.black_box.planner import PlanHistory, Planner

SETTINGS: dict[str, Callable[[Planner], Any]] = {
    "condition_on_desired": lambda planner: planner.options.condition_on_desired,
    "delay_bound": lambda planner: planner.timing_bounds[1],
    "do_replanning": lambda planner: planner.options.replans,
    "duration": lambda planner: planner.generator.duration,
    "learn_sub_trajectories": lambda planner: planner.options.learn_sub_trajectories,
    "max_planning_times": lambda planner: planner.options.max_planning_times or math.inf,
    "replanning_schedule": lambda planner: planner.options.is_due,
    "tau_bound": lambda planner: planner.timing_bounds[0],
    "tracking_controller": lambda planner: planner.controller,
    "verbose": lambda planner: planner.options.verbose,
}
SETTING_NAMES = frozenset({*SETTINGS, "traj_gen", "reward_aggregation"})


class _Seconds(np.float32):
    def numpy(self) -> np.float32:
        """Fancy Gym's is a PyTorch tensor."""
        return np.float32(self)


class PlanTiming(NamedTuple):
    """Stands for Fancy Gym's `traj_gen`: the timing of the latest plan, or else the configured."""

    learn_tau: bool
    learn_delay: bool
    tau: _Seconds
    delay: _Seconds
    num_params: int


def read_setting(name: str, planner: Planner, history: PlanHistory | None) -> Any:
    """`history` is the running episode's, if there is one."""
    if name in SETTINGS:
        return SETTINGS[name](planner)
    if name != "traj_gen":
        raise AttributeError(f"This black box does not show {name!r}.")
    phase = planner.generator.phase
    timing = phase.timing(history.timing) if history and history.plans else phase.configured
    learns = "tau" in phase.learned, "delay" in phase.learned
    seconds = _Seconds(timing.tau), _Seconds(timing.delay)
    return PlanTiming(*learns, *seconds, planner.generator.num_params)


def read_native_setting(name: str, env: Env, state: State | None) -> Any:
    box = next(layer for layer in wrapper_chain(env) if isinstance(layer, BlackBoxEnv))
    return read_setting(name, box.planner, None if state is None else box.recall(state).history)

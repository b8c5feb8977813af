"""Writes variations.json. Run it in Fancy Gym's own environment; see benchmarks/black_box.py."""

import json
from pathlib import Path

import fancy_gym  # noqa: F401
import gymnasium
import numpy as np

TIMING = {"learn_tau": True, "learn_delay": True, "tau_bound": [0.8, 1.6], "delay_bound": [0, 0.3]}
LEARNED = {"phase_generator_kwargs": TIMING}
REPLANNED = {"black_box_kwargs": {"replan_every": 60, "max_planning_times": 3}}

# Id, arguments of the task, mp_config_override, spread of the parameters, episodes.
CASES = [
    ("fancy_ProMP/HoleReacher-v0", {}, {}, 0.5, 48),
    ("fancy_ProMP/HoleReacher-v0", {"rew_fct": "unbounded", "hole_width": 0.3}, {}, 0.25, 8),
    ("fancy_ProMP/HoleReacher-v0", {"rew_fct": "vel_acc", "random_start": False}, {}, 0.05, 2),
    ("fancy_DMP/HoleReacher-v0", {"allow_wall_collision": True}, {}, 0.7, 24),
    ("fancy_ProDMP/HoleReacher-v0", {}, LEARNED, 0.5, 3),
    ("fancy_DMP/ViaPointReacher-v0", {"via_target": [1, 2], "random_start": True}, {}, 1.5, 6),
    ("fancy_ProMP/SimpleReacher-v0", {"target": [1, 0.5], "random_start": False}, LEARNED, 1, 3),
    ("fancy_DMP/LongSimpleReacher-v0", {}, LEARNED, 1, 3),
    ("fancy_ProDMP/Reacher5dSparse-v0", {"reward_weight": 2}, REPLANNED, 0.5, 2),
    ("fancy_DMP/HopperJump-v0", {"terminate_when_unhealthy": True}, {}, 0.3, 2),
    ("fancy/HopperJumpOnBox-v0", {"context": False}, None, 0.3, 1),
    ("fancy/HopperThrow-v0", {"context": False}, None, 0.3, 1),
    ("fancy/HalfCheetahJump-v0", {"context": False, "ctrl_cost_weight": 0.1}, None, 0.3, 1),
]


def start_of(task):
    if hasattr(task, "_joint_angles"):
        start = {"qpos": task._joint_angles, "goal": task._goal}
        more = {"_via_point": "via_point", "_tmp_width": "hole_width"}
        return start | {
            key: getattr(task, name) for name, key in more.items() if hasattr(task, name)
        }
    return {"qpos": task.data.qpos, "goal": getattr(task, "box_x", None) or task.goal}


def record(task_id, kwargs, override, spread, episodes):
    given = json.loads(json.dumps(override))
    if every := (given or {}).get("black_box_kwargs", {}).pop("replan_every", None):
        given["black_box_kwargs"]["replanning_schedule"] = lambda *seen: seen[-1] % every == 0
    env = gymnasium.make(task_id, **kwargs, **({"mp_config_override": given} if given else {}))
    random, rows = np.random.default_rng(0), []
    for seed in range(episodes):
        context = env.reset(seed=seed)[0]
        start = {key: np.array(value) for key, value in start_of(env.unwrapped).items()}
        actions, rewards, length, done = [], [], 0, False
        while not done:
            action = np.round(spread * random.normal(size=env.action_space.shape) * 64) / 64
            if override is LEARNED:
                action[:2] = [0.75, 1.25, 1.5][seed], [0.125, 0.25, 0.5][seed]
            obs, reward, terminated, truncated, info = env.step(action)
            actions.append(action)
            rewards.append(str(reward) if np.isinf(reward) else reward)
            length, done = length + info.get("trajectory_length", 1), terminated or truncated
        row = {"start": start, "context": context, "actions": actions, "rewards": rewards}
        rows.append(row | {"length": length, "terminated": terminated, "observation": obs})
    case = {"env_id": task_id, "kwargs": kwargs, "override": override, "episodes": rows}
    return json.dumps(case, separators=(",", ":"), default=lambda array: array.tolist())


lines = ",\n".join(record(*case) for case in CASES)
Path(__file__).with_name("variations.json").write_text(f'{{"cases":[\n{lines}\n]}}\n')

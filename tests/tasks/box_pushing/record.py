"""Records `original.npz` from Fancy Gym's own code, primitives included, on current MuJoCo.

python3.11 -m venv fancy
fancy/bin/pip install torch fancy_gym==0.3.0 mp_pytorch==0.1.3 gymnasium==0.29.1 numpy==1.26.4
fancy/bin/pip install --no-deps mujoco==4.2.0
fancy/bin/python tests/tasks/box_pushing/record.py
"""

import shutil
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from fancy_gym.envs.mujoco.box_pushing import box_pushing_env

REWARDS = ("Dense", "TemporalSparse", "TemporalSpatialSparse")
INFO = (
    *("episode_end", "box_goal_pos_dist", "box_goal_rot_dist"),
    *("episode_energy", "is_success", "num_steps"),
)
# The spread of the parameters, and whether the last of each joint's is a goal.
BLACK_BOXES = {
    "fancy_ProMP/BoxPushingDense-v0": (0.2, False),
    "fancy_ProMP/BoxPushingRandomInitTemporalSparse-v0": (0.2, False),
    "fancy_DMP/BoxPushingTemporalSpatialSparse-v0": (3.0, True),
    "fancy_ProDMP/BoxPushingRandomInitDense-v0": (3.0, True),
    "fancy_ProMP/BoxPushingTemporalSparseReplan-v0": (0.2, False),
    "fancy_ProDMP/BoxPushingDenseReplan-v0": (0.3, False),
}
ROD, STEPS, EVERY = 53, 3, 5
random = np.random.default_rng(0)


def stacked(rows, prefix):
    return {f"{prefix}/{name}": np.array([row[name] for row in rows]) for name in rows[0]}


def starts():
    found = {}
    for name in ("Dense", "RandomInitDense"):
        env = gymnasium.make(f"fancy/BoxPushing{name}-v0")
        obs = np.array([env.reset(seed=seed)[0] for seed in range(400)])
        found[f"starts/{name}"] = obs.astype(np.float32)
    return found


def visited():
    """Yields states in which the rod pushes the box, and others of an arm that flails."""
    env = gymnasium.make("fancy/BoxPushingRandomInitDense-v0").unwrapped
    for seed in range(32):
        env.reset(seed=seed)
        flails, kept = seed % 4 == 0, []
        aim = env.data.qpos[:7] + random.normal(0, 2.0 if flails else 0.2, 7)
        for _ in range(60):
            env.step(1.2 * (aim - env.data.qpos[:7]) - 0.1 * env.data.qvel[:7])
            if flails or ROD in env.data.contact.geom:
                kept.append((env.data.qpos.copy(), env.data.qvel.copy()))
        yield from (kept[index] for index in random.permutation(len(kept))[:2])


def steps():
    """The last steps of an episode, with goals on both sides of each threshold."""
    envs = [gymnasium.make(f"fancy/BoxPushing{name}-v0").unwrapped for name in REWARDS]
    rows = []
    for qpos, qvel in visited():
        half = np.arctan2(qpos[15], qpos[12]) + random.normal(0, 0.3)
        goal = np.r_[
            qpos[9:11] + random.normal(0, 0.05, 2), -0.01, np.cos(half), 0, 0, np.sin(half)
        ]
        actions, rewards = random.normal(0, 0.6, (STEPS, 7)).astype(np.float32), []
        for env in envs:
            env.model.body_pos[2:4], env.model.body_quat[2:4] = goal[:3], goal[3:]
            env.set_state(qpos, qvel)
            env._steps, env._episode_energy = 100 - STEPS, 0.0
            touches = ROD in env.data.contact.geom
            obs, reward, terminated, _, info = zip(*map(env.step, actions), strict=True)
            rewards.append(reward)
        given = {"qpos": qpos, "qvel": qvel, "goal": goal, "actions": actions, "touches": touches}
        results = {"obs": obs, "rewards": rewards, "terminated": terminated}
        rows.append(given | results | {name: [one[name] for one in info] for name in INFO})
    return stacked(rows, "steps")


def black_box(task, spread, has_goals):
    """`play` is how far the observations move when the parameters are nudged by their rounding."""
    env = gymnasium.make(task, mp_config_override={"black_box_kwargs": {"verbose": 2}})
    context, data = env.reset(seed=1)[0], env.unwrapped.data
    goal = np.r_[data.xpos[3], data.xquat[3]]
    start = {"box": data.qpos[9:].copy(), "goal": goal, "context": context}
    plans = random.normal(0, spread, (4, *env.action_space.shape))
    if has_goals:
        plans.reshape(4, 7, -1)[..., -1] = data.qpos[:7] + random.normal(0, 0.15, (4, 7))
    found = stacked(list(episode(env, plans)), task)
    nudged = (plans * random.normal(1, 2e-7, plans.shape) for _ in range(8))
    others = [[row["step_observations"] for row in episode(env, one)] for one in nudged]
    start["play"] = np.abs(others - found[f"{task}/step_observations"]).max()
    return found | {f"{task}/{name}": value for name, value in start.items()}


def episode(env, plans):
    env.reset(seed=1)
    for params in plans.astype(np.float32):
        obs, reward, terminated, truncated, info = env.step(params)
        row = {"params": params, "obs": obs, "reward": reward, "flags": (terminated, truncated)}
        row |= {name: info[name] for name in (*INFO, "trajectory_length", "step_rewards")}
        sampled = ("positions", "velocities", "step_actions", "step_observations")
        yield row | {name: np.float32(info[name][::EVERY]) for name in sampled}
        if terminated or truncated:
            return


def spaces():
    """The sizes of the observation and the action of every id."""
    envs = {task: gymnasium.make(task) for task in gymnasium.registry if "BoxPushing" in task}
    sizes = [(*env.observation_space.shape, *env.action_space.shape) for env in envs.values()]
    return {"ids": list(envs), "sizes": sizes}


def main():
    with tempfile.TemporaryDirectory() as folder:
        # The class looks for its model beside its module. MuJoCo 4 has no option `collision`.
        shutil.copytree(Path(box_pushing_env.__file__).parent, folder, dirs_exist_ok=True)
        box_pushing_env.__file__ = f"{folder}/box_pushing_env.py"
        model = Path(folder, "assets/box_pushing.xml")
        model.write_text(model.read_text().replace('collision="all"', ""))
        found = starts() | steps() | spaces()
        for task, settings in BLACK_BOXES.items():
            found |= black_box(task, *settings)
    np.savez_compressed(Path(__file__).with_name("original.npz"), **found)


if __name__ == "__main__":
    main()

"""A small hosted task with a known best policy, and logs of it that need no simulator."""

import gymnasium
import numpy as np

import mjxshift

SMALL = {"width": 32, "gradient_steps": 100, "batch_size": 128}


class Putt(gymnasium.Env):
    """The first action sets the ball; only the second step pays, most for a ball at the hole.

    It observes the stage, the hole, and the ball.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Box(0, 4, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.float32([0, self.np_random.uniform(1, 3), 0])
        return self.obs, {}

    def step(self, action):
        stage, hole, ball = self.obs
        self.obs = np.float32([stage + 1, hole, action[0]])
        return self.obs, -stage * (ball - hole) ** 2, bool(stage), False, {}


def putt():
    return gymnasium.wrappers.TimeLimit(Putt(), 5)


def putts(count):
    """Episodes of uniformly random actions, as Minari lays them out."""
    env, random, episodes = Putt(), np.random.default_rng(0), []
    for seed in range(count):
        first, actions = env.reset(seed=seed)[0], random.uniform(0, 4, (2, 1)).astype(np.float32)
        obs, rewards, terminations, truncations, _ = zip(*map(env.step, actions), strict=True)
        episode = {"observations": np.array([first, *obs]), "actions": actions, "rewards": rewards}
        episodes.append(episode | {"terminations": terminations, "truncations": truncations})
    return episodes


def joined(episodes):
    """The same as arrays with a row for each step."""
    arrays = {name: np.concatenate([one[name] for one in episodes]) for name in episodes[0]}
    for name, rows in (("observations", np.s_[:-1]), ("next_observations", np.s_[1:])):
        arrays[name] = np.concatenate([one["observations"][rows] for one in episodes])
    return arrays


def reader(dataset, task=putt, **settings):
    return mjxshift.learner(task, "iql", dataset=dataset, **settings)

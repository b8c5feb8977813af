"""Pickles, copies and forks of environments."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import mjxshift
from tests.quick import unoptimised  # noqa: F401
from tests.toys import shift

SHIFTS = [shift("dynamics", "uniform", param="length"), shift("latency", "fixed", steps=2)]
BATCHES = {
    "native": lambda: mjxshift.make_vec(
        "CartPole-v1", 3, SHIFTS, transforms=[mjxshift.StackFrames(2)], max_episode_steps=6
    ),
    "registered": lambda: gymnasium.make_vec(
        "mjxshift/Pendulum-v1", 3, autoreset_mode="same_step", g=3.0, max_episode_steps=6
    ),
    "hosted": lambda: mjxshift.make_vec(
        "gymnasium:Hopper-v5",
        2,
        [shift("dynamics", "uniform", param="gravity"), SHIFTS[1]],
        transforms=[mjxshift.StackFrames(2)],
        max_episode_steps=6,
    ),
    "primitive": lambda: mjxshift.make_vec("SimpleReacherProMP-v0", 3, max_episode_steps=6),
}


@pytest.mark.slow_except("registered")
@pytest.mark.parametrize("kind", BATCHES)
def test_a_pickle_and_a_copy_of_a_batch_go_on_with_its_episodes(kind):
    def run(envs, steps):
        results = [envs.step(envs.action_space.sample())[:4] for _ in range(steps)]
        return [*map(np.array, zip(*results, strict=True)), envs.reset()[0]]

    envs = BATCHES[kind]()
    envs.action_space.seed(0)
    envs.reset(seed=4)
    envs.step(envs.action_space.sample())
    twins = [pickle.loads(pickle.dumps(envs)), copy.deepcopy(envs)]
    expected = run(envs, 14)
    assert expected[3].any()
    for twin in twins:
        for found, part in zip(run(twin, 14), expected, strict=True):
            np.testing.assert_array_equal(found, part)


def test_a_pickle_keeps_the_seed_of_a_batch_that_has_not_begun():
    envs = mjxshift.make_vec("CartPole-v1", 2, seed=5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(envs)).reset()[0], envs.reset()[0])


def test_a_copy_that_loses_its_episodes_says_so():
    pytest.importorskip("Box2D")
    envs = mjxshift.make_vec("LunarLander-v3", 1)
    envs.reset(seed=0)
    with pytest.warns(UserWarning, match="Reset the copy"):
        twin = copy.deepcopy(envs)
    np.testing.assert_array_equal(twin.reset(seed=1)[0], envs.reset(seed=1)[0])


FORKS = """
import multiprocessing, subprocess, warnings
import gymnasium, mjxshift, numpy as np

warnings.simplefilter("ignore")

def in_fork(work):
    def report():
        try:
            work()
            sent.send("works")
        except mjxshift.UsageError as error:
            sent.send("refused" if "spawn" in str(error) else str(error))

    received, sent = multiprocessing.Pipe(False)
    child = multiprocessing.get_context("fork").Process(target=report, daemon=True)
    child.start()
    return received.recv() if received.poll(60) else "hangs"

def make():
    return mjxshift.make("CartPole-v1")

assert in_fork(lambda: make().reset()) == "works"
try:
    gymnasium.vector.AsyncVectorEnv([make] * 2, context="fork")
except mjxshift.UsageError as error:
    assert "context='spawn'" in str(error)
else:
    raise AssertionError
env, envs = make(), mjxshift.make_vec("CartPole-v1", 2)
env.reset()
uses = [make, env.reset, lambda: env.step(0), envs.reset, lambda: mjxshift.load("Hopper-v5")]
pure = mjxshift.load("CartPole-v1")
late = {"target": "latency", "mode": "fixed", "params": {"steps": 1}}
hosted = mjxshift.make_robust("FrozenLake-v1", [late])
hosted.reset()
uses += [lambda: pure.reset(np.zeros(2, np.uint32)), hosted.reset, lambda: hosted.step(0)]
assert [in_fork(use) for use in uses] == ["refused"] * len(uses)
assert in_fork(lambda: None) == in_fork(lambda: mjxshift.make("FrozenLake-v1").reset()) == "works"
gymnasium.vector.AsyncVectorEnv([lambda: mjxshift.make("FrozenLake-v1")], context="fork").close()
subprocess.run(["true"], check=True, preexec_fn=lambda: None)
env.step(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is fork a default.")
def test_a_fork_after_first_use_is_refused_and_no_other():
    subprocess.run([sys.executable, "-c", FORKS], check=True)

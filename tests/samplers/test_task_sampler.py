"""Task samplers, on a task whose return tells which start and which condition it had."""

import dataclasses
import itertools
import math

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift import TaskSampler, UsageError
from mjxshift.core.streams import seed_key
from mjxshift.samplers.starts import task_number
from tests.quick import unoptimised  # noqa: F401
from tests.toys import idle, scale, shift


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ledger(mjxshift.Task):
    """Each of two steps earns `rate * (10 * scene + goal)` plus the action."""

    max_episode_steps: int = 2
    size: int = 3

    start_keys = ("scene", "goal")

    def constants(self):
        return {"rate": 1.0}

    def variables(self):
        return {"facts": np.zeros(3)}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-100, 100, (1,))

    def reset(self, scene, key, start, physics):
        facts = [start.get("scene", 0), start.get("goal", 0), jax.random.uniform(key)]
        return scene.with_data(facts=jnp.array(facts))

    def step(self, scene, action, physics):
        worth = 10 * scene.data["facts"][0] + scene.data["facts"][1]
        return scene, mjxshift.Outcome(scene.model["rate"] * worth + action[0])

    def observe(self, scene):
        return scene.data["facts"][: self.size]

    def metrics(self, scene):
        return {"scene": scene.data["facts"][0]}


STARTS = {"scene": range(1, 6), "goal": [1, 2]}
CONDITIONS = [
    {"name": "nominal"},
    {"name": "double", "shifts": [scale("rate", 2.0)]},
    {"name": "triple", "shifts": [scale("rate", 3.0)]},
    {"name": "pushed", "shifts": [shift("action", "shift", shift=0.5)]},
]
EARNINGS = {"nominal": (1, 0), "double": (2, 0), "triple": (3, 0), "pushed": (1, 0.5)}


def earned(scene, goal, condition):
    rate, push = EARNINGS[condition]
    return rate * (10 * scene + goal) + push


def listed(sampler):
    return [(*task.task_info.values(), task.get_observations()[2]) for task in sampler]


@pytest.fixture(scope="module")
def finite():
    return TaskSampler(Ledger(), STARTS, CONDITIONS)


def test_a_finite_sampler_gives_each_task_once(finite):
    finite.set_seed(0)
    assert (len(finite), finite.total_unique, finite.last_sampled_task) == (40, 40, None)
    seen = []
    for left in reversed(range(40)):
        task = finite.next_task()
        assert finite.length == left and finite.last_sampled_task is task
        assert task.step([0.0]).reward == earned(**task.task_info)
        seen.append(tuple(task.task_info[name] for name in ("scene", "goal", "condition")))
    assert sorted(seen) == sorted(itertools.product(*STARTS.values(), EARNINGS))
    assert finite.next_task() is None and finite.all_observation_spaces_equal


def test_a_seed_repeats_the_order_and_the_draws(finite):
    finite.set_seed(7)
    first = listed(finite)
    finite.reset()
    assert listed(finite) == first
    finite.set_seed(8)
    assert [task[:3] for task in listed(finite)] != [task[:3] for task in first]
    finite.set_seed(7)
    assert listed(finite) == first and len({task[3] for task in first}) == 40


def test_a_task_is_stepped_to_its_end(finite):
    finite.reset()
    task = finite.next_task()
    assert task.metrics() == {} and not task.step([1.0]).done and task.step([0.0]).done
    assert task.metrics() == {"scene": task.task_info["scene"]} and task.num_steps_taken() == 2
    assert task.cumulative_reward == 2 * earned(**task.task_info) + 1
    assert not task.reached_terminal_state()
    with pytest.raises(UsageError, match="next_task"):
        task.step([0.0])
    with pytest.raises(UsageError, match="no expert"):
        task.query_expert()


def test_whole_starts_come_in_their_order_without_shuffling():
    starts = [{"scene": 4, "goal": 1}, {"scene": 2, "goal": 7}, {"scene": 4, "goal": 0}]
    assert [task.task_info for task in TaskSampler(Ledger(), starts, shuffle=False)] == starts


def test_an_endless_sampler_draws_from_functions():
    def goal(key):
        return jax.random.uniform(key, minval=5, maxval=6)

    sampler = TaskSampler(Ledger(), {"scene": [1, 2], "goal": goal}, endless=True)
    assert (sampler.length, sampler.total_unique) == (math.inf, None)
    scenes, goals, own = np.array([t.get_observations() for t in itertools.islice(sampler, 50)]).T
    assert set(scenes) == {1, 2} and len(set(goals)) == 50 and (abs(goals - 5.5) <= 0.5).all()
    assert abs(np.corrcoef(goals, own)[0, 1]) < 0.5
    assert TaskSampler(Ledger()).length == math.inf


def test_the_pure_form_names_the_tasks_that_the_environment_runs(finite):
    keys, env = jax.random.split(jax.random.key(0), 4000), mjxshift.load(finite)
    draws = jax.device_get(jax.jit(jax.vmap(finite.sample))(keys))
    after = jax.jit(jax.vmap(lambda key: env.step(env.reset(key), jnp.zeros(1))))(keys)
    names = np.array(list(EARNINGS))[draws.condition]
    expected = list(map(earned, draws.start["scene"], draws.start["goal"], names))
    np.testing.assert_array_equal(after.reward, expected)
    np.testing.assert_array_equal(after.info["task_number"], draws.number)
    assert abs(np.bincount(draws.number, minlength=40) - 100).max() < 45


def test_a_key_is_taken_modulo_the_count_as_one_number():
    seeds = [0, 2**32 - 1, 2**32, 2**62 + 12345, 2**64 - 1]
    for count in (7, 9_999_991):
        found = jax.jit(jax.vmap(task_number, (0, None)), static_argnums=1)(seed_key(seeds), count)
        assert found.tolist() == [seed % count for seed in seeds]


@pytest.mark.parametrize(
    "shifts",
    [
        [shift("latency", "substep")],
        [shift("latency", "fixed", steps=2), shift("observation", "gauss", sigma=0.1)],
    ],
    ids=["substep", "signals"],
)
def test_a_condition_is_its_shifts_and_leaves_the_others_alone(shifts):
    def observations(env, start=None):
        policy = lambda obs: jnp.tanh(obs[:3])  # noqa: E731
        return mjxshift.rollout(env, policy, jax.random.key(1), 5, start).next_obs

    conditions = [{"name": "nominal"}, {"name": "shifted", "shifts": shifts}]
    env = mjxshift.load(TaskSampler("Hopper-v5", conditions=conditions), engine="mujoco")
    both = jax.jit(jax.vmap(lambda number: observations(env, {"task_number": number})))
    for found, own in zip(both(np.arange(2)), ([], shifts), strict=True):
        alone = mjxshift.load("Hopper-v5", own, engine="mujoco")
        np.testing.assert_allclose(found, jax.jit(observations, static_argnums=0)(alone), atol=1e-4)


@pytest.mark.parametrize(("by", "sizes"), [("scene", [24, 8, 8]), ("condition", [20, 10, 10])])
def test_splits_are_disjoint_and_complete(finite, by, sizes):
    parts = finite.split([3, 1, 1], by)
    assert [part.total_unique for part in parts] == sizes
    values = [
        {c.name for c in part.conditions} if by == "condition" else set(part.starts.tables[0][by])
        for part in parts
    ]
    assert sum(map(len, values)) == len(set.union(*values)) == (5 if by == "scene" else 4)
    assert [part.digest() for part in finite.split([3, 1, 1], by)] == [p.digest() for p in parts]


def test_a_split_keeps_the_rows_of_one_scene_together():
    starts = [{"scene": scene, "goal": goal} for scene in range(4) for goal in range(scene + 1)]
    first, second = (p.starts.tables[0] for p in TaskSampler(Ledger(), starts).split([1, 1]))
    assert not set(first["scene"]) & set(second["scene"])
    assert len(first["goal"]) + len(second["goal"]) == len(starts)


def test_evaluate_meets_each_task_once(finite, tmp_path):
    mjxshift.evaluate(finite, idle, out=tmp_path)
    result = mjxshift.load_result(tmp_path)
    assert list(result) == list(EARNINGS) and result.run.task == "Ledger"
    for name, episodes in result.items():
        starts = episodes.columns["start/scene"], episodes.columns["start/goal"]
        assert sorted(zip(*starts, strict=True)) == list(itertools.product(*STARTS.values()))
        np.testing.assert_array_equal(episodes.returns, 2 * earned(*starts, name))
    with pytest.raises(UsageError, match="conditions are the grid"):
        mjxshift.evaluate(finite, idle, {"grid": CONDITIONS})


def test_conditions_of_several_tasks_run_apart():
    conditions = [{"name": "nominal"}, {"name": "blind", "env_kwargs": {"size": 1}}]
    sampler = TaskSampler(Ledger(), {"scene": [2]}, conditions, shuffle=False)
    assert not sampler.all_observation_spaces_equal
    assert [task.get_observations().shape for task in sampler] == [(3,), (1,)]
    with pytest.raises(UsageError, match="split it by condition"):
        mjxshift.load(sampler)


def test_gymnasium_takes_a_sampler(finite):
    env = mjxshift.make(finite)
    for seed in (3, 25, 39):
        obs, info = env.reset(seed=seed)
        assert info["task_number"] == seed
        assert env.step([0.0])[1] == earned(*obs[:2], list(EARNINGS)[seed // 10])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TaskSampler(Ledger(), {"scen": [1]}), "scene"),
        (lambda: TaskSampler(Ledger(), {"scene": 3}), "a list of values"),
        (lambda: TaskSampler(Ledger(), {"scene": []}), "a list of values"),
        (lambda: TaskSampler(Ledger(), {"scene": [1, 2, 1]}), "listed twice"),
        (lambda: TaskSampler(Ledger(), {"scene": ["a"]}), "finite numbers"),
        (lambda: TaskSampler(Ledger(), {"scene": [[1], [1, 2]]}), "one shape"),
        (lambda: TaskSampler(Ledger(), {"scene": range(10**12)}), "10,000,000"),
        (lambda: TaskSampler(Ledger(), [{"scene": 1}, {"goal": 1}]), "the same keys"),
        (lambda: TaskSampler(Ledger(), lambda key: 1), "return a mapping"),
        (lambda: TaskSampler(Ledger(), seed=-1), "whole number"),
        (lambda: TaskSampler("FrozenLake-v1"), "hosted"),
        (lambda: TaskSampler(Ledger()).split([1, 1]), "lists nothing"),
        (lambda: TaskSampler(Ledger(), STARTS).split([1, 1, 1], "goal"), "too few"),
        (lambda: TaskSampler(Ledger(), STARTS).split([1, 0]), "positive"),
        (
            lambda: TaskSampler(Ledger(), None, [{"name": "x", "shifts": [scale("rat", 2)]}]),
            "rate",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(UsageError, match=message):
        make().next_task()

"""Every entry point takes the same forms of a task and of shifts, and raises the same error."""

import json
import pickle

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
import primitives
from mjxshift.cli import main
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Slope, grid_of, idle, scale, shift

# Its one step earns 100 * a / b plus the action; the card's `noise` of 0 makes that exact.
CARD = {"env_id": "tests.toys:Slope", "env_kwargs": {"noise": 0}}
TRIPLE, TYPO = scale("a", 3), scale("aa", 3)
NOMINAL = {"grid": [{"name": "only"}]}
STILL = {"num_envs": 2, "unroll": 1, "minibatches": 1, "epochs": 1, "depth": 0, "initial_std": 1e-6}
KEY = jax.random.key(0)


def by_load(task, shifts):
    env = mjxshift.load(task, shifts)
    return jax.jit(lambda: env.step(env.reset(KEY), jnp.zeros(1)).reward)()


def first_reward(env):
    env.reset(seed=0)
    return np.mean(env.step(np.zeros(env.action_space.shape, np.float32))[1])


def by_search(task, shifts):
    """The return falls below 50 where `b` is 2 * a."""
    grid = {"grid": [{"name": "b", "shifts": [scale("b", {"range": [1, 13], "steps": 2})]}]}
    found = mjxshift.search(task, idle, grid, 2, shifts=shifts, threshold=50)
    return 50 * found.breaking_points["b"].severity


def by_learner(task, shifts):
    return mjxshift.learner(task, "ppo", shifts, 2, **STILL)(KEY)[1].mean_return[0]


ENTRY_POINTS = {
    "load": by_load,
    "make": lambda task, shifts: first_reward(mjxshift.make(task, shifts=shifts)),
    "make_robust": lambda *given: first_reward(mjxshift.make_robust(*given)),
    "make_env": lambda *given: first_reward(mjxshift.make_env(*given)),
    "make_vec": lambda task, shifts: first_reward(mjxshift.make_vec(task, 2, shifts)),
    "build_pipeline": lambda t, s: first_reward(mjxshift.build_pipeline(mjxshift.make(t), s)),
    "evaluate": lambda t, s: mjxshift.evaluate(t, idle, shifts=s)["shifted"].returns.mean(),
    "condition": lambda t, s: mjxshift.evaluate(t, idle, grid_of(x=s))["x"].returns.mean(),
    "search": by_search,
    "train": lambda task, shifts: mjxshift.train(task, "ppo", shifts, 2, **STILL).recent_return,
    "learner": by_learner,
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """JSON is YAML too."""
    monkeypatch.chdir(tmp_path)
    for name, content in {
        "card.yaml": CARD,
        "experiment.yaml": {"task": "card.yaml", "eval": grid_of(half=[scale("b", 2)])},
        "list.yaml": [TRIPLE],
        "arms.yaml": {"none": [], "triple": [TRIPLE], "typo": [TYPO]},
    }.items():
        (tmp_path / name).write_text(json.dumps(content))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_card_and_a_file_of_shifts_work(entry_point):
    found = ENTRY_POINTS[entry_point]("card.yaml", "arms.yaml:triple")
    # A network's first actions are about 0.01 of their range.
    assert found == pytest.approx(300, abs=3 if entry_point in ("train", "learner") else 0.5)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ([TYPO], "Did you mean 'a'"),
        ("arms.yaml:typo", "Did you mean 'a'"),
        ([shift("reward", "gaus")], "Did you mean 'gauss'"),
        ([shift("reward", "gauss", sigma=-1)], "'sigma' must be at least 0"),
    ],
)
def test_a_bad_shift_is_a_usage_error_and_a_shift_error(entry_point, shifts, message):
    with pytest.raises(mjxshift.UsageError, match=message) as raised:
        ENTRY_POINTS[entry_point]("card.yaml", shifts)
    assert isinstance(raised.value, mjxshift.ShiftError)


def test_a_bad_primitive_is_a_usage_error():
    with pytest.raises(mjxshift.UsageError, match="Did you mean 'motor'"):
        primitives.make_controller({"controller_type": "motr"}, 2)


def test_every_form_of_a_task_and_of_shifts_is_read(tmp_path):
    for task in (CARD, tmp_path / "card.yaml", "experiment.yaml", Slope(noise=0)):
        assert by_load(task, [TRIPLE]) == 300
    for shifts in (TRIPLE, (TRIPLE,), iter([TRIPLE]), "list.yaml", tmp_path / "list.yaml"):
        assert by_load(CARD, shifts) == 300
    assert mjxshift.load("card.yaml", noise=2).task.noise == 2
    assert mjxshift.TaskSampler("card.yaml").next_task().step(np.zeros(1)).reward == 100
    for shifts, message in {5: "as a list or as a file", "arms.yaml": "several arms"}.items():
        with pytest.raises(mjxshift.UsageError, match=message):
            mjxshift.load(CARD, shifts)


def test_shifts_beside_a_grid_act_in_every_condition_and_are_recorded(tmp_path):
    with pytest.raises(SystemExit) as ended:
        arguments = "experiment.yaml --policy tests.toys:idle --shifts list.yaml --out result"
        main(["evaluate", *arguments.split()])
    result = mjxshift.load_result("result")
    assert ended.value.code == 0 and result.nominal is None
    means = {name: one.returns.mean() for name, one in result.items()}
    assert means == {"nominal": 300, "half": 150}
    assert list(result["half"].condition.shifts) == [TRIPLE, scale("b", 2)]


@pytest.mark.slow
def test_without_a_grid_a_search_takes_the_shifts_sweep_or_else_the_default_axes():
    swept = scale("b", {"range": [1, 5], "steps": 2})
    (point,) = mjxshift.search(CARD, idle, shifts=[swept]).breaking_points.values()
    assert point.severity == pytest.approx(2, abs=0.01)
    found = mjxshift.search(CARD, idle, shifts=[shift("reward", "shift", shift=-30)])
    assert found.nominal_return == 100 and not found.passed_over
    assert found.breaking_points["a down"].severity == pytest.approx(0.8, abs=0.01)


def test_a_grid_file_finds_a_file_of_shifts_beside_it(tmp_path):
    (tmp_path / "grids").mkdir()
    (tmp_path / "grids" / "grid.yaml").write_text(
        "grid: [{name: x, shifts: '../arms.yaml:triple'}]"
    )
    assert mjxshift.evaluate(CARD, idle, "grids/grid.yaml")["x"].returns.mean() == 300


def test_a_hosted_card_with_a_file_of_shifts_is_gymnasiums_task(tmp_path):
    (tmp_path / "bonus.yaml").write_text(json.dumps([shift("reward", "shift", shift=7)]))
    card = {"env_id": "gymnasium:Pendulum-v1", "env_kwargs": {"g": 2}, "max_episode_steps": 2}
    original = gymnasium.make("Pendulum-v1", g=2)
    original.reset(seed=0)
    expected = sum(original.step(np.zeros(1))[1] + 7 for _ in range(2))
    result = mjxshift.evaluate(card, idle, NOMINAL, 1, 0, shifts="bonus.yaml")
    env = mjxshift.make(card, shifts="bonus.yaml")
    made = first_reward(env) + env.step(np.zeros(1, np.float32))[1]
    assert [result["only"].returns[0], made] == pytest.approx([expected] * 2, rel=1e-5)


def test_a_card_may_name_the_engine_and_the_view_at_any_entry_point():
    stated = {"engine": "mujoco", "render_mode": "rgb_array", "width": 32}
    card = {"env_id": "InvertedPendulum-v5", "env_kwargs": stated, "max_episode_steps": 7}
    env = pickle.loads(pickle.dumps(mjxshift.make(card)))
    assert (env.pure.engine, env.render_mode, env.spec.max_episode_steps) == (
        "mujoco",
        "rgb_array",
        7,
    )
    for task in (card, mjxshift.TaskSampler(card), mjxshift.with_pixels(card)):
        assert mjxshift.load(task).engine == "mujoco"
    assert mjxshift.load(card, engine="fused").engine == "fused"
    with pytest.raises(mjxshift.UsageError, match="render_mode"):
        mjxshift.load("InvertedPendulum-v5", render_mode="rgb_array")


@pytest.mark.parametrize("shifts", ["list.yaml", map(dict, [TRIPLE])], ids=["file", "iterator"])
def test_a_copy_has_the_shifts_that_were_read(shifts, tmp_path):
    env = mjxshift.make(CARD, shifts=shifts)
    (tmp_path / "list.yaml").write_text("[]")
    assert first_reward(pickle.loads(pickle.dumps(env))) == 300


def test_a_sampler_keeps_its_cards_arguments_under_another_id_and_a_conditions_transforms():
    other = {"name": "other", "env_id": "tests.toys:Slope"}
    offset = {"name": "offset", "env_kwargs": {"transforms": [mjxshift.RescaleAction(0, 1)]}}
    result = mjxshift.evaluate(mjxshift.TaskSampler(CARD, conditions=[other, offset]), idle)
    assert set(result["other"].returns) == {100} and set(result["offset"].returns) == {0}


def test_a_bad_argument_of_the_task_is_no_shift_error():
    with pytest.raises(mjxshift.UsageError, match="Did you mean 'noise'") as raised:
        mjxshift.load(Slope, nois=1)
    assert not isinstance(raised.value, mjxshift.ShiftError)

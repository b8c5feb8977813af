"""Cards, grids and shifts as RobustRLlib writes and reads them."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import mjxshift
from mjxshift import UsageError
from mjxshift.cli import application
from mjxshift.cli.options import key_values
from mjxshift.envs.resolve import resolve
from mjxshift.envs.shift_files import read_shifts
from mjxshift.envs.spec import TaskSpec
from mjxshift.grids.read import read_grid
from tests.quick import unoptimised  # noqa: F401
from tests.toys import idle

SETTINGS = {"num_envs": 2, "unroll": 1, "minibatches": 1, "epochs": 1, "depth": 0}
EXPERIMENT = """
name: slope_dr
algorithm: configs/algorithm/ppo.yaml
task: configs/task/slope.yaml
eval: {episodes: 1, grid: [{name: nominal, shifts: []}]}
hparams:
  randomize:
  - {target: dynamics, mode: scale, params: {param: a, factor: 3}}
train: {steps: 1000000, shifts: [{target: reward, mode: shift, params: {shift: 50}}]}
"""


class Lamp(gymnasium.Env):
    """Earns 1 if it is `lit`, and keeps what it was given."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, lit=True, setting="on", **others):
        self.given = {"lit": lit, "setting": setting, **others}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0 if self.given["lit"] else 0.0, True, False, {}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return written


@pytest.fixture
def experiment(write):
    card = "env_id: tests.toys:Slope\nenv_kwargs: {noise: 0}\nbinary_obs_dims: [1]\ndataset: x.npz"
    write("configs/task/slope.yaml", card)
    return write("configs/experiment/slope.yaml", EXPERIMENT)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.slow
def test_an_experiment_card_gives_the_task_and_the_shifts_to_train_under(experiment, write):
    run = mjxshift.train(experiment, "ppo", experiment, 2, initial_std=1e-6, **SETTINGS)
    assert run.recent_return == pytest.approx(350, abs=3)
    assert mjxshift.learner(experiment, "ppo", experiment, 2, **SETTINGS).steps == 2
    assert mjxshift.evaluate(experiment, idle)["nominal"].returns.tolist() == [100]
    assert mjxshift.make_vec(experiment, 2).pure.task.noise == 0
    with pytest.warns(UserWarning, match="give the card as `shifts`"):
        TaskSpec.read(experiment).warn_of_unused_shifts()
    assert len(read_shifts(f"{experiment}:randomize")) == 1
    with pytest.raises(UsageError, match="lists no shifts"):
        read_shifts(write("plain.yaml", "task: configs/task/slope.yaml\ntrain: {steps: 5}"))


@pytest.mark.slow
def test_the_command_trains_on_an_experiment_card(experiment):
    settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    words = [
        "train",
        experiment,
        "--shifts",
        experiment,
        "--out=run",
        "--algo=ppo",
        "--steps=2",
        *settings,
    ]
    result = CliRunner().invoke(application(), words)
    assert result.exit_code == 0 and "tests.toys:Slope: 2 steps" in result.output


def test_the_pusher_card_names_the_model_that_its_id_stands_for():
    card = {"env_id": "Pusher-v5s", "env_kwargs": {"xml_file": "pusher_r.xml"}}
    mass = resolve(card).task.make_model().body("object").mass
    assert mass == pytest.approx(300 * np.pi * 0.05**2 * 0.1)
    with pytest.raises(UsageError, match="xml_file"):
        resolve(card, {"xml_file": "another.xml"})


def test_the_car_racing_card_runs_the_current_version():
    pytest.importorskip("Box2D")
    card = {"env_id": "CarRacing-v2", "env_kwargs": {"continuous": False}}
    with pytest.warns(UserWarning, match="CarRacing-v3"):
        env = mjxshift.make(card | {"observation": {"frames": 4}})
    assert (env.spec.id, env.action_space.n) == ("CarRacing-v3", 5)
    assert env.observation_space.shape == (12, 96, 96)


@pytest.mark.parametrize(
    ("old", "new"),
    [("Hopper-v3", "Hopper-v5"), ("Pusher-v4", "Pusher-v5"), ("Pendulum-v0", "Pendulum-v1")],
)
def test_an_outdated_id_names_the_current_one(old, new):
    with pytest.raises(UsageError, match=new):
        mjxshift.make(old)


@pytest.mark.parametrize(
    ("word", "truth"), [("no", False), ("OFF", False), ("yes", True), ("On", True)]
)
def test_a_word_is_a_truth_value_unless_the_task_takes_text(write, word, truth):
    pairs = [f"lit={word}", f"setting={word}", f"more={{deep: [{word}]}}", f"quoted='{word}'"]
    listed = "{" + ", ".join(pair.replace("=", ": ") for pair in [*pairs, "small=1e-3"]) + "}"
    card = write("card.yaml", f"env_id: {__name__}:Lamp\nenv_kwargs: {listed}")
    config = write("config.yaml", f"env_id: {__name__}:Lamp\nmake_kwargs: {listed}")
    typed = key_values([*pairs, "small=1e-3"], "--task-arg")
    expected = {"lit": truth, "setting": word, "more": {"deep": [truth]}, "quoted": word}
    for env in (mjxshift.make(card), mjxshift.make(Lamp, **typed)):
        assert env.unwrapped.given == expected | {"small": 0.001}
    assert mjxshift.load_config(config).make_kwargs == expected | {"small": 0.001}
    assert key_values([f"normalize={word}"], "--set")["normalize"] is truth


def test_gymnasiums_hopper_and_the_native_one_read_no_as_false(write):
    card = "env_id: {}Hopper-v5\nenv_kwargs:\n  terminate_when_unhealthy: no"
    assert resolve(write("a.yaml", card.format(""))).task.terminate_when_unhealthy is False
    for env in (
        mjxshift.make(write("b.yaml", card.format("gymnasium:"))),
        mjxshift.make("gymnasium:Hopper-v5", terminate_when_unhealthy="no"),
        mjxshift.make_env("a.yaml", resample={"_healthy_reward": [1, 2]}),
    ):
        assert env.unwrapped._terminate_when_unhealthy is False
    with pytest.raises(UsageError, match="in quotes"):
        mjxshift.make("gymnasium:Hopper-v5", terminate_when_unhealthy="false")


def test_a_grid_keeps_its_names_and_reads_its_switches(write):
    text = """
name: off
grid:
- {name: yes, axis: on}
- {name: no, env_kwargs: {lit: no}}
"""
    result = mjxshift.evaluate(Lamp, idle, write("lamp.yaml", text), 1)
    assert [result[name].returns.tolist() for name in ("yes", "no")] == [[1], [0]]
    swept = "{range: [1, 100], steps: 3, log: yes, name: on}"
    params = f"{{param: body_mass, index: no, independent: yes, high: {swept}}}"
    text = f"grid:\n- name: a\n  shifts: [{{target: dynamics, mode: uniform, params: {params}}}]"
    middle = read_grid(write("swept.yaml", text)).conditions[1]
    assert middle.point == {"on": 10}
    assert middle.shifts[0]["params"] == {
        "param": "body_mass",
        "index": "no",
        "independent": True,
        "high": 10,
    }
    arms = write("arms.yaml", "on: []\noff: [{target: action, mode: gauss, params: {sigma: 1e-3}}]")
    assert read_shifts(f"{arms}:off")[0].params == {"sigma": 0.001}


def test_arguments_are_taken_and_refused_as_gymnasium_users_expect():
    model = Path(gymnasium.__file__).parent / "envs/mujoco/assets/walker2d.xml"
    task = resolve("Hopper-v5", {"xml_file": model, "max_episode_steps": None}).task
    assert (task.make_model().nu, task.max_episode_steps) == (6, 1000)
    with pytest.raises(UsageError, match="map_name"):
        mjxshift.make("FrozenLake-v1", map_name="3x3")

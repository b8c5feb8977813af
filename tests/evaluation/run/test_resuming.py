"""An unfinished evaluation goes on only as the very same run, and a folder has one writer."""

import dataclasses
import json
import os

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from mjxshift.evaluation import evaluate
from mjxshift.evaluation.results.files import write_results
from mjxshift.evaluation.run.journal import JOURNAL
from mjxshift.files import sole_writer
from tests.learning.toys import hosted_slider
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Countdown, Slope, grid_of, idle


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The first call is interrupted when its journal is whole; later ones finish."""

    def run(task, policy=idle, **options):
        def write(result, folder):
            if not run.begun:
                run.begun = True
                raise KeyboardInterrupt
            write_results(result, folder)

        monkeypatch.setattr(evaluate, "write_folder", write)
        try:
            return mjxshift.evaluate(task, policy, grid_of(), 3, 0, out=tmp_path, **options)
        except KeyboardInterrupt:
            return None

    run.begun = False
    return run


def recurrent(weight):
    """Its first action, from a memory of 0, is the same for any weight."""
    return mjxshift.with_memory(lambda obs, h: (weight * h, h + 1), jnp.zeros(1))


def late(weight):
    """It differs only on observations that no probe has."""
    return mjxshift.host_policy(lambda obs: np.where(obs[:, 1:] > 9, weight, 0))


@pytest.mark.parametrize("make", [recurrent, late])
def test_a_changed_weight_is_refused_and_the_same_policy_goes_on(make, run, tmp_path):
    run(Countdown, make(0.5))
    kept = (tmp_path / JOURNAL).read_bytes()
    with pytest.raises(UsageError, match="unfinished run with another policy"):
        run(Countdown, make(0.6))
    assert (tmp_path / JOURNAL).read_bytes() == kept
    assert run(Countdown, make(0.5)) is not None


def test_no_one_can_vouch_for_a_policy_that_is_known_to_differ(run):
    run(Countdown, recurrent(0.5))
    with pytest.raises(UsageError, match=r"another policy.*\(--overwrite\)\.$"):
        run(Countdown, recurrent(0.6), resume=True)


def test_a_policy_that_cannot_be_read_goes_on_only_when_asked(run):
    session = (number for number in range(3))
    policy = mjxshift.host_policy(lambda obs: obs[:, :1] * bool(session))
    run(Slope, policy)
    with pytest.raises(UsageError, match=r"cannot be shown to be this one.*generator.*--resume"):
        run(Slope, policy)
    assert run(Slope, policy, resume=True) is not None


def bonus():
    return float(os.environ.get("BONUS", 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Paid(Slope):
    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(action[0] + bonus())


def test_a_task_whose_helper_or_data_has_changed_is_refused(run, monkeypatch):
    run(Paid)
    for change in (("setenv", "BONUS", "1"), ("setitem", globals(), "bonus", lambda: 1.0)):
        with monkeypatch.context() as patch, pytest.raises(UsageError, match="another task code"):
            getattr(patch, change[0])(*change[1:])
            run(Paid)
    assert run(Paid) is not None


def test_a_changed_transform_is_refused(run):
    run(Slope, transforms=[mjxshift.MapObservation(lambda obs: obs + 1)])
    with pytest.raises(UsageError, match="another transforms"):
        run(Slope, transforms=[mjxshift.MapObservation(lambda obs: obs + 2)])


def test_a_changed_hosted_task_is_refused(run, monkeypatch):
    run(hosted_slider)
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="another task code"):
        patch.setattr("tests.learning.toys.Slider.dt", 0.1)
        run(hosted_slider)
    assert run(hosted_slider) is not None


@pytest.mark.parametrize("held", [lambda n: {"bonus": n}, lambda n: [n], lambda n: lambda: n, int])
def test_a_hosted_task_that_holds_other_data_is_refused(held, run):
    def factory(number):
        def make():
            env = gymnasium.wrappers.RecordEpisodeStatistics(hosted_slider())
            env.unwrapped.settings = held(number)
            return env

        return make

    run(factory(1))
    with pytest.raises(UsageError, match="attributes of the environment"):
        run(factory(100))
    assert run(factory(1)) is not None


def test_a_changed_environment_object_is_refused(run):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=2)
    run(env)
    env.unwrapped.m = 2.0
    with pytest.raises(UsageError, match="attributes of the environment"):
        run(env)
    with pytest.raises(UsageError, match="task arguments"):
        run(gymnasium.make("Pendulum-v1", max_episode_steps=3))


def test_a_journal_with_its_header_twice_or_a_damaged_line_goes_on(run, tmp_path):
    run(Countdown)
    journal = tmp_path / JOURNAL
    header, *lines = journal.read_bytes().splitlines(keepends=True)
    expected = mjxshift.evaluate(Countdown, idle, grid_of(), 3, 0)["nominal"].returns
    for extra in (header, b"[1]\n", b'{"rows": [99], "columns": {"return": ["float32", [1]]}}\n'):
        journal.write_bytes(b"".join([header, extra, *lines]))
        np.testing.assert_array_equal(run(Countdown)["nominal"].returns, expected)
        (tmp_path / "results.json").unlink()
    other = json.dumps(json.loads(header) | {"seed": 1}).encode() + b"\n"
    journal.write_bytes(b"".join([header, other, *lines]))
    with pytest.raises(UsageError, match="another seed"):
        run(Countdown)


def test_an_empty_journal_does_not_let_results_be_replaced(run, tmp_path):
    (tmp_path / JOURNAL).touch()
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(UsageError, match=r"results\.json exists"):
        run(Slope)


def test_the_journals_of_another_number_of_processes_are_not_left_behind(run, tmp_path):
    (tmp_path / f"{JOURNAL}.1").touch()
    with pytest.raises(UsageError, match="another number of processes"):
        run(Slope)
    run(Slope, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == [JOURNAL]


@pytest.mark.parametrize(
    "write",
    [
        lambda **out: mjxshift.evaluate(Slope, idle, grid_of(), **out),
        lambda **out: mjxshift.compare({"idle": idle}, Slope, grid_of(), **out),
        lambda **out: mjxshift.search(Slope, idle, **out),
        lambda **out: mjxshift.train(Slope, **out),
    ],
)
def test_a_second_writer_is_refused_even_with_overwrite(write, tmp_path):
    with sole_writer(tmp_path), pytest.raises(UsageError, match="Another run is writing"):
        write(out=tmp_path, overwrite=True)
    assert not list(tmp_path.iterdir())

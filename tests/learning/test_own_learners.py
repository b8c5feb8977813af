"""A user's own class as the algorithm: its hooks, its folder and its resuming."""

import dataclasses
import json
import runpy

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.cli import main
from mjxshift.learning.progress import row_of
from tests.learning.toys import GAIN, SMALL, Aim
from tests.manual import ROOT, examples_of
from tests.quick import unoptimised  # noqa: F401


class Plain(mjxshift.Ppo):
    pass


class Counting(mjxshift.Ppo):
    """Counts its finished episodes."""

    def init_extra(self, key):
        return {"episodes": jnp.int32(0)}

    def learn(self, state, experience):
        total = state.extra["episodes"] + experience.finished.sum()
        state, metrics = super().learn(state.replace(extra={"episodes": total}), experience)
        return state, metrics | {"so_far": total}


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.slow
def test_a_subclass_that_changes_nothing_learns_what_its_base_does():
    ours, base = (mjxshift.train(Aim, algo, GAIN, 512, **SMALL) for algo in (Plain, "ppo"))
    chex.assert_trees_all_equal(ours.policy, base.policy)
    assert ours.config["algo"].endswith(":Plain")


@pytest.mark.slow
def test_a_run_resumes_with_its_extra_state_unless_the_code_has_changed(tmp_path, monkeypatch):
    def train(**more):
        return mjxshift.train(Aim, Counting, GAIN, 512, out=tmp_path, **SMALL, **more)

    with pytest.raises(KeyboardInterrupt):
        train(callback=interrupt)
    with monkeypatch.context() as edited:
        edited.setattr(Counting, "init_extra", lambda self, key: {"episodes": jnp.int32(7)})
        with pytest.raises(mjxshift.UsageError, match="code of the learner"):
            train()
    progress = train().progress
    np.testing.assert_array_equal(progress["so_far"], np.cumsum(progress["episodes"]))


@pytest.mark.slow
def test_the_manuals_method_is_short_and_runs_from_the_command(tmp_path, monkeypatch):
    code = next(code for _, options, code in examples_of(ROOT / "docs/learners.md") if options)
    assert len(code.splitlines()) < 40 and "from mjxshift" not in code
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "smooth.py").write_text(code)
    sets = [f"--set={name}={value}" for name, value in (SMALL | {"sigma": 2}).items()]
    with pytest.raises(SystemExit, match="0"):
        main(["train", "Pendulum-v1", "--algo=smooth:Smooth", "--steps=256", "--out=run", *sets])
    config = json.loads((tmp_path / "run/config.json").read_text())
    assert (config["algo"], config["hyperparameters"]["sigma"]) == ("smooth:Smooth", 2)
    assert "roughness" in (tmp_path / "run/progress.csv").read_text()


@pytest.mark.slow
def test_the_manuals_method_flattens_the_policy_as_its_penalty_says(tmp_path):
    code = next(code for _, options, code in examples_of(ROOT / "docs/learners.md") if options)
    (tmp_path / "smooth.py").write_text(code)
    smooth = runpy.run_path(str(tmp_path / "smooth.py"))["Smooth"]

    def slope(algo, **more):
        policy = mjxshift.train(Aim, algo, steps=40_000, **SMALL | {"depth": 0}, **more).policy
        return jax.jacobian(lambda goal: policy({"goal": goal}))(jnp.zeros(2))[0, 0]

    assert slope("ppo") > 0.8 > 0.2 > abs(slope(smooth, sigma=1, smoothness=20))


def test_a_shift_is_driven_from_one_step_to_the_next():
    push = {"body": "cart", "interval": 1, "duration": 1, "direction": [1, 0, 0], "force": 1}
    shifts = [{"target": "dynamics", "mode": "push", "params": push}]
    env = mjxshift.load("InvertedPendulum-v5", shifts, engine="mujoco")
    episode = env.reset(jax.random.key(0))
    for force in (3.0, -2.0):
        episode = env.step(mjxshift.with_numbers(episode, 0, size=force), jnp.zeros(1))
        np.testing.assert_array_equal(env.scene(episode).data.xfrc_applied[1, :3], [force, 0, 0])


def test_a_method_has_the_tasks_defaults_for_its_base_but_for_its_own():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Tuned(Aim):
        def training_defaults(self, algo, primitive):
            return {"steps": 4096, "unroll": 16, "gamma": 0.5} if algo == "ppo" else {}

    class Long(mjxshift.Ppo):
        @classmethod
        def defaults(cls, env):
            return super().defaults(env) | {"unroll": 32}

    learner = mjxshift.learner(Tuned, Long)
    assert (learner.steps, learner.settings.unroll, learner.settings.gamma) == (4096, 32, 0.5)


@pytest.mark.parametrize("metrics", [{"spread": np.ones(3)}, {"steps": 1.0}])
def test_a_metric_that_would_be_misread_is_refused(metrics):
    with pytest.raises(mjxshift.UsageError, match="must be one number"):
        row_of([mjxshift.Progress(1, 1.0, 1, 0, metrics)], 1)


def test_mistakes_in_a_class_are_named():
    class Undecorated(mjxshift.PpoSettings):
        weight: float = 1.0

    class Forgetful(mjxshift.Ppo):
        settings_type = Undecorated

    class Mixin:
        def reset(self, state, key, shifts):
            return super().reset(state, key, shifts)

    class Resetting(Mixin, mjxshift.Ppo):
        pass

    with pytest.raises(mjxshift.UsageError, match="needs the decorator"):
        mjxshift.learner(Aim, Forgetful)
    with pytest.raises(mjxshift.UsageError, match="Resetting needs a native task"):
        mjxshift.learner("gymnasium:Pendulum-v1", Resetting)

"""Results that only share a task's name, or that a new policy has outdated, are not compared."""

import dataclasses
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from mjxshift.evaluation import evaluate
from mjxshift.evaluation.results.files import write_results
from mjxshift.policies.policy import ConstantPolicy
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Slope, grid_of, idle


def test_a_folder_that_was_trained_again_counts_as_its_new_policy(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "write_folder", write_results)

    def save(action):
        policy, task = ConstantPolicy(np.float32([action])), "tests.toys:Slope"
        mjxshift.save_policy(policy, tmp_path / "policy.safetensors", task=task, overwrite=True)

    def nominal(run):
        (results,) = mjxshift.compare({"run": run}).runs["run"].values()
        return results[0]["nominal"].returns.tolist()

    save(1)
    mjxshift.evaluate("tests.toys:Slope", tmp_path, grid_of(), 2, out=tmp_path, noise=0.0)
    assert nominal(tmp_path) == [101, 101]
    save(7)
    with pytest.warns(UserWarning, match="is of another policy"):
        assert nominal(tmp_path) == [107, 107]
    assert nominal(tmp_path / "results.json") == [101, 101]
    (tmp_path / "journal.jsonl").touch()
    with pytest.raises(UsageError, match="An evaluation that replaces"):
        nominal(tmp_path)
    (tmp_path / "policy.safetensors").rename(tmp_path / "checkpoint.safetensors")
    with pytest.raises(UsageError, match="has not finished"):
        nominal(tmp_path)


def result(task, policy=idle, **arguments):
    return mjxshift.evaluate(task, policy, grid_of(), 2, **arguments)


def paying(amount):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Paying(Slope):
        def step(self, scene, action, physics):
            return scene, mjxshift.Outcome(action[0] + amount)

    return Paying


def test_results_from_before_and_after_an_edit_of_the_reward_are_refused():
    first, again, edited = (result(paying(amount)) for amount in (1, 1, 2))
    mjxshift.compare({"first": first, "again": again})
    with pytest.raises(UsageError, match="differ in the task code"):
        mjxshift.compare({"first": first, "edited": edited})


def test_results_of_cards_with_other_arguments_are_refused():
    card = {"env_id": "tests.toys:Slope"}
    plain, quiet = result(card), result(card | {"env_kwargs": {"noise": 0}})
    with pytest.raises(UsageError, match="differ in the task arguments"):
        mjxshift.compare({"plain": plain, "quiet": quiet})


def test_results_from_before_and_after_an_edit_of_the_model_are_refused(tmp_path):
    assets = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
    xml, file, results = (assets / "inverted_pendulum.xml").read_text(), tmp_path / "m.xml", {}
    for name, text in (
        ("old", xml),
        ("noted", xml + "<!-- -->"),
        ("new", xml.replace("9.81", "5")),
    ):
        file.write_text(text)
        results[name] = result("InvertedPendulum-v5", xml_file=str(file), engine="mujoco")
    mjxshift.compare({name: results[name] for name in ("old", "noted")})
    with pytest.raises(UsageError, match="differ in the MuJoCo model"):
        mjxshift.compare(results)


def test_an_environment_object_may_be_used_again_and_warns_once_it_is_edited():
    env = gymnasium.make("Pendulum-v1", max_episode_steps=2)
    first, again = result(env), result(env)
    assert first.run.task_digests == again.run.task_digests
    env.unwrapped.m = 2.0
    with pytest.warns(UserWarning, match="attributes of the environment"):
        mjxshift.compare({"first": first, "heavy": result(env)})

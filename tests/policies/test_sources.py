"""Each form of another library's policy does the same wherever a policy is taken."""

import json

import jax
import numpy as np
import pytest
from flax import linen

import mjxshift
from mjxshift import UsageError
from mjxshift.cli import main
from mjxshift.evaluation.evaluate import Evaluation, grid_for
from mjxshift.evaluation.run.identity import RunIdentity
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.policies.find import find_policy
from mjxshift.policies.probes import check_same
from tests.policies.onnx_models import linear, runtime
from tests.policies.test_entries import NOMINAL, Gauges, summing

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


def doubling(inputs=2, outputs=1):
    module = torch.nn.Linear(inputs, outputs, bias=False)
    torch.nn.init.constant_(module.weight, 2)
    return module


def test_outputs_are_compared_by_their_own_size():
    values = np.random.default_rng(0).normal(0, 0.02, (8, 6, 3))
    check_same(values * (1 + 1e-5), values, "{}")
    with pytest.raises(UsageError, match="of their size"):
        check_same(values * 1.01, values, "{}")
    masked = np.where([True, False, False], -np.inf, values)
    check_same(masked, masked, "{}")
    with pytest.raises(UsageError, match="1 of their size"):
        check_same(values, masked, "{}")


def test_scores_that_are_nan_choose_no_action():
    module = doubling(4, 2)
    torch.nn.init.constant_(module.weight, np.nan)
    for call in (
        mjxshift.import_policy,
        lambda one: mjxshift.evaluate("CartPole-v1", one, NOMINAL),
    ):
        with pytest.raises(UsageError, match="gives NaN"):
            call(module)


def test_a_function_around_a_module_is_told_what_to_give():
    for call in (mjxshift.import_policy, lambda one, task: mjxshift.evaluate(task, one, NOMINAL)):
        with pytest.raises(UsageError, match=r"Give a torch\.nn\.Module"):
            call(doubling(3).forward, "Pendulum-v1")


def test_a_network_that_fits_no_entry_shows_the_size_that_it_wants():
    with pytest.raises(UsageError, match=r"On state it fails with: .*2x2 and 7x1"):
        mjxshift.evaluate(Gauges, doubling(7), NOMINAL)
    with pytest.raises(UsageError, match=r"On state it fails with: .*1x2 and 7x1"):
        mjxshift.import_policy(doubling(7), Gauges)
    with pytest.raises(UsageError, match=r"On state it fails with: .*\(2,\) and \(7,\)"):
        mjxshift.import_policy(lambda obs: obs @ np.ones((7, 1)), Gauges)
    with pytest.raises(UsageError, match="gets only the observation's entry 'state'"):
        mjxshift.evaluate(Gauges, lambda obs: obs["state"][:1], NOMINAL, observation="state")


def test_an_import_is_not_written_under_the_name_of_an_onnx_file(tmp_path, capsys):
    torch.jit.script(doubling()).save(tmp_path / "p.pt")
    with pytest.raises(SystemExit):
        main(["import", str(tmp_path / "p.pt"), "--out", str(tmp_path / "p.onnx")])
    assert "mjxshift export" in capsys.readouterr().err and not (tmp_path / "p.onnx").exists()


@pytest.mark.slow
def test_compare_and_rollout_take_objects_as_evaluate_does():
    pair = linen.Dense(1, use_bias=False), {"params": {"kernel": np.full((2, 1), 3.0)}}
    program = torch.export.export(doubling(), (torch.zeros(1, 2),))
    methods = {"onnx": summing(2), "program": program, "linen": pair}
    runs = mjxshift.compare(methods, task_id=Gauges, grid=NOMINAL).runs
    found = [one["nominal"].returns[0] for run in runs.values() for (one,) in run.values()]
    assert found == [2, 4, 6]
    assert mjxshift.rollout(mjxshift.load(Gauges), pair, jax.random.key(0), 1).reward == 6


@pytest.mark.slow
def test_a_torchscript_file_is_exported_without_a_task(tmp_path):
    torch.jit.script(doubling()).save(tmp_path / "p.pt")
    mjxshift.export_onnx(tmp_path / "p.pt", tmp_path / "p.onnx")
    assert runtime(tmp_path / "p.onnx")(np.float32([[1, 2]]))[0] == 6


@pytest.mark.slow
def test_an_export_names_its_task_to_compare(tmp_path):
    path = tmp_path / "p.onnx"
    mjxshift.export_onnx(find_policy(linear(3, 1), "")[0], path, task="Pendulum-v1")
    assert list(mjxshift.compare({"a": path}, grid=NOMINAL).runs["a"]) == ["Pendulum-v1"]


@pytest.mark.slow
def test_a_user_can_vouch_for_a_module_whose_run_the_first_release_began():
    variants = TaskVariants(Gauges, {}, "auto")
    grid = grid_for(variants, NOMINAL, None, None)
    one = Evaluation(variants, doubling(), grid)
    identity = RunIdentity(one.info, one._policy, variants, grid, None)
    stored = json.loads(json.dumps(identity.header)) | {"policy": "another"}
    assert not identity.differences(stored).allow(resume=True)
    del stored["task_digests"], stored["observation entry"]
    assert identity.differences(stored).allow(resume=True)
    assert not identity.differences(stored).allow(resume=False)

"""The commands as a user types them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mjxshift
from mjxshift.cli import main
from mjxshift.policies.policy import ConstantPolicy

ROOT = Path(__file__).parents[2]
TOY = ["tests.toys:Slope", "--policy", "tests.toys:idle", "--task-arg", "noise=0"]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        return ended.value.code, " ".join(printed.out.split()), printed.err

    return run


def python(code, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def lost_weights(path="weights.npz"):
    raise FileNotFoundError(path)


def interrupted():
    def act(obs):
        if obs.any():
            raise KeyboardInterrupt
        return obs[:, :1]

    return mjxshift.host_policy(act)


@pytest.mark.slow
def test_ctrl_c_inside_a_callback_ends_without_a_traceback(run, monkeypatch):
    monkeypatch.setattr("mjxshift.policies.identity._answers", lambda *_: ())
    status, _, err = run("evaluate", "tests.toys:Countdown", "--policy", f"{__name__}:interrupted")
    assert status == 130 and err.startswith("Stopped.")


def test_a_fault_in_a_users_module_is_named_with_its_line(run, tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text("\n1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    status, _, err = run("evaluate", *TOY, "--policy", "faulty:act")
    assert status == 2 and "ZeroDivisionError" in err and "faulty.py, line 2" in err


def test_evaluate_needs_nothing_but_a_task(run):
    status, out, err = run("evaluate", "Hopper-v5", "--episodes", 2)
    assert (status, err) == (0, "")
    assert "engine fused" in out and "gravity_0.7" in out and "action_delay_2" in out


def test_results_are_compared_with_a_policy_on_their_own_grid(run, tmp_path):
    status, out, _ = run("evaluate", *TOY, "--episodes", 3, "--out", tmp_path / "idle")
    assert status == 0 and "a_0.7 70.00" in out
    better = tmp_path / "better.safetensors"
    mjxshift.save_policy(ConstantPolicy(np.array([10.0], np.float32)), better)
    status, out, _ = run("compare", f"idle={tmp_path / 'idle'}", f"better={better}")
    assert status == 0 and "nominal 50.00 ± 0.00 55.00 ± 0.00" in out


def test_search_takes_ranges_in_place_of_a_grid(run):
    status, out, _ = run("search", *TOY, "--vary", "a=0.1:1", "--vary", "b=1:4", "--episodes", 2)
    assert status == 0 and "1 to 0.1 0.5 " in out and "a 0.1, b 4" in out


def test_list_shows_what_can_be_shifted(run):
    status, out, _ = run("list", "Hopper-v5")
    assert status == 0 and "gravity" in out and "torso 3.66519" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "Hoper-v5"], "Hopper-v5"),
        (["evaluate", "Hopper-v5", "--grid", "absent.yaml"], "absent.yaml"),
        (["evaluate", "Hopper-v5", "--task-arg", "frame_skip"], "K=V"),
        (["evaluate", "Hopper-v5", "--policy", "nowhere:act"], "nowhere"),
        (["evaluate", "Hopper-v5", "--policy", ROOT / "LICENSE"], "not a whole mjxshift policy"),
        (["compare", "a=absent/*"], "Nothing matches"),
        (["search", "Hopper-v5", "--vary", "gravity"], "--vary"),
        (["import-sb3", "absent.zip"], "checkpoint"),
        (["evaluate", "Hopper-v3"], "Cannot make Hopper-v3"),
        (["evaluate", *TOY, "--policy", "tests/toys.py:idle"], "toys:act"),
        (["evaluate", *TOY, "--policy", "tests/toys.py"], "toys:act"),
        (["evaluate", *TOY, "--policy", "C:/policies/mine.py:walk"], "mine:act"),
        (["evaluate", *TOY, "--policy", f"{__name__}:lost_weights"], "weights.npz"),
        (["search", *TOY, "--task-arg", "seed=1"], "command's own"),
    ],
)
def test_a_mistake_ends_in_one_message_and_status_2(run, arguments, message):
    status, _, err = run(*arguments)
    assert status == 2 and message in err and err.startswith("Error:") and "\nError:" not in err


@pytest.mark.parametrize("arguments", [["--help"], ["list"]])
def test_help_and_list_answer_without_jax(arguments, tmp_path):
    code = f"import sys; sys.modules['jax'] = None; import mjxshift.cli as c; c.main({arguments})"
    done = python(code, tmp_path)
    assert done.returncode == 0, done.stderr
    assert ("Hopper-v5" if arguments == ["list"] else "evaluate") in done.stdout


def test_importing_prints_nothing_and_changes_no_setting(tmp_path):
    code = """
import jax
before = dict(jax.config.values)
from mjxshift import *
import primitives, shifts
assert before.items() <= jax.config.values.items()
"""
    done = python(code, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("name", ["shifts", "primitives"])
def test_a_file_that_shadows_a_package_is_named(name, tmp_path):
    (tmp_path / f"{name}.py").write_text("MINE = 1")
    error = python("import mjxshift", tmp_path).stderr.splitlines()[-1]
    assert f"{name}.py shadows" in error and "Rename" in error


@pytest.mark.parametrize(
    ("varied", "remedy"),
    [("gear", "Did you mean 'actuator_gear'?"), ("actuator_gear", "slash: actuator_gear/all=")],
)
def test_a_parameter_that_vary_cannot_take_gets_its_spelling(run, varied, remedy):
    status, _, error = run("search", "Hopper-v5", "--vary", f"{varied}=0.5:1.5")
    assert status == 2 and remedy in error


def test_a_folder_of_seeds_is_refused_with_the_pattern_for_its_runs(run, tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "policy.safetensors").touch()
    status, _, error = run("compare", f"mine={tmp_path}")
    assert status == 2 and f'give "{tmp_path / "*"}"' in error

"""Benchmarks and seeds in real worker processes, which are crashed, interrupted and killed."""

import csv
import functools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import mjxshift
from mjxshift.cli import main
from mjxshift.experiments.grid_check import check_grid
from mjxshift.experiments.series import Series, complete_run, inspect_series
from mjxshift.grids.read import read_grid
from tests.cli.test_distributed import job
from tests.experiments.learners import CLIMB, TASK
from tests.toys import grid_of, scale, shift

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads cores and processes as on Linux"),
]
OBEY = "tests.experiments.learners:obey"
WATCHED = {"algo": CLIMB, "steps": 3, "callback": OBEY}
BENCHMARK = {"tasks": [TASK], "seeds": 4, "grid": grid_of(), "methods": {"climb": WATCHED}}


@pytest.fixture(autouse=True)
def orders(tmp_path, monkeypatch):
    (tmp_path / "orders").mkdir()
    monkeypatch.setenv("ORDERS", str(tmp_path / "orders"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return tmp_path / "orders"


def logged(orders):
    """Empties the log. Each line has a seed, a step, a process, its parent, cores, a job's size."""
    log = orders / "log"
    lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def nominal_scores(folder):
    with (folder / "table.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["axis"] == "nominal"]
    return {row["method"]: (float(row["mean"]), int(row["n"])) for row in rows}


def test_a_benchmark_survives_failures_and_redoes_only_what_is_new(tmp_path, orders, capsys):
    out, task = tmp_path / "out", {"env_id": TASK, "env_kwargs": {"noise": 0}}

    def run(*flags, **changes):
        YAML().dump(BENCHMARK | {"tasks": [task]} | changes, tmp_path / "b.yaml")
        with pytest.raises(SystemExit) as ended:
            main(["benchmark", str(tmp_path / "b.yaml"), "--out", str(out), "--jobs=1", *flags])
        return ended.value.code, "".join(capsys.readouterr())

    (orders / "1.2.crash").touch()
    (orders / "2.2.raise").touch()
    status, printed = run()
    (runs,) = out.glob("runs/*/climb")
    # A return is 100 plus the seed plus the steps, and 200 scores 100.
    assert status == 1 and nominal_scores(out) == {"climb": (104.5 / 2, 2)}
    assert "signal 9" in (runs / "1/error.txt").read_text()
    assert "ZeroDivisionError: as ordered" in (runs / "2/error.txt").read_text()
    for text in (printed, *((out / n).read_text() for n in ("table.md", "report.html"))):
        assert "seeds 1, 2 (failed)" in text

    for order in list(orders.iterdir()):
        order.unlink()
    mjxshift.train(task, CLIMB, steps=3, seed=4, out=runs / "4")
    kept = [runs / "0/results.json", runs / "4/policy.safetensors"]
    stamps = [path.stat().st_mtime_ns for path in kept]
    before = json.loads((out / "benchmark.json").read_text())["runs"]
    unbuilt = {"climb": WATCHED, "later": {"algo": "absent"}}
    status, printed = run("--only=climb", seeds=5, methods=unbuilt)
    assert status == 0 and nominal_scores(out) == {"climb": (105 / 2, 5)}
    assert [line[:2] for line in logged(orders)] == [["1", "2"], ["1", "3"], ["2", "3"]]
    assert stamps == [path.stat().st_mtime_ns for path in kept] and "(not run)" in printed
    after = json.loads((out / "benchmark.json").read_text())["runs"]
    assert after[0]["cpu_seconds"] == before[0]["cpu_seconds"] > 0
    assert after[1]["cpu_seconds"] > before[1]["cpu_seconds"] and not list(runs.glob("*/error.txt"))

    changed = {"climb": WATCHED | {"stride": 2}}
    grid = grid_of(one=[scale("c", 2)], two=[scale("d", 2)])
    faulty = changed | {"later": {"algo": "absent"}, "typo": WATCHED | {"strid": 1}}
    status, printed = run(methods=faulty, grid=grid)
    causes = ["(one)", "(two)", "'absent'", "'stride'?", "differs in: stride", "seeds 1, 2, 3"]
    assert status == 2 and all(cause in printed for cause in causes) and not logged(orders)

    status, printed = run(episodes=2)
    assert status == 2 and "results that differ in: number of episodes" in printed
    status, _ = run("--overwrite", methods=changed, seeds=[3])
    assert status == 0 and nominal_scores(out) == {"climb": (109 / 2, 20)}


def test_seeds_go_on_after_ctrl_c_and_a_kill_to_the_files_of_single_runs(
    tmp_path, orders, monkeypatch
):
    def command(out, *seeds):
        return [
            "train",
            TASK,
            "--algo",
            CLIMB,
            "--steps=4",
            *seeds,
            "--callback",
            OBEY,
            "--out",
            out,
        ]

    def in_this_process(arguments):
        monkeypatch.setattr(sys, "argv", ["mjxshift", *arguments])
        with pytest.raises(SystemExit, match="0"):
            main(arguments)

    many = command(str(tmp_path / "many"), "--seed", "5", "--seeds", "2", "--jobs=1")
    for seed, stop, status in ((5, signal.SIGINT, 130), (6, signal.SIGKILL, -9)):
        (orders / f"{seed}.3.wait").touch()
        # A shell's background job ignores Ctrl-C, and its children would too.
        heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        arguments = [sys.executable, "-m", "mjxshift", *many]
        with subprocess.Popen(arguments, preexec_fn=heeding) as process:
            try:
                log = orders / "log"
                until(lambda: log.exists() and f"\n{seed} 3 " in log.read_text())  # noqa: B023
                process.send_signal(stop)
                assert process.wait(60) == status
            finally:
                process.kill()
        (worker,) = {line[2] for line in logged(orders)}
        until(lambda: not is_running(worker))  # noqa: B023
        (orders / f"{seed}.3.wait").unlink()
    in_this_process(many)
    steps = [line[:2] for line in logged(orders)]
    assert ["6", "4"] in steps and ["6", "1"] not in steps and {seed for seed, _ in steps} == {"6"}
    for seed in "56":
        in_this_process(command(str(tmp_path / seed), "--seed", seed))
        ours, alone = (
            {path.name: path.read_bytes() for path in folder.iterdir()}
            for folder in (tmp_path / "many" / seed, tmp_path / seed)
        )
        assert ours == alone and len(ours) == 4


def test_two_processes_share_the_runs_among_pinned_workers(tmp_path, orders):
    YAML().dump(BENCHMARK | {"seeds": 3}, tmp_path / "b.yaml")
    first, second = job(["benchmark", tmp_path / "b.yaml", "--out", tmp_path / "out", "--jobs=1"])
    assert (first[0], second[0]) == (0, 0), first[2] + second[2]
    assert "Wrote" in first[1] and "Wrote" not in second[1]
    seeds, steps, _, parents, cores, sizes = zip(*logged(orders), strict=True)
    assert sorted(zip(seeds, steps, strict=True)) == [(s, n) for s in "012" for n in "123"]
    assert len(set(parents)) == 2 and set(sizes) == {"1"}
    assert len(set(cores)) == min(2, len(os.sched_getaffinity(0)))
    assert nominal_scores(tmp_path / "out")["climb"][1] == 3


def test_a_run_whose_shifts_were_edited_after_the_check_is_not_trained(tmp_path):
    YAML().dump([scale("a", 2)], tmp_path / "shifts.yaml")
    arguments = {"algo": CLIMB, "steps": 1, "shifts": tmp_path / "shifts.yaml"}
    checked, made = (Series("", TASK, arguments, (0,), tmp_path / name) for name in "ab")
    facts = inspect_series(checked, False)["facts"]
    YAML().dump([scale("a", 3)], tmp_path / "shifts.yaml")
    with pytest.raises(mjxshift.UsageError, match="differs from what was checked in: shifts"):
        complete_run(made, 0, facts, False, False)
    assert not made.folder.exists()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("task", ["CartPole-v1", "gymnasium:CartPole-v1"])
def test_a_grid_is_checked_without_a_policy(task):
    noisy = grid_of(noisy=[shift("observation", "gauss", sigma=1)])
    assert check_grid(task, read_grid(noisy), 1) == task
    with pytest.raises(mjxshift.UsageError, match=r"(?s)\(one\).*\(two\)"):
        check_grid(task, read_grid(grid_of(one=[scale("a", 2)], two=[scale("b", 2)])), 1)


def test_a_method_may_not_train_on_other_observations_than_it_will_meet(tmp_path):
    changed = {"exclude_current_positions_from_observation": False}
    arguments = {"algo": CLIMB, "steps": 1, "task_kwargs": changed, "engine": "mujoco"}
    series = Series("", "Hopper-v5", arguments, (0,), tmp_path, {"grid": None, "episodes": 1})
    with pytest.raises(mjxshift.UsageError, match="hold for its training only"):
        inspect_series(series, False)


SCRIPT = """
import flax.struct, jax, jax.numpy as jnp, mjxshift
from tests.experiments.learners import Climb, Hill

print("The script runs.")
mjxshift.register_task("Mine-v0", lambda: Hill())

@flax.struct.dataclass
class Inner:
    action: jax.Array
    gain: int = flax.struct.field(pytree_node=False, default=10)

class State(flax.struct.PyTreeNode):
    inner: Inner

class Mine(Climb):
    def init(self, key):
        return State(Inner(super().init(key)))

    def update(self, state):
        print("traced")
        action, progress = super().update(state.inner.action)
        return state.replace(inner=Inner(action)), progress

    def policy(self, state):
        return super().policy(state.inner.action * state.inner.gain)

mjxshift.train("Mine-v0", Mine, steps=2, seed=1, out="out/1")
runs = mjxshift.train("Mine-v0", Mine, steps=2, seeds=[1, 7, 3], jobs=1, out="out")
print([[float(run.policy(None)[0]), *run.progress["steps"].tolist()] for run in runs])
"""


def test_what_a_script_defines_reaches_the_worker_which_compiles_once(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    *lines, found = done.stdout.splitlines()
    np.testing.assert_equal(json.loads(found), [[30, 1, 2], [90, 1, 2], [50, 1, 2]])
    assert lines == ["The script runs.", "traced"] and done.stderr.count("traced") == 1

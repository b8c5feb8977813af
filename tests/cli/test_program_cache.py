"""A command's second run reuses the first's kernels and programs, and gives the same numbers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mjxshift.disk_cache import CACHE_DIR, NO_CACHE

ROOT = Path(__file__).parents[2]
COUNTING = """
import atexit, collections, json, sys, jax
counts = collections.Counter()
jax.monitoring.register_event_listener(lambda event, **_: counts.update([event.split("/")[-1]]))
atexit.register(lambda: print(json.dumps([counts["cache_hits"], counts["cache_misses"]])))
"""
COMMAND = "from mjxshift.cli import main; main(sys.argv[1:])"
POLICIES = """
import os, numpy, mjxshift
def in_jax(obs): return obs[1:2]
on_host = mjxshift.host_policy(lambda obs: numpy.tanh(obs[:, :1] * float(os.environ["GAIN"])))
"""
GRID = """
episodes: 4
grid:
- name: nominal
- name: heavy
  shifts:
  - {target: dynamics, mode: scale, params: {param: body_mass, index: all, factor: 2}}
  - {target: dynamics, mode: scale, params: {param: gravity, factor: 1.5}}
"""


@pytest.fixture
def run(tmp_path):
    """Returns what some code prints in a new process, and JAX's numbers of hits and of writes."""
    (tmp_path / "grid.yaml").write_text(GRID)
    (tmp_path / "controllers.py").write_text(POLICIES)

    def run(code, *arguments, **variables):
        environment = {k: v for k, v in os.environ.items() if "CACHE" not in k}
        environment |= {"PYTHONPATH": str(ROOT), CACHE_DIR: str(tmp_path / "cache")} | variables
        command = [sys.executable, "-c", COUNTING + code, *arguments]
        ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert ended.returncode == 0 and b"cache" not in ended.stderr.lower(), ended.stderr
        *printed, counts = ended.stdout.splitlines()
        return printed, *json.loads(counts)

    return run


def test_a_second_evaluation_compiles_nothing(run):
    arguments = ("evaluate", "InvertedPendulum-v5", "--policy", "controllers:in_jax")
    arguments += ("--grid", "grid.yaml")
    first, hits, writes = run(COMMAND, *arguments)
    assert writes > 0
    no_tracing = "from mjxshift.physics.fused.kernels import ModelKernels as M; M._kernel = None\n"
    assert run(no_tracing + COMMAND, *arguments) == (first, hits + writes, 0)


@pytest.mark.slow
def test_a_program_that_calls_the_host_calls_this_processs_function(run):
    arguments = ("evaluate", "InvertedPendulum-v5", "--policy", "controllers:on_host")
    arguments += ("--grid", "grid.yaml")
    first, second = (run(COMMAND, *arguments, GAIN=gain)[0] for gain in ("1", "-9"))
    assert first != second == run(COMMAND, *arguments, GAIN="-9", **{NO_CACHE: "1"})[0]


SQUARE = """
from mjxshift.cli.job_options import set_up_jax
set_up_jax()
{}
print(jax.jit(lambda x: x * x)(3), jax.config.jax_persistent_cache_min_compile_time_secs)
"""


@pytest.mark.slow
def test_a_damaged_program_is_replaced_in_silence(run, tmp_path):
    first = run(SQUARE.format(""))
    for path in tmp_path.rglob("*.entry"):
        path.write_bytes(path.read_bytes()[:-9])
    assert run(SQUARE.format("")) == first == ([b"9 0.0"], 0, 1)
    assert run(SQUARE.format("")) == ([b"9 0.0"], 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "threshold"),
    [
        ({NO_CACHE: "1"}, b"1.0"),
        ({"JAX_ENABLE_COMPILATION_CACHE": "false"}, b"1.0"),
        ({"JAX_COMPILATION_CACHE_DIR": "own"}, b"1.0"),
        ({"JAX_COMPILATION_CACHE_MAX_SIZE": "0"}, b"0.0"),
        ({"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "900"}, b"900.0"),
    ],
)
def test_the_users_settings_stand(run, tmp_path, variables, threshold):
    assert run(SQUARE.format(""), **variables)[0] == [b"9 " + threshold]
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_a_folder_that_the_users_module_gives_jax_is_used(run, tmp_path):
    run(SQUARE.format('jax.config.update("jax_compilation_cache_dir", "own")'))
    assert any((tmp_path / "own").iterdir()) and not (tmp_path / "cache").exists()

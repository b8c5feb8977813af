"""The package as a script, an editor and a type checker see it."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

import mjxshift

ROOT = Path(__file__).parents[1]


def test_every_exported_name_exists():
    assert len(mjxshift.__all__) > 60
    assert all(getattr(mjxshift, name) is not None for name in mjxshift.__all__)


def test_the_version_is_the_installed_one():
    assert mjxshift.__version__ == importlib.metadata.version("mjxshift")


def test_a_library_is_imported_only_when_it_is_needed():
    code = """
import sys, mjxshift, mjxshift.cli
mjxshift.UsageError, mjxshift.cli.application()
assert not {"jax", "mujoco"} & set(sys.modules)
mjxshift.load, mjxshift.evaluate
assert not {"flax", "matplotlib", "torch", "trimesh", "warp"} & set(sys.modules)
try:
    mjxshift.learner("CartPole-v1", "cmaes")
except mjxshift.UsageError:
    assert "evosax" not in sys.modules
else:
    sys.exit("cmaes has taken CartPole")
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.slow
def test_mypy_knows_each_export_and_no_other_name():
    pytest.importorskip("mypy")
    lines = ["import mjxshift", "mjxshift.lod", "mjxshift.load('Hopper-v5').stpe"]
    lines += [f"reveal_type(mjxshift.{name})" for name in (*mjxshift.__all__, "__version__")]
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "-c"]
    report = subprocess.run([*command, "\n".join(lines)], cwd=ROOT, capture_output=True, text=True)
    errors = [line for line in report.stdout.splitlines() if ": error: " in line]
    assert len(errors) == 2 and '"lod"' in errors[0] and '"stpe"' in errors[1], report
    assert report.stdout.count("Revealed type") == len(mjxshift.__all__) + 1
    assert 'Revealed type is "Any"' not in report.stdout

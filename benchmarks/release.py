"""Whole runs beside those of an earlier checkout, in turns.

    git archive 7cd7ac9 | tar -x -C FOLDER
    python benchmarks/release.py FOLDER [--cores 1]

It times the README's command on a later run, with the cache filled, and a warm `evaluate` of a
freshly trained Ant on its default grid. Each figure is the median of its rounds.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import pin, show

ROOT = Path(__file__).parents[1]
ANT_RATE = """
import time, mjxshift
mjxshift.evaluate("Ant-v5", "ant/policy.safetensors")
began = time.perf_counter()
result = mjxshift.evaluate("Ant-v5", "ant/policy.safetensors")
print(sum(one.lengths.sum() for one in result.values()) / (time.perf_counter() - began))
"""


def python(checkout: Path, folder: str, *arguments: str) -> tuple[str, float]:
    """Returns what Python printed with that checkout's packages, and the seconds that it took."""
    settings = {"PYTHONPATH": str(checkout), "MJXSHIFT_NO_CACHE": "0", "MJXSHIFT_CACHE_DIR": folder}
    began = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, *arguments], cwd=folder, env=os.environ | settings, text=True
    )
    return printed, time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cores", type=int, default=1)
    options = parser.parse_args()
    pin(options.cores)
    sides = ROOT, options.folder.resolve()
    for side in sides:
        for package in ("mjxshift", "shifts", "primitives"):
            compileall.compile_dir(side / package, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "mjxshift", "evaluate", "Hopper-v5"
        first, *later = ([python(s, folder, *command)[1] for s in sides] for _ in range(8))
        python(ROOT, folder, "-m", "mjxshift", "train", "Ant-v5", "--steps", "1e6", "--out", "ant")
        rates = [[float(python(s, folder, "-c", ANT_RATE)[0]) for s in sides] for _ in range(3)]
    rows = []
    for name, rounds, form, target in (
        ("The README's command, first run, seconds", [first], ".2f", ""),
        ("The same on a later run", later, ".2f", "0.5 or less"),
        ("Ant, steps a second", rates, ",.0f", "1.3 or more"),
    ):
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        rows.append([name, f"{ours:{form}}", f"{theirs:{form}}", f"{ours / theirs:.2f}", target])
    show(f"On {options.cores} of the cores", ["", "here", "there", "ratio", "target"], rows)


if __name__ == "__main__":
    main()

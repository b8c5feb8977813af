"""Writes `data/` with the code of commit 7cd7ac9; `data/README.md` has the command."""

import importlib.metadata
import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import mjxshift
from mjxshift.learning import training
from tests.manual import BLOCK
from tests.release import cases
from tests.release.interface import public_interface

RELEASE = Path(mjxshift.__file__).parents[1]


def record_training(name, folder):
    save = training.RunFolder.save

    def save_three_updates(run_folder, leaves, rows):
        save(run_folder, leaves, rows)
        if len(rows) == 3:
            raise KeyboardInterrupt

    with (
        mock.patch.multiple(training, CHECKPOINT_SECONDS=0, _CHECKPOINT_SHARE=np.inf),
        mock.patch.object(training.RunFolder, "save", save_three_updates),
    ):
        try:
            mjxshift.train(**cases.TRAININGS[name](), out=folder / "unfinished")
        except KeyboardInterrupt:
            (folder / "unfinished" / "progress.csv").unlink()
    with tempfile.TemporaryDirectory() as whole:
        mjxshift.train(**cases.TRAININGS[name](), out=whole)
        for file in ("policy.safetensors", "progress.csv"):
            shutil.copy(Path(whole, file), folder)


def record_results(folder):
    cases.evaluation(out=folder.name)
    folder.mkdir()
    for file in ("results.json", "episodes.csv"):
        shutil.copy(Path(folder.name, file), folder)
    shutil.rmtree(folder.name)


def record_manual(folder):
    folder.mkdir()
    for page in [RELEASE / "README.md", *(RELEASE / "docs").glob("*.md")]:
        blocks = BLOCK.finditer(page.read_text("utf-8"))
        kept = [block[0] for block in blocks if block[1] == "python" or "title=" in block[2]]
        if any(block.startswith("```python") for block in kept):
            (folder / page.name).write_text("\n\n".join(kept) + "\n", "utf-8")


def write_json(name, content):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(content.items()))
    (cases.DATA / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_json("interface.json", public_interface())
    write_json("versions.json", {n: importlib.metadata.version(n) for n in ("mujoco", "gymnasium")})
    record_manual(cases.DATA / "manual")
    record_results(cases.DATA / "evaluation")
    for name in cases.TRAININGS:
        record_training(name, cases.DATA / "runs" / name)
    actions = {}
    for architecture, run in cases.ARCHITECTURES.items():
        policy = mjxshift.load_policy(cases.DATA / "runs" / run / "policy.safetensors")
        actions[architecture] = cases.first_actions(policy, run).tolist()
    write_json("actions.json", actions)

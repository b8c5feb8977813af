"""The offline learners on data that is recorded here, on all cores.

    python benchmarks/offline.py --out offline

A PPO run gives the behaviour. Its checkpoint whose return is nearest to half of the last one's
plays the `medium` data, and under the bundled randomisation the `randomised` data. Half of the
`mixed` data is from the checkpoint nearest to a tenth, and half from the last. `iql` and `td3_bc`
must reach the medium data's mean return in Gymnasium within 10 CPU-minutes, and beat cloning on the
mix. Then examples/offline_methods.yaml runs in the same folder. A second call resumes.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from common import show
from judge import gymnasium_return

import mjxshift
from mjxshift.experiments.seeds import read_run
from mjxshift.policies.bundled import RANDOMIZATION

EXAMPLES = Path(__file__).parents[1] / "examples"
TABLE, GRID = "offline_methods.yaml", "physics.yaml"
STEPS, NOISE, BEHAVIOUR_SEED = 1_000_000, 0.1, 100
DATA = {
    "Hopper-v5": ("medium", "mixed", "randomised"),
    "Walker2d-v5": ("medium", "mixed"),
    "HalfCheetah-v5": ("medium",),
}
METHODS = {"BC": "bc", "IQL": "iql", "TD3-BC": "td3_bc"}


def record(task: str, folder: Path) -> None:
    run = folder / "behaviour"
    if not (run / "policy.safetensors").exists():
        watched = {"eval_grid": {"grid": [{"name": "nominal"}]}, "eval_episodes": 32}
        watched |= {"eval_every": 100_000, "keep_every": 100_000}
        mjxshift.train(task, "ppo", steps=1_500_000, seed=BEHAVIOUR_SEED, out=run, **watched)
    seen = read_run(run).evaluations

    def checkpoint(share: float) -> Path:
        nearest = np.abs(seen["mean_return"] - share * seen["mean_return"][-1]).argmin()
        return run / "checkpoints" / str(seen["steps"][nearest])

    for seed, kind in enumerate(DATA[task]):
        policies = [checkpoint(share) for share in ((0.1, 1) if kind == "mixed" else (0.5,))]
        shifts = RANDOMIZATION if kind == "randomised" else ()
        if not (folder / kind / "data").exists():
            mjxshift.collect(
                task, policies, STEPS, shifts, noise=NOISE, seed=seed, out=folder / kind
            )


def judged(kind: str, out: Path) -> list[list[object]]:
    """The runs on Hopper's medium data are also those of the table."""
    tasks = [task for task, kinds in DATA.items() if kind in kinds]
    per_task = {task: {"dataset": out / "data" / task / kind} for task in tasks}
    suffix = "" if kind == "medium" else f"-{kind}"
    methods = {name + suffix: {"algo": a, "per_task": per_task} for name, a in METHODS.items()}
    content = {"tasks": tasks, "seeds": 3, "grid": out / GRID, "methods": methods}
    runs, rows = mjxshift.benchmark(content, out, progress=True).runs, []
    for task in tasks:
        for method in methods:
            own = [run for run in runs if (run.task, run.method) == (task, method)]
            level = json.loads((own[0].folder / "config.json").read_text())["dataset"]
            returns = [gymnasium_return(task, read_run(run.folder).policy) for run in own]
            listed = "; ".join(f"{value:,.0f}" for value in returns)
            seconds = max(run.cpu_seconds for run in own)
            rows.append([task, method, f"{level['mean_return']:,.0f}", listed, f"{seconds:.0f}"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    for task in DATA:
        record(task, out / "data" / task)
    for name in (TABLE, GRID):
        shutil.copy(EXAMPLES / name, out)
    for kind in ("medium", "mixed"):
        columns = ["task", "method", "the data's return", "in Gymnasium", "most CPU s (600)"]
        show(f"On {kind} data", columns, judged(kind, out))
    mjxshift.benchmark(out / TABLE, out, progress=True)
    print((out / "table.md").read_text("utf-8"))

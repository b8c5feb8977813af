"""`collect` beside Minari's `DataCollector` around Gymnasium's Hopper, on one core.

The peer runs the same policy in NumPy for fewer steps, and its time is scaled. With `--memory`,
the command also collects a million and ten million steps, for its peak memory. That needs 1.2 GB
of disk.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import cpu_seconds, pin, show

pin()

import gymnasium  # noqa: E402
import minari  # noqa: E402
import numpy as np  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.policies.find import find_policy  # noqa: E402

TASK, TARGET = "Hopper-v5", 20
# For each policy: our steps, and the peer's.
STEPS = {"default": (1_000_000, 30_000), "random": (100_000, 10_000)}


def in_numpy(name: str, env: gymnasium.Env) -> Callable[[np.ndarray], np.ndarray]:
    if name == "random":
        return lambda obs: env.action_space.sample()
    policy: Any = find_policy(name, TASK)[0]
    assert (policy.activation, policy.head) == ("tanh", "clip")
    mean, std, clip = map(np.asarray, (policy.obs_mean, policy.obs_std, policy.obs_clip))
    layers = [tuple(map(np.asarray, x)) for x in zip(policy.weights, policy.biases, strict=True)]

    def act(obs: np.ndarray) -> np.ndarray:
        x = np.clip((obs - mean) / std, -clip, clip).astype(np.float32)
        for weight, bias in layers[:-1]:
            x = np.tanh(x @ weight + bias)
        return np.clip(x @ layers[-1][0] + layers[-1][1], -1, 1)

    return act


def with_data_collector(name: str, steps: int) -> None:
    env = minari.DataCollector(gymnasium.make(TASK))
    act, (obs, _) = in_numpy(name, env), env.reset(seed=0)
    for _ in range(steps):
        obs, _, terminated, truncated, _ = env.step(act(obs))
        if terminated or truncated:
            obs, _ = env.reset()
    # It warns of each missing piece of metadata, such as an author.
    with warnings.catch_warnings(action="ignore"):
        env.create_dataset(f"peer-{name}-v0")
    env.close()


def returns_of(dataset_id: str) -> str:
    dataset = minari.load_dataset(dataset_id)
    episodes = dataset.storage.get_episode_metadata(dataset.episode_indices)
    return f"{np.mean([episode['rewards_sum'] for episode in episodes]):,.0f}"


def speed_rows(name: str, root: Path) -> list[list[object]]:
    steps, fewer = STEPS[name]
    out = root / f"ours-{name}-v0"
    first, again = (
        cpu_seconds(lambda: mjxshift.collect(TASK, name, steps, out=out, overwrite=True))
        for _ in range(2)
    )
    peer = cpu_seconds(lambda: with_data_collector(name, fewer)) * steps / fewer
    returns = f"{returns_of(out.name)} / {returns_of(f'peer-{name}-v0')}"
    return [
        [name, call, f"{steps:,}", f"{ours:.1f}", f"{peer:.0f}", f"{peer / ours:.1f}", returns]
        for call, ours in (("first, which compiles", first), ("second", again))
    ]


def memory_row(steps: int, root: Path) -> list[object]:
    arguments = ["collect", TASK, "--steps", str(steps), "--out", str(root / f"long-v{steps}")]
    process = subprocess.Popen([sys.executable, "-m", "mjxshift", *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return [f"{steps:,}", f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1e6:.2f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        os.environ["MINARI_DATASETS_PATH"] = root
        # A child's peak begins at its parent's size, which is still small here.
        if "--memory" in sys.argv:
            rows = [memory_row(steps, Path(root)) for steps in (10**6, 10**7)]
            show("The whole command", ["steps", "CPU s", "peak memory, GB"], rows)
        rows = [row for name in STEPS for row in speed_rows(name, Path(root))]
        columns = ["policy", "call", "steps", "CPU s", "peer, scaled", f"ratio (target {TARGET})"]
        show(TASK, [*columns, "return, ours / peer"], rows)


if __name__ == "__main__":
    main()

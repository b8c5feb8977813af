"""Black-box episodes per second beside Fancy Gym's, on one core each, and a batch's memory.

Fancy Gym does not install beside this MuJoCo, so it runs in an environment of its own:

    python3.11 -m venv fancy
    fancy/bin/pip install torch  # a CPU build will do
    fancy/bin/pip install fancy_gym==0.3.0 mp_pytorch==0.1.3 mujoco==2.3.3 gymnasium==0.29.1 \\
        numpy==1.26.4
    python benchmarks/black_box.py --fancy-python fancy/bin/python

Both sides reset and run episodes with parameters drawn from N(0, 1), and keep only the return.
"""

import argparse
import concurrent.futures
import json
import multiprocessing
import resource
import subprocess
import time

from common import cpu_seconds, pin, show

# For each task, the least acceptable ratio.
TARGETS = {
    "fancy_ProMP/Reacher5d-v0": 200,
    "fancy_DMP/Reacher5d-v0": 200,
    "fancy_ProMP/HoleReacher-v0": 100,
    "fancy_DMP/HoleReacher-v0": 100,
    "fancy_ProMP/HopperJump-v0": 100,
}
MEMORY_BATCH, MEMORY_TARGET_MB = 4096, 500
SHIFTS = [
    {
        "target": "dynamics",
        "mode": "uniform",
        "params": {"param": "actuator_gear", "index": "all"},
    },
    {"target": "action", "mode": "gauss", "params": {"sigma": 0.05}},
    {"target": "latency", "mode": "fixed", "params": {"steps": 2}},
]

FANCY_GYM = """
import json, sys, time
import fancy_gym, gymnasium, numpy as np, torch

torch.set_num_threads(1)
seconds, rates = float(sys.argv[1]), {}
for task in sys.argv[2:]:
    env, random = gymnasium.make(task), np.random.default_rng(0)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    episodes, steps, start = 0, 0, time.process_time()
    while time.process_time() - start < seconds:
        env.reset()
        info = env.step(random.normal(size=env.action_space.shape).astype(np.float32))[4]
        episodes, steps = episodes + 1, steps + info["trajectory_length"]
    rates[task] = episodes / (time.process_time() - start), steps / episodes
print(json.dumps(rates))
"""


def fancy_gym_rates(python: str, seconds: float) -> dict[str, tuple[float, float]]:
    command = [python, "-I", "-W", "ignore", "-c", FANCY_GYM, str(seconds), *TARGETS]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def batch_of_episodes(task: str, size: int, shifts: list[dict]) -> tuple:
    """Returns a function that runs the batch, and the seconds that it took to load and compile."""
    import jax
    import numpy as np

    import mjxshift

    load = mjxshift.load  # The first use imports the package, which is not to be timed.
    start = time.process_time()
    env = load(task, shifts)

    def episode(key: jax.Array, params: jax.Array) -> tuple:
        state = env.step(env.reset(key), params)
        return state.reward, state.t

    keys = jax.random.split(jax.random.key(0), size)
    params = np.random.default_rng(0).normal(size=(size, *env.action_space.shape))
    params = jax.device_put(params.astype(np.float32))
    program = jax.jit(jax.vmap(episode)).lower(keys, params).compile()
    return lambda: jax.block_until_ready(program(keys, params)), time.process_time() - start


def peak_megabytes(task: str) -> float:
    """In a new process: the rise of its peak memory from after the imports to after one batch."""
    import jax.numpy as jnp

    import mjxshift.envs.load  # noqa: F401

    jnp.zeros(1).block_until_ready()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    batch_of_episodes(task, MEMORY_BATCH, SHIFTS)[0]()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fancy-python", help="the interpreter that has Fancy Gym")
    parser.add_argument("--seconds", type=float, default=3, help="Fancy Gym's time for each task")
    parser.add_argument("--batch", type=int, default=1024)
    options = parser.parse_args()
    pin()

    # A child inherits its parent's peak, so these go before this process has loaded anything.
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        tasks = [task for task in TARGETS if "ProMP" in task]
        peaks = zip(tasks, pool.map(peak_megabytes, tasks), strict=True)
        rows = [[task, f"{peak:.0f}", MEMORY_TARGET_MB] for task, peak in peaks]
    title = f"Memory of {MEMORY_BATCH:,} shifted episodes, with the compiler's"
    show(title, ["Task", "MB beyond the imports", "Target"], rows)

    peers = fancy_gym_rates(options.fancy_python, options.seconds) if options.fancy_python else {}
    rows = []
    for task, target in TARGETS.items():
        run, compiling = batch_of_episodes(task, options.batch, [])
        length, rate = run()[1].mean(), options.batch / cpu_seconds(run, 3)
        beside = ["not run"] * 3
        if task in peers:
            peer, peer_length = peers[task]
            beside = [f"{peer_length:.0f}", f"{peer:.1f}", f"{rate / peer:,.0f}"]
        rows.append([task, f"{compiling:.1f}", f"{length:.0f}", f"{rate:,.0f}", *beside, target])
    columns = ["Task", "Compile s", "Steps", "mjxshift", "Steps", "Fancy Gym", "Ratio", "Target"]
    show(f"Episodes per second on one core, batch {options.batch:,}", columns, rows)


if __name__ == "__main__":
    main()

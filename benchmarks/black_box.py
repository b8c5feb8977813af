"""Black-box episodes per second beside Fancy Gym's, on one core each, and a batch's memory.

Fancy Gym does not install beside this MuJoCo, so it runs in an environment of its own:

    python3.11 -m venv fancy
    fancy/bin/pip install torch  # a CPU build will do
    fancy/bin/pip install fancy_gym==0.3.0 mp_pytorch==0.1.3 mujoco==2.3.3 gymnasium==0.29.1 \\
        numpy==1.26.4
    mjxshift fetch fancy
    python benchmarks/black_box.py --fancy-python fancy/bin/python [TASK ...]

Both sides reset and run episodes with the same parameters, and keep only the return. Those are
drawn from N(0, 1), without the plans that the task refuses, which would cost nothing.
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
    "fancy_ProMP/BoxPushingDense-v0": 25,
    "fancy_ProMP/TableTennis4D-v0": 25,
    "fancy_ProMP/BeerPong-v0": 15,
}
# With these the episodes are Fancy Gym's own.
ARGUMENTS = {"fancy_ProMP/BeerPong-v0": {"release_at_tau": False}}
MEMORY_TASKS = [f"fancy_ProMP/{name}-v0" for name in ("Reacher5d", "HoleReacher", "HopperJump")]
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
task, seconds, plans = json.load(sys.stdin)
env, plans = gymnasium.make(task), np.array(plans, np.float32)
env.reset(seed=0)
env.step(plans[0])
episodes, steps, start = 0, 0, time.process_time()
while time.process_time() - start < seconds:
    env.reset()
    info = env.step(plans[episodes % len(plans)])[4]
    episodes, steps = episodes + 1, steps + info["trajectory_length"]
print(json.dumps([episodes / (time.process_time() - start), steps / episodes]))
"""


def fancy_gym_rate(python: str, task: str, seconds: float, plans: list) -> tuple[float, float]:
    """Returns the episodes a second, and their mean length."""
    command, given = [python, "-I", "-W", "ignore", "-c", FANCY_GYM], [task, seconds, plans]
    done = subprocess.run(
        command, input=json.dumps(given), check=True, stdout=subprocess.PIPE, text=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def batch_of_episodes(task: str, size: int, shifts: list[dict]) -> tuple:
    """Returns a function that runs the batch, its plans, and the seconds to load and compile it."""
    import jax
    import numpy as np

    import mjxshift

    load = mjxshift.load  # The first use imports the package, which is not to be timed.
    start = time.process_time()
    env = load(task, shifts, **ARGUMENTS.get(task, {}))

    def episode(key: jax.Array, params: jax.Array) -> tuple:
        state = env.step(env.reset(key), params)
        return state.reward, state.t

    keys = jax.random.split(jax.random.key(0), size)
    random, shape = np.random.default_rng(0), (size, *env.action_space.shape)
    program = jax.jit(jax.vmap(episode)).lower(keys, np.zeros(shape, np.float32)).compile()
    compiling, plans = time.process_time() - start, []
    while len(plans) < size:
        drawn = random.normal(size=shape).astype(np.float32)
        has_run = program(keys, drawn)[1] > 0 if env.interface.inspects_plans else np.s_[:]
        plans += drawn[has_run].tolist()
    params = jax.device_put(np.float32(plans[:size]))
    return lambda: jax.block_until_ready(program(keys, params)), plans, compiling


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
    parser.add_argument("tasks", nargs="*", default=list(TARGETS))
    parser.add_argument("--fancy-python", help="the interpreter that has Fancy Gym")
    parser.add_argument("--seconds", type=float, default=3, help="Fancy Gym's time for each task")
    parser.add_argument("--batch", type=int, default=1024)
    options = parser.parse_args()
    pin()

    # A child inherits its parent's peak, so these go before this process has loaded anything.
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        tasks = [task for task in options.tasks if task in MEMORY_TASKS]
        peaks = zip(tasks, pool.map(peak_megabytes, tasks), strict=True)
        rows = [[task, f"{peak:.0f}", MEMORY_TARGET_MB] for task, peak in peaks]
    title = f"Memory of {MEMORY_BATCH:,} shifted episodes, with the compiler's"
    show(title, ["Task", "MB beyond the imports", "Target"], rows)

    rows = []
    for task in options.tasks:
        target = TARGETS.get(task, "")
        run, plans, compiling = batch_of_episodes(task, options.batch, [])
        length, rate = run()[1].mean(), options.batch / cpu_seconds(run, 3)
        beside = ["not run"] * 3
        if options.fancy_python:
            peer, peer_length = fancy_gym_rate(options.fancy_python, task, options.seconds, plans)
            beside = [f"{peer_length:.0f}", f"{peer:.1f}", f"{rate / peer:,.0f}"]
        rows.append([task, f"{compiling:.1f}", f"{length:.0f}", f"{rate:,.0f}", *beside, target])
    columns = ["Task", "Compile s", "Steps", "mjxshift", "Steps", "Fancy Gym", "Ratio", "Target"]
    show(f"Episodes per second on one core, batch {options.batch:,}", columns, rows)


if __name__ == "__main__":
    main()

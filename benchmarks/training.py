"""How well and how fast the learners train, on one core, beside Stable-Baselines3.

    python benchmarks/training.py [ppo] [sac] [robust] [primitive] [others] [--seeds 3]

`ppo` runs the defaults, compilation included, and plays the policies in stock Gymnasium.
`sac` times SAC with two layers of 256 until it returns 3,000 on Hopper, beside Stable-Baselines3's.
`robust` compares domain randomisation with nominal training; `primitive` does so for a ProMP
search. `others` runs DQN, SAC and the episodic learner. Figures are medians over the seeds, of
final policies. Without arguments it runs `ppo` with one seed.
"""

import argparse
import concurrent.futures
import multiprocessing
import time
from collections.abc import Callable, Iterator
from typing import Any

from common import cpu_seconds, pin, show

pin()

import jax  # noqa: E402
import numpy as np  # noqa: E402
from judge import gymnasium_return  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.policies.bundled import RANDOMIZATION  # noqa: E402

# The return that PPO must reach, and RobustRLlib's best published shifted score.
TARGETS = {"Hopper-v5": (2500, 58.5), "Walker2d-v5": (3500, 81.6), "HalfCheetah-v5": (4000, 60.2)}
NOMINAL = {"grid": [{"name": "nominal"}]}
REACHER = "Reacher5dProMP-v0"
# What the RL Zoo trains SAC on Hopper for. Its benchmark.md gives that run a return of 2,326.
SB3_SAC_STEPS = 1_000_000


def mean_return(task: Any, policy: Any) -> float:
    return float(mjxshift.evaluate(task, policy, NOMINAL, 256)["nominal"].returns.mean())


def timed_run(task: str, seed: int, settings: dict[str, Any]) -> tuple[float, float, Any]:
    """Returns a run's CPU seconds, steps and policy. Call it in a new process."""
    began = time.process_time()
    run = mjxshift.train(task, seed=seed, **settings)
    steps = run.progress["steps"][-1]
    return time.process_time() - began, steps, jax.device_get(run.policy)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def sb3_seconds(task: str, steps: int) -> float:
    """The time for a million steps, from that of `steps`; the cost of a step hardly changes."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    model = PPO("MlpPolicy", VecNormalize(make_vec_env(task, 8)), n_steps=512, batch_size=256)
    return cpu_seconds(lambda: model.learn(steps)) / model.num_timesteps * 1e6


def ppo(options: argparse.Namespace) -> None:
    rows = []
    for task in options.tasks:
        runs = [in_new_process(timed_run, task, seed, {}) for seed in range(options.seeds)]
        times, steps, policies = zip(*runs, strict=True)
        here = np.array([mean_return(task, policy) for policy in policies])
        stock = np.array([gymnasium_return(task, policy) for policy in policies])
        seconds, peer = np.median(times), sb3_seconds(task, options.sb3_steps)
        returns = [listed(here), TARGETS[task][0], listed(100 * (stock / here - 1), "+.1f")]
        speed = [f"{seconds:.1f}", f"{peer:.0f}", f"{peer / seconds:.1f}"]
        rows.append([task, f"{steps[0]:,}", *returns, *speed])
    columns = ["steps", "return", "target", "in Gymnasium, % (within 5)", "CPU s", "SB3, 1M steps"]
    show("PPO with its defaults", ["task", *columns, "times as fast (8, aim 20)"], rows)


def sb3_sac_seconds(task: str, steps: int) -> float:
    """The time for a million steps with its defaults, from that of `steps` once it is learning."""
    import torch
    from stable_baselines3 import SAC

    torch.set_num_threads(1)
    model = SAC("MlpPolicy", task, device="cpu")
    model.learn(model.learning_starts + 10)
    return cpu_seconds(lambda: model.learn(steps, reset_num_timesteps=False)) / steps * 1e6


def stop_at_3000(now: mjxshift.TrainingSnapshot) -> None:
    if any(row["mean_return"] >= 3000 for row in now.evaluations):
        now.stop()


def sac(options: argparse.Namespace) -> None:
    """The return that is shown is from other episodes than those which end the run."""
    task, grid = "Hopper-v5", NOMINAL | {"episodes": 32, "seed": 1_000_000}
    watching = {"eval_grid": grid, "eval_every": 10_000, "callback": stop_at_3000}
    settings = {"algo": "sac", "width": 256, **watching}
    runs = [in_new_process(timed_run, task, seed, settings) for seed in range(options.seeds)]
    times, steps, policies = zip(*runs, strict=True)
    returns = listed([mean_return(task, policy) for policy in policies])
    seconds = np.median(times)
    peer = sb3_sac_seconds(task, options.sb3_sac_steps) * SB3_SAC_STEPS / 1e6
    ratios = [f"{peer / seconds:.0f}", f"{10 * seconds / peer * SB3_SAC_STEPS:,.0f}"]
    columns = ["return (3,000)", "steps", "CPU s", f"SB3, {SB3_SAC_STEPS:,} steps"]
    columns += ["times as fast (10)", "SB3's steps in ten times our time"]
    row = [returns, listed(steps), f"{seconds:.0f}", f"{peer:,.0f}", *ratios]
    show(f"SAC on {task} with two layers of 256", columns, [row])


def robustness_grid() -> dict[str, Any]:
    """RobustRLlib's main grid: gravity, morphology and gear, each times 0.6 to 1.4."""
    every = {"index": "all"}
    conditions = [
        {"name": f"{param}_{factor}", "shifts": [shift("scale", param, factor=factor, **entities)]}
        for param, entities in {
            "gravity": {},
            "body_pos_xyz": every,
            "actuator_gear": every,
        }.items()
        for factor in (0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3, 1.4)
    ]
    return {"episodes": 20, "seed": 10000, "grid": conditions}


def shift(mode: str, param: str, **params: Any) -> dict[str, Any]:
    return {"target": "dynamics", "mode": mode, "params": {"param": param, **params}}


def policies_of(options: argparse.Namespace, *arguments: Any, **settings: Any) -> Iterator[Any]:
    for seed in range(options.seeds):
        yield mjxshift.train(*arguments, seed=seed, **settings).policy


def robust(options: argparse.Namespace) -> None:
    rows = []
    for task in options.tasks:
        low, high = mjxshift.load(task).task.score_anchors
        found = []
        for shifts in ((), RANDOMIZATION):
            results = [
                mjxshift.evaluate(task, policy, robustness_grid())
                for policy in policies_of(options, task, "ppo", shifts, options.steps)
            ]
            means = np.array([np.mean([one[name].returns for name in one]) for one in results])
            found.append(listed(100 * (means - low) / (high - low), ".1f"))
        rows.append([task, *found, TARGETS[task][1]])
    title = f"Mean shifted score after {options.steps:,} steps of PPO"
    show(title, ["task", "nominal training", "randomised, 0.9 to 1.1", "RobustRLlib's best"], rows)


def primitive(options: argparse.Namespace) -> None:
    start = {"goal": [0.1, 0.35]}
    shifts = [shift("uniform", "actuator_gear", index="all", low=0.02, high=0.2)]
    env, keys = mjxshift.load(REACHER, shifts), jax.random.split(jax.random.key(99), 1024)

    @jax.jit
    def returns(action: jax.Array) -> jax.Array:
        return jax.vmap(lambda key: env.step(env.reset(key, start), action).reward)(keys)

    rows = []
    for name, under in {"nominal": (), "under the shifts": shifts}.items():
        policies = policies_of(options, REACHER, "cmaes", under, 50_000, start=start, draws=8)
        found = np.sort([returns(policy.action) for policy in policies])
        rows.append([name, listed(found.mean(1), ".2f"), listed(found[:, :256].mean(1), ".2f")])
    title = f"CMA-ES on {REACHER} with weak motors: returns on 1,024 fresh draws"
    show(title, ["search", "mean", "worst quarter"], rows)


def others(options: argparse.Namespace) -> None:
    def distance(task: str, policy: Any) -> float:
        result = mjxshift.evaluate(task, policy, NOMINAL, 1024)["nominal"]
        return 100 * float(result.columns["metric/final_distance"].mean())

    discretised = {"transforms": [mjxshift.ActionDiscretizer(5)]}
    rows = []
    for task, algo, settings, measure, target in [
        ("CartPole-v1", "dqn", {}, mean_return, "return 475"),
        ("Pendulum-v1", "dqn", discretised, mean_return, "return -200"),
        ("Pendulum-v1", "sac", {}, mean_return, "return -200"),
        ("Hopper-v5", "sac", {}, mean_return, "return 2,300"),
        (REACHER, "episodic", {}, distance, "at most 2 cm from unseen goals"),
    ]:
        began = time.process_time()
        policies = list(policies_of(options, task, algo, **settings))
        seconds = (time.process_time() - began) / options.seeds
        found = listed([measure(task, policy) for policy in policies], ",.5g")
        rows.append([task, algo, found, target, f"{seconds:.0f}"])
    show("The other learners' defaults", ["task", "learner", "result", "target", "CPU s"], rows)


def listed(values: Any, style: str = ",.0f") -> str:
    each = f" ({'; '.join(format(value, style) for value in values)})" if len(values) > 1 else ""
    return format(np.median(values), style) + each


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ppo, sac, robust, primitive, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ppo"], help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--tasks", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--steps", type=int, default=10_000_000, help="of each run in `robust`")
    parser.add_argument("--sb3-steps", type=int, default=16_384, help="to time its PPO on")
    parser.add_argument("--sb3-sac-steps", type=int, default=1_000, help="to time its SAC on")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)

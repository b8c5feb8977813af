"""The `mjx` engine beside stock `mjx.step`, on whatever device JAX has, and both against MuJoCo.

Run `python benchmarks/mjx_engine.py [steps] [grid] [TASK ...]`; by default both parts and the three
locomotion tasks. On a CPU it takes one core and counts CPU seconds. Most of its time is compiling.
"""

import functools
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from common import pin, show
from composition import FOUR_SHIFTS, disagreement, gear, grid_of, numpy_policy, shift
from gymnasium_shifts import NumpyPolicy, play

TASKS = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5")
STATE = ("qpos", "qvel", "qacc_warmstart")
# Heavier bodies bring the derived constants into the comparison.
MASS_FACTOR = 1.1
CONDITIONS = {
    "nominal": [],
    "gravity": [shift("dynamics/scale", param="gravity", factor=1.2)],
    "gear": [gear(1.1)],
    "four shifts": FOUR_SHIFTS,
}


def on_cpu() -> bool:
    import jax

    return jax.default_backend() == "cpu"


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    import jax

    clock = time.process_time if on_cpu() else time.perf_counter
    start = clock()
    return jax.block_until_ready(function()), clock() - start


class Visits(NamedTuple):
    """States that a trained policy visits in Gymnasium, its actions there, and the next `qpos`."""

    original: Any
    states: dict[str, np.ndarray]
    actions: np.ndarray
    qpos: np.ndarray


@functools.cache
def visits(task: str, count: int = 256) -> Visits:
    import gymnasium
    import mujoco

    import mjxshift
    from mjxshift.policies.bundled import bundled_policies

    policy = NumpyPolicy(mjxshift.load_policy(bundled_policies(task)["sb3"]))
    env, rows = gymnasium.make(task), []
    original: Any = env.unwrapped
    original.model.body_mass *= MASS_FACTOR
    mujoco.mj_setConst(original.model, original.data)
    obs, _ = env.reset(seed=0)
    for _ in range(8 * count):
        state, action = [getattr(original.data, name).copy() for name in STATE], policy(obs)
        obs, _, terminated, truncated, _ = env.step(action)
        rows.append((*state, action, original.data.qpos.copy()))
        obs = env.reset()[0] if terminated or truncated else obs
    *states, actions, qpos = (np.stack(column[::8]) for column in zip(*rows, strict=True))
    return Visits(original, dict(zip(STATE, states, strict=True)), actions, qpos)


def stock_step(task: str) -> Callable[..., Any]:
    import jax

    from shifts.model.mjx_import import mjx

    original = visits(task).original
    model, blank = mjx.put_model(original.model), mjx.make_data(original.model)

    def step(state: dict[str, Any], action: Any) -> dict[str, Any]:
        data = blank.replace(**state, ctrl=action)
        data = jax.lax.fori_loop(0, original.frame_skip, lambda _, d: mjx.step(model, d), data)
        return {name: getattr(data, name) for name in STATE}

    return step


def engine_step(task: str, engine: str) -> Callable[..., Any]:
    """A whole `env.step`, in an episode whose model has been shifted."""
    import jax

    import mjxshift

    heavy = shift("dynamics/scale", param="body_mass", index="all", factor=MASS_FACTOR)
    env = mjxshift.load(task, [heavy], engine=engine)
    begun = jax.jit(env.reset)(jax.random.key(0))

    def step(state: dict[str, Any], action: Any) -> dict[str, Any]:
        episode = begun.episode.replace(data=begun.episode.data | state)
        data = env.step(begun.replace(episode=episode), action).episode.data
        return {name: data[name] for name in STATE}

    return step


class Measured(NamedTuple):
    """`errors` are the median, the 99th percentile and the worst of each state's `qpos`."""

    rate: float
    compiling: float
    errors: np.ndarray

    def cells(self) -> list[str]:
        errors = " / ".join(f"{error:.0e}" for error in self.errors)
        return [f"{self.rate:,.0f}", f"{self.compiling:.0f} s", errors]


def measure(task: str, engine: str, batch: int) -> Measured:
    """Times one control step of `batch` episodes on an engine, or on `stock` MJX."""
    import jax

    _, states, actions, expected = visits(task)
    rows = np.arange(batch) % len(actions)
    given = jax.device_put(jax.tree.map(lambda column: column[rows], (states, actions)))
    step = stock_step(task) if engine == "stock" else engine_step(task, engine)
    run = functools.partial(jax.jit(jax.vmap(step)), *given)
    found, first = timed(run)
    seconds = min(timed(run)[1] for _ in range(3))
    # Far down the track, float32 cannot hold the distance itself to better than 1e-5.
    errors = abs(np.asarray(found["qpos"]) - expected[rows])[:, 1:].max(1)
    return Measured(batch / seconds, first - seconds, np.quantile(errors, [0.5, 0.99, 1]))


def steps(tasks: list[str]) -> None:
    batch, rows = 256 if on_cpu() else 8192, []
    for task in tasks:
        stock, tuned = measure(task, "stock", batch), measure(task, "mjx", batch)
        rows.append([task, "stock mjx.step", *stock.cells(), "", ""])
        rows.append(["", "mjx engine", *tuned.cells(), f"{tuned.rate / stock.rate:.1f}x", "3x"])
    errors = "qpos error: median / p99 / worst"
    columns = ["task", "physics", "steps/s", "compile", errors, "ratio", "target"]
    show(f"A control step from a trained policy's states, batch {batch}", columns, rows)


def shifted_grid(engine: str, episodes: int) -> tuple[float, bool]:
    """Returns the live steps a second, and whether every mean return is Gymnasium's."""
    import jax

    import mjxshift

    run = functools.partial(mjxshift.evaluate, "Hopper-v5", "sb3", grid_of(CONDITIONS), episodes)
    (_, first), (result, seconds) = (timed(lambda: run(engine=engine)) for _ in range(2))
    rate = sum(int(result[name].lengths.sum()) for name in CONDITIONS) / seconds
    rows, policy = [], numpy_policy()
    for name, shifts in CONDITIONS.items():
        ours, theirs = result[name].returns, play(shifts, policy, 16)[0]
        rows.append([name, f"{ours.mean():.0f}", f"{theirs.mean():.0f}"])
        rows[-1].append("yes" if disagreement(ours, theirs) <= 1 else "NO")
    show(
        f"Hopper on {engine}, {jax.devices()[0].device_kind}, {episodes} episodes a condition: "
        f"{rate:,.0f} live steps/s, compile {first - seconds:.0f} s",
        ["condition", "mean return", "in Gymnasium", "within 4 standard errors + 1%"],
        rows,
    )
    return rate, all(row[-1] == "yes" for row in rows)


def use_device() -> None:
    """Pins a run on a CPU to one core. That must precede JAX's start, so another process asks."""
    code = "import jax; print(jax.default_backend())"
    if subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "cpu":
        pin()


if __name__ == "__main__":
    use_device()
    parts = {"steps", "grid"}.intersection(sys.argv) or {"steps", "grid"}
    if "steps" in parts:
        steps([name for name in sys.argv[1:] if name not in parts] or list(TASKS))
    if "grid" in parts and not shifted_grid("mjx", 16 if on_cpu() else 2048)[1]:
        raise SystemExit("A mean return differs from Gymnasium's.")

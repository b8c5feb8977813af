"""Records Fancy Gym's TableTennis and BeerPong on this MuJoCo. It needs torch and mp_pytorch 0.1.3.

    python -m tests.tasks.wam.data.record

Random plans hardly ever return a ball or reach the cup, so a search on mjxshift's tasks proposes
the parameters. Every result that is stored is the original's.
"""

import functools
import importlib
import sys
import types
from pathlib import Path

import gymnasium
import jax
import mp_pytorch.mp  # noqa: F401
import numpy as np

import mjxshift
from tests.tasks.fancy_gym import original
from tests.tasks.wam.recordings import kept_steps

HERE = Path(__file__).parent
_real = {name: module for name, module in sys.modules.items() if name.startswith("mp_pytorch")}
tennis, pong = original("table_tennis.table_tennis_env"), original("beerpong.beerpong")
sys.modules |= _real
# Gymnasium 1.0 dropped the class that this module wraps, and the forwarding of attributes.
sys.modules["fancy_gym.utils.env_compatibility"] = types.SimpleNamespace(EnvCompatibility=None)
gymnasium.Wrapper.__getattr__ = lambda self, name: getattr(vars(self).get("env"), name)
registry = importlib.import_module("fancy_gym.envs.registry")
strokes, throws = original("table_tennis.mp_wrapper"), original("beerpong.mp_wrapper")

# The time limits of the last two, 62 in Fancy Gym, are raised so that the throw is scored.
TASKS = {
    "TableTennis4DProMP-v0": (tennis.TableTennisEnv, strokes.TT_MPWrapper, 350),
    "TableTennisWindProDMP-v0": (tennis.TableTennisWind, strokes.TTVelObs_MPWrapper, 350),
    "TableTennisGoalSwitchingReplanProDMP-v0": (
        tennis.TableTennisGoalSwitching,
        strokes.TT_MPWrapper_Replan,
        350,
    ),
    "BeerPongProMP-v0": (pong.BeerPongEnv, throws.MPWrapper, 300),
    "BeerPongFixedReleaseProMP-v0": (pong.BeerPongEnv, throws.MPWrapper_FixedRelease, 300),
    "BeerPongStepBasedProMP-v0": (
        pong.BeerPongEnvStepBasedEpisodicReward,
        throws.MPWrapper_FixedRelease,
        63,
    ),
}
KINDS = {
    "missed": lambda m, t: ~m.hit & m.landed,
    "out": lambda m, t: m.settled & ~m.returned & (m.landing[:, 0] < 0),
    "short": lambda m, t: m.settled & (np.abs(m.landing - [0.7, 0]).max(1) < 0.65),
    "returned": lambda m, t: m.returned & (np.linalg.norm(m.landing - m.goals[:, 1], axis=1) > 0.3),
    "on_goal": lambda m, t: m.returned & (np.linalg.norm(m.landing - m.goals[:, 1], axis=1) < 0.15),
    "refused": lambda m, t: t == 0,
    "refused_later": lambda m, t: t == 50,
    "dropped": lambda m, t: m.dropped & (np.abs(m.release_time - 0.55) < 0.4),
    "bounced": lambda m, t: m.bounced & ~m.in_cup & (m.nearest > 0.1),
    "rim": lambda m, t: m.bounced & ~m.in_cup & (m.nearest < 0.01),
    "in_cup": lambda m, t: m.in_cup,
    "early": lambda m, t: m.release_time < 0.08,
    "late": lambda m, t: m.release_time > 1.1,
}
WANTED = {
    "TableTennis4DProMP-v0": "missed out short returned on_goal refused",
    "TableTennisWindProDMP-v0": "returned refused",
    "TableTennisGoalSwitchingReplanProDMP-v0": "on_goal refused_later",
    "BeerPongProMP-v0": "dropped bounced rim in_cup early late",
    "BeerPongFixedReleaseProMP-v0": "in_cup",
    "BeerPongStepBasedProMP-v0": "dropped in_cup",
}


class Taped(gymnasium.Wrapper):
    """Keeps every step. The actions are rounded to float32, in which they are stored."""

    def reset(self, **arguments):
        self.tape = []
        return self.env.reset(**arguments)

    def step(self, action):
        action = action.astype(np.float32)
        obs, reward, terminated, truncated, info = self.env.step(action.astype(float))
        row = {"action": action, "obs": obs, "reward": reward, "terminated": terminated}
        self.tape.append(row | {f"info.{name}": value for name, value in info.items()})
        return obs, reward, terminated, truncated, info


def black_box(task_id):
    kind, wrapper, limit = TASKS[task_id]
    gymnasium.register(f"recorded/{task_id}", kind, max_episode_steps=limit)
    taped = type("Interface", (wrapper,), {"__init__": lambda s, e: wrapper.__init__(s, Taped(e))})
    mp_type = "ProDMP" if "ProDMP" in task_id else "ProMP"
    return registry.bb_env_constructor(
        f"recorded/{task_id}", taped, mp_type, disable_env_checker=True
    )


def drawn_start(base, seed):
    """Returns what the original draws for an episode, as mjxshift's `start`."""
    obs = base.reset(seed=seed)[0]
    if isinstance(base, pong.BeerPongEnv):
        return {"goal": obs[-2:]}
    start = {"ball": obs[14:16], "goal": obs[-2:]}
    if base._enable_artificial_wind:
        start["wind"] = base._artificial_force
    if base._goal_switching_step:
        base._steps = base._goal_switching_step
        start["second_goal"] = base.step(np.zeros(7))[0][-2:]
    return start


def search(task_id, start, accept):
    """Returns parameters, (plans, n), of each wanted kind, met by the cross-entropy method."""
    env = mjxshift.load(task_id)

    def episode(params):
        def plan(state, one):
            after = jax.lax.cond(state.done, lambda: state, lambda: env.step(state, one))
            return after.replace(idle=after.done), None

        state = jax.lax.scan(plan, env.reset(jax.random.key(0), start), params)[0]
        return state.reward, env.scene(state).memory, state.t

    play, random, found = jax.jit(jax.vmap(episode)), np.random.default_rng(0), {}
    space, wanted = env.action_space, WANTED[task_id].split()
    low, high = (np.where(space.bounded_below, b, 0) for b in (space.low, np.fmin(space.high, 1.5)))
    mean = np.tile((low + high) / 2, (env.max_plans, 1))
    std = np.tile(np.where(space.bounded_below, (high - low) / 4, 0.7), (env.max_plans, 1))
    for _ in range(40):
        params = (mean + std * random.normal(size=(512, *mean.shape))).astype(np.float32)
        reward, memory, t = jax.device_get(play(params))
        for kind in set(wanted) - found.keys():
            matches = params[KINDS[kind](memory, t)][:3]
            if (match := next(filter(accept, matches), None)) is not None:
                found[kind] = match
        if len(found) == len(wanted):
            break
        best = params[np.argsort(-reward)[:32]]
        mean, std = best.mean(0), 0.4 * std + 0.6 * best.std(0)
    print(task_id, "lacks", set(wanted) - found.keys(), flush=True)
    return found


def record(env, task_id, seed, params, t=0):
    start = drawn_start(env.unwrapped, seed)
    # A second reset, since BeerPong's first observation measures to the cup of the reset before.
    context, plans = env.reset(seed=seed)[0], []
    episode = {f"start.{name}": value for name, value in start.items()}
    episode |= {"params": params, "context": context, "first_obs": env.unwrapped._get_obs()}
    episode["t"] = env.unwrapped._steps = t
    if task_id == "BeerPongProMP-v0":
        # What its `episode_callback` would do, if Fancy Gym called it.
        episode["release_time"] = max(float(params[0, 0]), 0.02)
        env.unwrapped.release_step = episode["release_time"] / env.unwrapped.dt
    if task_id == "TableTennisWindProDMP-v0":
        # Its `relative_goal`, which mp_pytorch ignores: the plan is made from 0, and then moved.
        env.condition_pos, rest = np.zeros(7), env.unwrapped.data.qpos[:7].copy()
        env.env.set_episode_arguments = lambda _, pos, vel: (pos + rest, vel)
    for one in params:
        obs, reward, terminated, truncated, info = env.step(one)
        ends = {"terminated": terminated, "truncated": truncated}
        plans.append({"obs": obs, "reward": reward, "length": info["trajectory_length"], **ends})
        if terminated or truncated:
            break
    episode |= {f"plan.{name}": [plan[name] for plan in plans] for name in plans[0]}
    tape = env.get_wrapper_attr("tape")
    for name in tape[0] if tape else ():
        values = np.array([row[name] for row in tape])
        is_whole = name == "action" or values.ndim == 1
        values = values if is_whole else values[kept_steps(len(tape))]
        episode[f"step.{name}"] = values.astype(np.float32) if values.dtype == float else values
    return episode


def is_repeatable(env, task_id, seed, params):
    """Whether the original agrees with itself under a nudge. A flailing arm or a rim is chaotic."""
    episode, base = record(env, task_id, seed, params), env.unwrapped
    end = base.state_vector()
    base.reset(seed=seed)
    base.data.qvel[:7] += 1e-13
    for action in episode.get("step.action", ()):
        base.step(action.astype(float))
    if np.abs(base.state_vector() - end).max() > 1e-8:
        return False
    twins = (record(env, task_id, seed, params * np.float32(1 + e)) for e in (-1e-6, 1e-6))
    return all(
        np.allclose(twin[name][-1], episode[name][-1], 0, 5e-4)
        for twin in twins
        for name in ("plan.reward", "plan.obs")
    )


def main():
    files, starts = {"tennis": {}, "pong": {}}, {}
    for task_id in TASKS:
        env = black_box(task_id)
        drawn = [drawn_start(env.unwrapped, seed) for seed in range(1000)]
        if "Fixed" not in task_id and "StepBased" not in task_id:
            starts |= {f"{task_id}/{k}": np.float32([one[k] for one in drawn]) for k in drawn[0]}
        seed = next(
            seed
            for seed, start in enumerate(drawn)
            if start.get("second_goal", [0, -1])[1] < 0 and abs(start.get("wind", 1)) > 0.07
        )
        accept = functools.partial(is_repeatable, env, task_id, seed)
        found = {kind: (one, 0) for kind, one in search(task_id, drawn[seed], accept).items()}
        if task_id == "TableTennis4DProMP-v0":
            # With the clock put forward, the time limit comes while the ball flies back.
            found["aloft"] = found["on_goal"][0], 150
        for kind, (params, t) in found.items():
            episode = record(env, task_id, seed, params, t)
            print(" ", kind, episode["plan.length"], episode["plan.reward"], flush=True)
            file = files["pong" if "BeerPong" in task_id else "tennis"]
            file |= {f"{task_id}/{kind}/{name}": value for name, value in episode.items()}
    for name, arrays in (files | {"starts": starts}).items():
        np.savez_compressed(HERE / f"{name}.npz", **arrays)


if __name__ == "__main__":
    main()

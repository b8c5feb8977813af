"""A learner that compiles at once, whose result is known, and that misbehaves on request."""

import dataclasses
import os
import signal
import time
from pathlib import Path

import jax
import jax.numpy as jnp

import mjxshift
from mjxshift.learning.learner import Progress, Settings
from mjxshift.policies.policy import ConstantPolicy
from tests.toys import Slope

TASK, CLIMB = "tests.toys:Slope", "tests.experiments.learners:Climb"
OTHER_TASK = "tests.experiments.learners:Hill"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hill(Slope):
    noise: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClimbSettings(Settings):
    stride: float = 1.0


class Climb(mjxshift.Learner):
    """Its action begins at the seed, and grows by `stride` at each step."""

    settings_type = ClimbSettings

    def __init__(self, env, steps, settings):
        super().__init__(steps, 1)
        self.settings = settings

    def init(self, key):
        return jnp.float32(jax.random.key_data(key)[-1:])

    def update(self, state):
        one = jnp.int32(1)
        return state + self.settings.stride, Progress(one, state[0], one, 0 * one, {})

    def policy(self, state):
        return ConstantPolicy(state)


def obey(snapshot):
    """A callback that logs each step, and does what a file `SEED.STEP.ORDER` in $ORDERS says."""
    orders, action = Path(os.environ["ORDERS"]), snapshot.row["mean_return"]
    seed, step = round(action - snapshot.steps + 1), snapshot.steps
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    with (orders / "log").open("a") as log:
        print(seed, step, os.getpid(), os.getppid(), cores, jax.process_count(), file=log)
    if (orders / f"{seed}.{step}.crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    if (orders / f"{seed}.{step}.raise").exists():
        raise ZeroDivisionError("as ordered")
    while (orders / f"{seed}.{step}.wait").exists():
        time.sleep(0.05)

"""`make_sb3_vec`, which loads Stable-Baselines3 only when it is called."""

import functools
from typing import Any

from mjxshift.adapters.hosted_vector import HostedVectorEnv
from mjxshift.adapters.make import make_vec
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError
from mjxshift.tasks.registry import require_extra


def make_sb3_vec(
    task_id: TaskLike,
    num_envs: int,
    shifts: ShiftsLike = None,
    seed: int | None = None,
    **kwargs: Any,
) -> Any:
    """Returns the batch of `make_vec` as a `VecEnv` of Stable-Baselines3. It needs the extra `sb3`.

    It stands in for the result of Stable-Baselines3's `make_vec_env`. Each lane has an `info`
    dictionary of its own, which on an episode's last step also holds `terminal_observation` and
    the `episode` statistics of a `Monitor`. To write those to a file, add a `VecMonitor`, which
    warns that it replaces them.

    A hosted task gives a `DummyVecEnv`. The lanes of a native task are not Python objects, so:

    - `get_attr` reads the task's attributes, but `set_attr` refuses to change one. Give it as an
      argument or a shift.
    - `env_method` offers `reset`, `render`, `get_wrapper_attr`, `set_wrapper_attr` and, on a goal
      task, `compute_reward` for hindsight replay.
    - Gymnasium wrappers cannot go around a lane. Use `transforms`, or a `VecEnvWrapper`.

    Args:
        task_id: the task, in any form that `make` takes.
        num_envs: the number of episodes that run side by side.
        shifts: the shifts of every lane.
        seed: lane `i` begins with the seed `seed + i`. A model that is given a seed of its own
            calls the environment's `seed` method, which then decides.
        **kwargs: `transforms`, `engine`, `actor`, `render_mode` and the arguments of the viewer
            and of the task, as for `make_vec`.
    """
    require_extra("sb3", "make_sb3_vec")
    if fixed := kwargs.keys() & {"autoreset_mode", "arrays"}:
        raise UsageError(f"Stable-Baselines3 decides {min(fixed)!r}. Leave it out.")
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    from mjxshift.adapters.sb3_vector import Sb3VecEnv

    batch: Any = make_vec(
        task_id, num_envs, shifts, seed=seed, autoreset_mode="same_step", **kwargs
    )
    if isinstance(batch, HostedVectorEnv):
        envs = DummyVecEnv([functools.partial(Monitor, env) for env in batch.envs])
    else:
        envs = Sb3VecEnv(batch)
    if seed is not None:
        envs.action_space.seed(int(seed))
    return envs

"""Every task under a Gymnasium id. Registering loads neither JAX nor MuJoCo."""

import dataclasses
import inspect
import re
from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from mjxshift.tasks.registry import entries

_NO_LIMIT = 2**31 - 1


def register_with_gymnasium(task_ids: Iterable[str] | None = None) -> None:
    """Registers `mjxshift/ID`, with `-` for each `:` and `/`, which Gymnasium's ids reserve.

    Fancy Gym's namespaced ids are also registered as they are.
    """
    for task_id in entries() if task_ids is None else task_ids:
        spec = EnvSpec(
            f"mjxshift/{re.sub('[:/]', '-', task_id)}",
            entry_point=f"{__name__}:create",
            vector_entry_point="mjxshift.adapters.making:make_vec",
            kwargs={"task_id": task_id},
            order_enforce=False,
            disable_env_checker=True,
        )
        # `gymnasium.register` would search the whole registry for each of hundreds of ids.
        gymnasium.registry[spec.id] = spec
        if re.fullmatch(r"(fancy|[\w-]+_(ProMP|DMP|ProDMP))/[\w.-]+", task_id):
            gymnasium.registry[task_id] = dataclasses.replace(spec, id=task_id)


def create(task_id: Any, **kwargs: Any) -> gymnasium.Env:
    from mjxshift.adapters.make import make

    # `gymnasium.make` keeps `max_episode_steps` for a wrapper of its own. The task's limit lies
    # inside the shifts, where it would cut a longer episode short, so it has to learn of it.
    frame = inspect.currentframe()
    if frame and frame.f_back and frame.f_back.f_code is gymnasium.make.__code__:
        asked = frame.f_back.f_locals
        if limit := asked["max_episode_steps"] or asked["env_spec"].max_episode_steps:
            kwargs["max_episode_steps"] = _NO_LIMIT if limit == -1 else limit
    return make(task_id, **kwargs)

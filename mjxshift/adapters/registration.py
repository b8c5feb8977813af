"""Every task under a Gymnasium id. Registering loads neither JAX nor MuJoCo."""

import dataclasses
import importlib.util
import inspect
import re
from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from mjxshift.references import import_reference
from mjxshift.tasks.registry import Entry, entries

_NO_LIMIT = 2**31 - 1


def register_with_gymnasium(task_ids: Iterable[str] | None = None) -> None:
    """Registers `mjxshift/ID`, with `-` for each `:` and `/`, which Gymnasium's ids reserve.

    Fancy Gym's ids are also registered as they are: those with a namespace, and the older
    spelling of each primitive variant, which its lists hold.
    """
    table = entries()
    # Shimmy registers the same ids, and would warn of each that is taken.
    suites = "metaworld" if importlib.util.find_spec("shimmy") else "metaworld|dm_control"
    for task_id in table if task_ids is None else task_ids:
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
        elif re.match(f"({suites})/", task_id) or _is_listed(table[task_id]):
            gymnasium.registry.setdefault(task_id, dataclasses.replace(spec, id=task_id))
        elif task_id == "Reacher-v2" and _only_raises(gymnasium.registry.get(task_id)):
            gymnasium.registry[task_id] = dataclasses.replace(spec, id=task_id)


def has_gymnasium_original(task_id: Any) -> bool:
    """Whether Gymnasium has a class of its own under the id of one of the library's tasks."""
    if not (isinstance(task_id, str) and task_id in entries() and task_id in gymnasium.registry):
        return False
    return gymnasium.registry[task_id].entry_point != f"{__name__}:create"


def _only_raises(spec: EnvSpec | None) -> bool:
    """Gymnasium keeps the ids that needed mujoco-py, to say that they are gone."""
    return spec is None or getattr(spec.entry_point, "__name__", "") == "_raise_mujoco_py_error"


def _is_listed(entry: Entry) -> bool:
    return "variant" in entry.kwargs and not entry.alias


def create(task_id: Any, import_first: Iterable[str] = (), **kwargs: Any) -> gymnasium.Env:
    """`import_first` names the modules that register a user's own task or modes."""
    from mjxshift.adapters.make import make

    for module in import_first:
        import_reference(module)
    # `gymnasium.make` keeps `max_episode_steps` for a wrapper of its own. The task's limit lies
    # inside the shifts, where it would cut a longer episode short, so it has to learn of it.
    frame = inspect.currentframe()
    if frame and frame.f_back and frame.f_back.f_code is gymnasium.make.__code__:
        asked = frame.f_back.f_locals
        if limit := asked["max_episode_steps"] or asked["env_spec"].max_episode_steps:
            kwargs["max_episode_steps"] = _NO_LIMIT if limit == -1 else limit
    return make(task_id, **kwargs)

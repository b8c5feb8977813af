"""Turns a step-based task's id into the entries of its primitive variants. It loads no JAX."""

import re
from collections.abc import Mapping
from typing import Any

from mjxshift.tasks.registry import Entry

MP_TYPES = ("ProMP", "DMP", "ProDMP")
FACTORY = "mjxshift.envs.primitive_tasks:primitive_task"

Configs = Mapping[str, Mapping[str, Any]]
"""For each of some `MP_TYPES`, the configuration's departures from that type's defaults."""


def primitive_entries(
    step_id: str,
    mp_wrapper: Any,
    configs: Configs,
    *,
    namespace: str,
    base_id: str | None = None,
    old_configs: Configs | None = None,
    extra: str | None = None,
    hosted: bool = False,
) -> dict[str, Entry]:
    """Returns an entry under both spellings for each type in `configs`.

    Args:
        step_id: as in `Reacher5d-v0`, `dmc:ball_in_cup-catch` or `metaworld:button-press-v2`.
        mp_wrapper: a `RawInterface` class, or its `module:name`. For a hosted task, a
            `RawInterfaceWrapper` class.
        namespace: `fancy`, `gym`, `dm_control`, `metaworld` or a user's own.
        base_id: the task to load, if that is not `step_id`.
        old_configs: what the older spelling changes on top of `configs`.
    """
    table = {}
    for mp_type, config in configs.items():
        old_id, new_id = spellings(step_id, mp_type, namespace)
        old_config = (old_configs or {}).get(mp_type, {})
        for task_id, layers in {new_id: (config,), old_id: (config, old_config)}.items():
            variant = {
                "base_id": base_id or step_id,
                "mp_wrapper": mp_wrapper,
                "mp_type": mp_type,
                "namespace": namespace,
                "layers": layers,
            }
            alias = task_id == new_id
            table[task_id] = Entry(FACTORY, {"variant": variant}, hosted, extra, alias=alias)
    return table


def spellings(step_id: str, mp_type: str, namespace: str) -> tuple[str, str]:
    """Returns the older and the newer id, as in `Reacher5dDMP-v0` and `fancy_DMP/Reacher5d-v0`."""
    name = re.split("[:/]", step_id)[-1]
    if step_id.startswith("dmc:"):
        old = f"dmc_{name.removesuffix('_features')}_{mp_type.lower()}-v0"
        return old, f"{namespace}_{mp_type}/{name.removeprefix('manipulation-')}-v0"
    stem = re.sub(r"-v\d+$", "", name)
    version = name.removeprefix(stem)
    if step_id.startswith("metaworld:"):
        stem = stem.title().replace("-", "")
    elif "/" in step_id:
        stem = f"{namespace}/{stem}"
    return f"{stem}{mp_type}{version}", f"{namespace}_{mp_type}/{name}"

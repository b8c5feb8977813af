"""`register` and `upgrade`: ids for the primitive variants of a user's own task."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium

from mjxshift.adapters.black_box.make_bb import black_box_recipe
from mjxshift.adapters.registration import register_with_gymnasium
from mjxshift.core.recipe import Recipe
from mjxshift.core.task import Task
from mjxshift.errors import UsageError, unknown_name
from mjxshift.references import import_reference
from mjxshift.tasks.primitive_variants.catalog import add_to_catalog
from mjxshift.tasks.primitive_variants.interface import RawInterface, RawInterfaceWrapper
from mjxshift.tasks.primitive_variants.naming import MP_TYPES, primitive_entries
from mjxshift.tasks.registry import entries, register_task
from mjxshift.wrappers.black_box.config import config_for, read_mp_type
from mjxshift.wrappers.black_box.transform import read_mp_wrapper

Overrides = Mapping[str, Mapping[str, Any]] | None


def register(
    id: str,
    entry_point: str | Callable[..., Any] | None = None,
    mp_wrapper: Any = None,
    register_step_based: bool = True,
    add_mp_types: Sequence[str] = MP_TYPES,
    mp_config_override: Overrides = None,
    **kwargs: Any,
) -> None:
    """Gives an id to a `Task` class or to a Gymnasium environment, and then calls `upgrade`.

    Args:
        id: The id of the step-based task, such as `lab/Arm-v0`.
        entry_point: The class, or its `module:name`.
        mp_wrapper: As for `upgrade`.
        register_step_based: If false, the task must have the id already, and only its primitive
            variants are added.
        add_mp_types: As for `upgrade`.
        mp_config_override: As for `upgrade`.
        **kwargs: The arguments of `gymnasium.register`, such as `max_episode_steps` and `kwargs`.
    """
    if register_step_based:
        if entry_point is None:
            raise UsageError(
                "register needs an entry_point. For a task that has an id already, use upgrade."
            )
        found = import_reference(entry_point) if isinstance(entry_point, str) else entry_point
        if isinstance(found, type) and issubclass(found, Task):
            register_task(id, found, **kwargs.pop("kwargs", {}), **kwargs)
        elif id in entries():
            raise UsageError(f"{id!r} is the id of a task already; choose another.")
        else:
            gymnasium.register(id, entry_point, **kwargs)
    upgrade(id, mp_wrapper, add_mp_types, mp_config_override=mp_config_override)


def upgrade(
    id: str,
    mp_wrapper: Any = None,
    add_mp_types: Sequence[str] = MP_TYPES,
    base_id: str | None = None,
    mp_config_override: Overrides = None,
) -> None:
    """Adds the primitive variants of `lab/Arm-v0` as `lab_DMP/Arm-v0`, `lab/ArmDMP-v0` and so on.

    Args:
        id: The id that the variants are named after. Without a namespace, it counts as one of
            `gym`.
        mp_wrapper: The task's interface. By default it is `RawInterface` for a native task, and
            `RawInterfaceWrapper` for any other.
        add_mp_types: Which of `ProMP`, `DMP` and `ProDMP` to add. By default all three are added.
        base_id: The task to load, if that is not `id`.
        mp_config_override: Maps a type, such as `ProMP`, to the configuration dictionaries to lay
            over the interface's `mp_config`.
    """
    base_id, known = base_id or id, entries()
    if base_id not in known and base_id not in gymnasium.registry:
        choices = [*known, *gymnasium.registry]
        raise UsageError(unknown_name("task", base_id, choices, "Register it first."))
    is_native = base_id in known and not known[base_id].hosted
    interface = read_mp_wrapper(mp_wrapper or (RawInterface if is_native else RawInterfaceWrapper))
    overrides = {read_mp_type(name): layer for name, layer in (mp_config_override or {}).items()}
    names = [add_mp_types] if isinstance(add_mp_types, str) else add_mp_types
    configs = {mp_type: overrides.get(mp_type, {}) for mp_type in map(read_mp_type, names)}
    for mp_type, layer in configs.items():
        config_for(interface.mp_config, mp_type, layer)

    table = primitive_entries(
        id,
        interface,
        configs,
        namespace=_namespace_of(id),
        base_id=base_id,
        extra=known[base_id].extra if base_id in known else None,
        hosted=issubclass(interface, RawInterfaceWrapper),
    )
    if taken := [task_id for task_id in table if task_id in known]:
        warnings.warn(f"Replacing {', '.join(taken)}.", stacklevel=2)
    known |= {key: dataclasses.replace(entry, factory=_variant) for key, entry in table.items()}
    add_to_catalog(table)
    register_with_gymnasium(table)


def _namespace_of(task_id: str) -> str:
    if ":" in task_id:
        return task_id.partition(":")[0].replace("dmc", "dm_control")
    if task_id.count("/") > 1:
        raise UsageError(f"An id is NAME-v0 or NAMESPACE/NAME-v0, not {task_id!r}.")
    return task_id.rpartition("/")[0] or "gym"


def _variant(variant: Mapping[str, Any], **kwargs: Any) -> Recipe:
    parts = variant["base_id"], [variant["mp_wrapper"]], variant["layers"]
    return black_box_recipe(*parts, mp_type=variant["mp_type"], **kwargs)

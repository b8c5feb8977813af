"""Fancy Gym's dictionaries of primitive ids. They list each task that loads here, once."""

from collections.abc import Mapping

from mjxshift.tasks.primitive_variants.ids import TASKS
from mjxshift.tasks.primitive_variants.naming import MP_TYPES
from mjxshift.tasks.registry import Entry, is_installed


def _empty() -> dict[str, list[str]]:
    return {key: [] for key in (*MP_TYPES, "all")}


ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS = _empty()
ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS = _empty()
ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS = _empty()
ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS = _empty()
ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS = _empty()
MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS = {
    "fancy": ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    "gym": ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    "dm_control": ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    "metaworld": ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
}


def add_to_catalog(table: Mapping[str, Entry]) -> None:
    for task_id, entry in table.items():
        if entry.alias or not is_installed(entry.extra):
            continue
        variant = entry.kwargs["variant"]
        own = MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS.setdefault(variant["namespace"], _empty())
        for catalog in (ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS, own):
            for ids in (catalog[variant["mp_type"]], catalog["all"]):
                if task_id not in ids:
                    ids.append(task_id)


add_to_catalog(TASKS)

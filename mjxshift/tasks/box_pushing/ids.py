"""The ids of BoxPushing, in both spellings."""

import dataclasses

from mjxshift.tasks.primitive_variants.naming import MP_TYPES, Configs, primitive_entries
from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.box_pushing"
_REWARDS = ("Dense", "TemporalSparse", "TemporalSpatialSparse")
_ALL: Configs = {mp_type: {} for mp_type in MP_TYPES}

_OLD_SPELLING = {
    f"BoxPushing{start}{reward}-v0": Entry(f"{_HERE}.task:BoxPushing{reward}", arguments)
    for reward in _REWARDS
    for start, arguments in {"": {}, "RandomInit": {"random_init": True}}.items()
}

TASKS = _OLD_SPELLING | {
    f"fancy/{name}": dataclasses.replace(entry, alias=True) for name, entry in _OLD_SPELLING.items()
}

_TABLES = [
    *(
        primitive_entries(name, f"{_HERE}.interfaces:Interface", _ALL, namespace="fancy")
        for name in _OLD_SPELLING
    ),
    *(
        primitive_entries(
            f"BoxPushing{reward}Replan-v0",
            f"{_HERE}.interfaces:ReplanInterface",
            _ALL,
            namespace="fancy",
            base_id=f"BoxPushing{reward}-v0",
        )
        for reward in _REWARDS
    ),
]
PRIMITIVES = {task_id: entry for table in _TABLES for task_id, entry in table.items()}

"""Fancy Gym's dictionaries of primitive ids are exports of `mjxshift`.

Each maps `ProMP`, `DMP`, `ProDMP` and `all` to a list of ids:

- `ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS` has those of every suite.
- `ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS` has Fancy Gym's own.
- `ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS` has Gymnasium's.
- `ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS` has DeepMind Control's.
- `ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS` has Meta-World's.

`MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS` maps the namespaces `fancy`, `gym`, `dm_control` and
`metaworld`, and any that `upgrade` adds, to such a dictionary.

A suite whose extra is missing has no ids. A task is listed once, in the older spelling, but `in`
knows both spellings. `gymnasium.make` takes every listed id.
"""

from collections.abc import Iterable, Mapping

from mjxshift.tasks.primitive_variants.ids import TASKS
from mjxshift.tasks.primitive_variants.naming import MP_TYPES
from mjxshift.tasks.registry import Entry, is_installed


class _Ids(list[str]):
    """Holds one id for each task, but `in` knows its other spellings too."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        super().__init__(ids)
        self.spellings: set[str] = set()

    def __contains__(self, task_id: object) -> bool:
        return task_id in self.spellings or super().__contains__(task_id)


def _empty() -> dict[str, _Ids]:
    return {key: _Ids() for key in (*MP_TYPES, "all")}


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
        if not is_installed(entry.extra):
            continue
        variant = entry.kwargs["variant"]
        own = MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS.setdefault(variant["namespace"], _empty())
        for catalog in (ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS, own):
            for ids in (catalog[variant["mp_type"]], catalog["all"]):
                if entry.alias:
                    ids.spellings.add(task_id)
                elif task_id not in ids:
                    ids.append(task_id)


add_to_catalog(TASKS)

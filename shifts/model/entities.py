"""Turns the `index` of a shift into rows of a model field.

An edit's `index` says which bodies, joints, geoms or actuators it changes.

- A name or a number, such as `thigh`, `2` or `-1`, means that one.
- `all` means every one, the world body and the floor included.
- A shell pattern, such as `"*_joint"`, means those whose names match it.
- `base` means the body that carries the robot, on a free joint or on slides that nothing drives.
- `actuated` means the joints that actuators drive, directly or through tendons.
- `imu` means the sites that have a gyro or an accelerometer.
- A list, such as `[thigh, "f*"]`, means all that its items mean.

`base`, `actuated` and `imu` let one file serve any robot. If the model has a part with such a name,
the word means that part.
"""

import fnmatch
import numbers
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from shifts.errors import ShiftError, unknown_name
from shifts.model.roles import ROLES

_COUNTS = {
    "body": "nbody",
    "joint": "njnt",
    "geom": "ngeom",
    "actuator": "nactuator",
    "material": "nmat",
    "light": "nlight",
    "camera": "ncam",
    "site": "nsite",
    "tendon": "ntendon",
    "hfield": "nhfield",
}
ENTITIES = (*_COUNTS, "dof", "component")

# An actuator may have several controls and several outputs, and these fields have a row for each.
_FIRST_ROWS = {
    **{f"actuator_{name}": "actuator_ctrladr" for name in ("ctrlrange", "ctrllimited")},
    **{f"actuator_{n}": "actuator_outadr" for n in ("gear", "acc0", "length0", "lengthrange")},
}


def entity_names(mj_model: mujoco.MjModel, entity: str) -> list[str]:
    """Returns the name of each row of a field of `entity`; '' where a row has none.

    Besides MuJoCo's object types, `entity` may be `component` (x, y, z) or `dof`, where a joint's
    name stands for its first degree of freedom.
    """
    if entity == "component":
        return ["x", "y", "z"]
    if entity == "dof":
        first_dofs = dict(zip(mj_model.jnt_dofadr, entity_names(mj_model, "joint"), strict=True))
        return [first_dofs.get(dof, "") for dof in range(mj_model.nv)]
    kind, count = mujoco.mju_str2Type(entity), getattr(mj_model, _COUNTS[entity])
    return [mujoco.mj_id2name(mj_model, kind, row) or "" for row in range(count)]


def shown_names(mj_model: mujoco.MjModel, entity: str) -> list[str]:
    """Returns what a message calls each row."""
    names = entity_names(mj_model, entity)
    return [repr(name) if name else f"{entity} {row}" for row, name in enumerate(names)]


def field_rows(mj_model: mujoco.MjModel, field: str, entities: Sequence[int]) -> list[int]:
    """Returns the row of `field` that belongs to each entity."""
    if entities and field in _FIRST_ROWS:
        return list(getattr(mj_model, _FIRST_ROWS[field])[list(entities)])
    return list(entities)


def index_items(index: Any) -> list[Any]:
    index = index.tolist() if isinstance(index, np.ndarray) else index
    return list(index) if isinstance(index, list | tuple) else [index]


def is_number(item: Any) -> bool:
    return not isinstance(item, str) or item.removeprefix("-").isdecimal()


def select_rows(mj_model: mujoco.MjModel, entity: str, index: Any, key: str = "index") -> list[int]:
    """Returns the rows meant by a name, an integer, `all`, a pattern, a role or a list of those.

    A role, such as `base`, counts only where no entity has that name.
    """
    names, roles, items = entity_names(mj_model, entity), ROLES.get(entity, {}), list[Any]()
    for item in index_items(index):
        is_role = isinstance(item, str) and item in roles and item not in names
        items += np.flatnonzero(roles[item](mj_model)).tolist() if is_role else [item]
    return select_named(names, "joint" if entity == "dof" else entity, items, key)


def select_named(names: list[str], kind: str, index: Any, key: str = "index") -> list[int]:
    """Returns the positions in `names` that `index`, the value of the param `key`, means."""
    if not names:
        raise ShiftError(f"This model has no {kind}.")
    items = index_items(index)
    if not items:
        raise ShiftError(f"{key!r} is an empty list; name at least one {kind}.")
    return list(dict.fromkeys(row for item in items for row in _rows(names, kind, item, key)))


def _rows(names: list[str], kind: str, item: Any, key: str) -> list[int]:
    if isinstance(item, str):
        if item == "all":
            return list(range(len(names)))
        if item and item in names:
            return [names.index(item)]
        matches = [
            row for row, name in enumerate(names) if name and fnmatch.fnmatchcase(name, item)
        ]
        if matches:
            return matches
        if not is_number(item):
            named = [name or str(row) for row, name in enumerate(names)]
            raise ShiftError(unknown_name(kind, item, [*named, "all"]))
    elif isinstance(item, bool) or not isinstance(item, numbers.Integral):
        raise ShiftError(f"{key!r} takes a {kind}'s name or number, or 'all', not {item!r}.")
    if not -len(names) <= int(item) < len(names):
        raise ShiftError(f"There is no {kind} number {item}: choose from 0 to {len(names) - 1}.")
    return [int(item) % len(names)]

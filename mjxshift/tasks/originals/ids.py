"""`original:ID` runs the native task ID by its suite's own code."""

import dataclasses
from typing import Any

from mjxshift.tasks.adroit.ids import TASKS as ADROIT
from mjxshift.tasks.dmc.ids import TASKS as DMC
from mjxshift.tasks.metaworld.ids import MT10, NAMES
from mjxshift.tasks.primitive_variants.ids import HOSTED_METAWORLD, TASKS as VARIANTS
from mjxshift.tasks.registry import Entry

PREFIX = "original:"

_ONCE_HOSTED_DOMAINS = ("dog", "humanoid_CMU", "lqr", "manipulator", "quadruped", "stacker")


def _hosted(entry: Entry, factory: str, **kwargs: Any) -> Entry:
    factory = f"mjxshift.tasks.{factory}"
    return dataclasses.replace(entry, factory=factory, kwargs=kwargs, hosted=True, alias=True)


def _dmc_name(task_id: str) -> str:
    return task_id.removeprefix("dmc:").removeprefix("dm_control/").removesuffix("-v0")


def _dmc(task_id: str, entry: Entry) -> Entry:
    if entry.hosted and "name" in entry.kwargs:
        return dataclasses.replace(entry, alias=True)
    as_dict = {} if task_id.startswith("dmc:") else {"flat_observation": False}
    return _hosted(entry, "dmc.hosted:make_hosted", name=_dmc_name(task_id), **as_dict)


def _variant(entry: Entry) -> Entry:
    base_id = entry.kwargs["variant"]["base_id"]
    interface = f"mjxshift.tasks.primitive_variants.metaworld:{HOSTED_METAWORLD[NAMES[base_id]]}"
    variant = entry.kwargs["variant"] | {"base_id": PREFIX + base_id, "mp_wrapper": interface}
    return dataclasses.replace(entry, kwargs={"variant": variant}, hosted=True, alias=True)


_VARIANTS = {key: one for key, one in VARIANTS.items() if one.kwargs["variant"]["base_id"] in NAMES}
_BY_NATIVE_ID = {
    **{key: _dmc(key, entry) for key, entry in DMC.items()},
    **{key: _hosted(entry, "adroit.door:make", **entry.kwargs) for key, entry in ADROIT.items()},
    **{
        key: _hosted(Entry("", extra="metaworld"), "metaworld.hosted:make", name=name)
        for key, name in NAMES.items()
    },
    **{key: _variant(entry) for key, entry in _VARIANTS.items()},
}
TASKS = {PREFIX + key: entry for key, entry in _BY_NATIVE_ID.items()}

_SAWYERS = {key for key, name in NAMES.items() if name not in MT10}
ONCE_HOSTED = frozenset(
    {*ADROIT, *_SAWYERS}
    | {key for key in DMC if _dmc_name(key).partition("-")[0] in _ONCE_HOSTED_DOMAINS}
    | {key for key, entry in _VARIANTS.items() if entry.kwargs["variant"]["base_id"] in _SAWYERS}
)
"""The ids that a release had as hosted tasks, whose programs may rely on the original's class."""


def original_id(task: Any) -> str | None:
    """Returns the id of a task's original, if it has one here."""
    return PREFIX + task if isinstance(task, str) and task in _BY_NATIVE_ID else None


def was_hosted(task: Any) -> bool:
    return isinstance(task, str) and task in ONCE_HOSTED

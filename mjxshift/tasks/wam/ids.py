"""The ids of Fancy Gym's TableTennis and BeerPong, and of their primitive variants."""

import dataclasses

from mjxshift.tasks.primitive_variants.naming import primitive_entries
from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.wam"
_TENNIS = {
    "TableTennis2D": Entry(f"{_HERE}.table_tennis:TableTennis", {"ctxt_dim": 2}),
    "TableTennis4D": Entry(f"{_HERE}.table_tennis:TableTennis"),
    "TableTennisWind": Entry(f"{_HERE}.table_tennis:TableTennisWind"),
    "TableTennisGoalSwitching": Entry(
        f"{_HERE}.table_tennis:TableTennis", {"goal_switching_step": 99}
    ),
}
_REPLANNED = {f"{name}Replan": entry for name, entry in _TENNIS.items()}
_PONG = {"BeerPong": Entry(f"{_HERE}.beer_pong:BeerPong")}
_FIXED_RELEASE = {
    "BeerPongStepBased": Entry(f"{_HERE}.beer_pong:BeerPongStepBased"),
    "BeerPongFixedRelease": Entry(f"{_HERE}.beer_pong:BeerPong", {"release_at_tau": False}),
}
_FAMILIES = [
    (_TENNIS, "TableTennisInterface", ("ProMP", "ProDMP")),
    (_REPLANNED, "ReplannedTennisInterface", ("ProDMP",)),
    (_PONG, "BeerPongInterface", ("ProMP",)),
    (_FIXED_RELEASE, "FixedReleaseInterface", ("ProMP",)),
]

_OLD_SPELLING = {f"{name}-v0": entry for tasks, *_ in _FAMILIES for name, entry in tasks.items()}
TASKS = _OLD_SPELLING | {
    f"fancy/{name}": dataclasses.replace(entry, alias=True) for name, entry in _OLD_SPELLING.items()
}
PRIMITIVES = {
    task_id: entry
    for tasks, interface, mp_types in _FAMILIES
    for name in tasks
    for task_id, entry in primitive_entries(
        f"{name}-v0",
        f"{_HERE}.interfaces:{interface}",
        {mp_type: {} for mp_type in mp_types},
        namespace="fancy",
    ).items()
}

"""The ids of the movement-primitive variants of every suite."""

import dataclasses

from mjxshift.tasks.box_pushing import ids as box_pushing
from mjxshift.tasks.metaworld.ids import NATIVE
from mjxshift.tasks.primitive_variants.naming import MP_TYPES, Configs, primitive_entries
from mjxshift.tasks.registry import Entry
from mjxshift.tasks.wam import ids as wam

_HERE = "mjxshift.tasks.primitive_variants"
_ALL: Configs = {mp_type: {} for mp_type in MP_TYPES}

_FANCY = {
    "ReacherInterface": "Reacher5d Reacher5dSparse Reacher7d Reacher7dSparse",
    "SimpleReacherInterface": "SimpleReacher LongSimpleReacher",
    "ViaPointReacherInterface": "ViaPointReacher",
    "HoleReacherInterface": "HoleReacher",
    "HopperJumpInterface": "HopperJump HopperJumpSparse",
    "JumperInterface": """HopperJumpOnBox HopperThrow HopperThrowInBasket AntJump HalfCheetahJump
        Walker2DJump""",
}
_REACH_SITE = "manipulation-reach_site_features"
_DMC = {
    "BallInCupInterface": "ball_in_cup-catch",
    "ReacherInterface": "reacher-easy reacher-hard",
    "CartpoleInterface": """cartpole-balance cartpole-balance_sparse cartpole-swingup
        cartpole-swingup_sparse cartpole-two_poles cartpole-three_poles""",
    "ReachSiteInterface": _REACH_SITE,
}
_METAWORLD_CONTEXTS = {
    **dict.fromkeys(("assembly", "pick-out-of-hole"), "Goal"),
    **{name: "Goal" for name in NATIVE if name.startswith("plate-slide")},
    "basketball": "HandAndGoal",
}
_METAWORLD = {name: f"Native{_METAWORLD_CONTEXTS.get(name, '')}Interface" for name in NATIVE}
HOSTED_METAWORLD = {name: f"{_METAWORLD_CONTEXTS.get(name, 'Hosted')}Interface" for name in NATIVE}
"""The interface in `metaworld.py` of each task's original."""


def _fancy(name: str, interface: str) -> dict[str, Entry]:
    return primitive_entries(f"{name}-v0", f"{_HERE}.fancy:{interface}", _ALL, namespace="fancy")


def _gym_reacher(version: int) -> dict[str, Entry]:
    return primitive_entries(
        f"Reacher-v{version}", f"{_HERE}.fancy:GymReacherInterface", {"ProMP": {}}, namespace="gym"
    )


def _dmc(name: str, interface: str) -> dict[str, Entry]:
    """Under their older ids two tasks have a larger derivative gain."""
    types = ("ProMP", "DMP")
    older = {"controller_kwargs": {"d_gains": 1.0}}
    return primitive_entries(
        f"dmc:{name}",
        f"{_HERE}.dmc:{interface}",
        {mp_type: {} for mp_type in types},
        namespace="dm_control",
        old_configs=dict.fromkeys(
            types, older if name in ("ball_in_cup-catch", _REACH_SITE) else {}
        ),
        extra="dmc",
        hosted=name == _REACH_SITE,
    )


def _metaworld(name: str, interface: str) -> dict[str, Entry]:
    v2, v3 = (
        primitive_entries(
            f"metaworld:{name}-v{version}",
            f"{_HERE}.metaworld:{interface}",
            _ALL,
            namespace="metaworld",
            extra="metaworld",
        )
        for version in (2, 3)
    )
    prefixed = {f"metaworld:{key}": entry for key, entry in (v2 | v3).items() if not entry.alias}
    aliases = (v3 | prefixed).items()
    return v2 | {key: dataclasses.replace(entry, alias=True) for key, entry in aliases}


_TABLES = [
    *(_fancy(name, interface) for interface, names in _FANCY.items() for name in names.split()),
    box_pushing.PRIMITIVES,
    wam.PRIMITIVES,
    *map(_gym_reacher, (2, 4, 5)),
    *(_dmc(name, interface) for interface, names in _DMC.items() for name in names.split()),
    *(_metaworld(name, interface) for name, interface in _METAWORLD.items()),
]
TASKS = {task_id: entry for table in _TABLES for task_id, entry in table.items()}

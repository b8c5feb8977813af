"""The ids of Fancy Gym's AirHockey, in both spellings."""

import dataclasses
from typing import Any, NoReturn

from mjxshift.errors import UsageError
from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.air_hockey"
_ONE_AGENT = {
    "AirHockey-3dof-hit-v0": Entry(f"{_HERE}.plays:PlanarHit"),
    "AirHockey-3dof-defend-v0": Entry(f"{_HERE}.plays:PlanarDefend"),
    "AirHockey-7dof-hit-v0": Entry(f"{_HERE}.plays:Hit"),
    "AirHockey-7dof-defend-v0": Entry(f"{_HERE}.plays:Defend"),
    "AirHockey-7dof-hit-airhockit2023-v0": Entry(f"{_HERE}.airhockit:RewardedHit"),
    "AirHockey-7dof-defend-airhockit2023-v0": Entry(f"{_HERE}.airhockit:RewardedDefend"),
}


def refuse_tournament(**arguments: Any) -> NoReturn:
    raise UsageError(
        "AirHockey-tournament-v0 is a match between two agents, each with its own observation and "
        f"action, and a task here has one agent. These have one: {', '.join(_ONE_AGENT)}."
    )


_UNPREFIXED = _ONE_AGENT | {"AirHockey-tournament-v0": Entry(refuse_tournament, alias=True)}
TASKS = _UNPREFIXED | {
    f"fancy/{name}": dataclasses.replace(entry, alias=True) for name, entry in _UNPREFIXED.items()
}

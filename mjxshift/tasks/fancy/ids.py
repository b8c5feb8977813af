"""The ids of Fancy Gym's own tasks, in both spellings."""

import dataclasses

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.fancy"

_OLD_SPELLING = {
    "Reacher5d-v0": Entry(f"{_HERE}.reacher:Reacher"),
    "Reacher5dSparse-v0": Entry(f"{_HERE}.reacher:Reacher", {"sparse": True}),
    "Reacher7d-v0": Entry(f"{_HERE}.reacher:Reacher", {"n_links": 7}),
    "Reacher7dSparse-v0": Entry(f"{_HERE}.reacher:Reacher", {"n_links": 7, "sparse": True}),
}

TASKS = _OLD_SPELLING | {
    f"fancy/{name}": dataclasses.replace(entry, alias=True) for name, entry in _OLD_SPELLING.items()
}

"""The ids of Meta-World's tasks. `-v2`, and a `/` for the `:`, are other spellings of `-v3`."""

import dataclasses

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.metaworld"

NATIVE = {
    "reach": "puck:Reach",
    "push": "puck:Push",
    "pick-place": "puck:PickPlace",
    "door-open": "door:DoorOpen",
    "drawer-open": "drawer:DrawerOpen",
    "drawer-close": "drawer:DrawerClose",
    "button-press-topdown": "button:ButtonPressTopdown",
    "peg-insert-side": "peg:PegInsertSide",
    "window-open": "window:WindowOpen",
    "window-close": "window:WindowClose",
}

HOSTED = """
    assembly basketball bin-picking box-close button-press button-press-topdown-wall
    button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble door-close
    door-lock door-unlock faucet-close faucet-open hammer hand-insert handle-press
    handle-press-side handle-pull handle-pull-side lever-pull peg-unplug-side pick-out-of-hole
    pick-place-wall plate-slide plate-slide-back plate-slide-back-side plate-slide-side push-back
    push-wall reach-wall shelf-place soccer stick-pull stick-push sweep sweep-into
""".split()  # noqa: SIM905


def _entries(name: str) -> dict[str, Entry]:
    if name in NATIVE:
        entry = Entry(f"{_HERE}.{NATIVE[name]}", extra="metaworld")
    else:
        entry = Entry(f"{_HERE}.hosted:make", {"name": name}, hosted=True, extra="metaworld")
    spellings = (f"metaworld:{name}-v2", f"metaworld/{name}-v2", f"metaworld/{name}-v3")
    aliases = dict.fromkeys(spellings, dataclasses.replace(entry, alias=True))
    return {f"metaworld:{name}-v3": entry, **aliases}


TASKS = {key: entry for name in (*NATIVE, *HOSTED) for key, entry in _entries(name).items()}

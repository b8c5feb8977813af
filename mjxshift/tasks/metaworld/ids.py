"""The ids of Meta-World's tasks. `-v2`, and a `/` for the `:`, are other spellings of `-v3`."""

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


NAMES = {
    f"metaworld{separator}{name}-{version}": name
    for name in (*NATIVE, *HOSTED)
    for separator in ":/"
    for version in ("v3", "v2")
}
"""The task that each id stands for."""


def _entry(name: str, alias: bool) -> Entry:
    if name in NATIVE:
        return Entry(f"{_HERE}.{NATIVE[name]}", extra="metaworld", alias=alias)
    return Entry(
        f"{_HERE}.hosted:make", {"name": name}, hosted=True, extra="metaworld", alias=alias
    )


TASKS = {key: _entry(name, key != f"metaworld:{name}-v3") for key, name in NAMES.items()}

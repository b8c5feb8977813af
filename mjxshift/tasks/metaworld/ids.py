"""The ids of Meta-World's tasks. `-v2`, and a `/` for the `:`, are other spellings of `-v3`."""

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.metaworld"

_FAMILIES = {
    "button": "button-press button-press-topdown button-press-topdown-wall button-press-wall",
    "carrying": "basketball bin-picking hand-insert pick-out-of-hole shelf-place",
    "coffee": "coffee-button coffee-pull coffee-push",
    "door": "door-close door-lock door-open door-unlock",
    "drawer": "drawer-close drawer-open",
    "handle": "handle-press handle-press-side handle-pull handle-pull-side",
    "peg": "peg-insert-side peg-unplug-side",
    "plate": "plate-slide plate-slide-back plate-slide-back-side plate-slide-side",
    "puck": "pick-place pick-place-wall push push-back push-wall reach reach-wall",
    "stick": "stick-pull stick-push",
    "sweeping": "soccer sweep sweep-into",
    "turning": "dial-turn faucet-close faucet-open lever-pull",
    "window": "window-close window-open",
    "workshop": "assembly box-close disassemble hammer",
}

NATIVE = dict(
    sorted(
        (name, f"{module}:{name.title().replace('-', '')}")
        for module, names in _FAMILIES.items()
        for name in names.split()
    )
)
"""The module and the class of each task."""

MT10 = """reach push pick-place door-open drawer-open drawer-close button-press-topdown
    peg-insert-side window-open window-close""".split()  # noqa: SIM905
"""The ten tasks of the benchmark of that name, which the first release had as native ones."""

NAMES = {
    f"metaworld{separator}{name}-{version}": name
    for name in NATIVE
    for separator in ":/"
    for version in ("v3", "v2")
}
"""The task that each id stands for."""

TASKS = {
    key: Entry(f"{_HERE}.{NATIVE[name]}", extra="metaworld", alias=key != f"metaworld:{name}-v3")
    for key, name in NAMES.items()
}

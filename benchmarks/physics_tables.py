"""The tables that `physics.py` prints, and the targets in them."""

from collections import Counter
from statistics import geometric_mean, median

from common import show
from physics_timing import EPISODES, Timing
from scenes.catalog import GROUPS, Scene

# Each group's title and average, and its floor and aim in times the speed of `mujoco.batch`.
GROUP_TARGETS = {
    "flat": ("Playground's flat-ground legged scenes, median", median, 15, 30),
    "rough": ("Playground's rough-terrain scenes, median", median, 4, 15),
    "manipulation": ("Playground's manipulation scenes, median", median, None, None),
    "menagerie": ("Menagerie's scenes, median", median, 8, 20),
    "metaworld": ("Meta-World, geometric mean", geometric_mean, 5, 12),
    "fetch": ("Fetch, geometric mean", geometric_mean, 6, 15),
    "small": ("The slowest of the small models", min, 20, None),
}
MODEL_TARGETS = {
    "Hopper-v5": (25, 60),
    "Walker2d-v5": (25, 60),
    "HalfCheetah-v5": (25, 60),
    "Ant-v5": (15, None),
    "Humanoid-v5": (5, None),
}
MEDIAN_ERROR = 1e-5
LOAD_SECONDS = 1
G1_GIGABYTES = 1.5


def compile_limit(dofs: int) -> int:
    return 15 if dofs <= 40 else 60


def show_models(timings: dict[Scene, Timing]) -> None:
    rows = [
        [
            scene.name,
            timing.dofs,
            f"{timing.fused:,.0f}",
            f"{timing.peer:,.0f}",
            f"{timing.ratio:.1f}",
            timing.bits,
            _under(timing.compile_seconds, compile_limit(timing.dofs), ".1f"),
            f"{_under(timing.errors[0], MEDIAN_ERROR, '.0e')} / {timing.errors[1]:.0e}",
        ]
        for scene, timing in timings.items()
    ]
    columns = ["Model", "Dofs", "fused", "mujoco.batch", "Ratio", "Bits", "Compile s (limit)"]
    columns.append("qpos error: median (limit) / p99")
    show("Control steps per second on one core", columns, rows)


def show_census(refusals: dict[Scene, list[str]]) -> None:
    rows = []
    for group, members in GROUPS.items():
        if not (chosen := [scene for scene in members if scene in refusals]):
            continue
        refused = [scene.name for scene in chosen if refusals[scene]]
        counts = Counter(feature for scene in chosen for feature in refusals[scene])
        features = "; ".join(f"{feature} ({count})" for feature, count in counts.most_common())
        names = "all" if len(refused) == len(members) else ", ".join(refused)
        rows.append([group, f"{len(chosen) - len(refused)} of {len(chosen)}", names, features])
    show("The census", ["Group", "Run on fused", "Refused", "For (models)"], rows)


def show_ratios(
    scenes: list[Scene], timings: dict[Scene, Timing], released: dict[Scene, float]
) -> None:
    # To leave a refused model out would reward the engine for refusing the hard ones.
    ratios = {scene: timings[scene].ratio if scene in timings else 1.0 for scene in scenes}
    rows = []
    for group, (title, average, floor, aim) in GROUP_TARGETS.items():
        if found := [ratios[scene] for scene in scenes if scene.group == group]:
            measured = f"{len(found)} of {len(GROUPS[group])}"
            rows.append([title, measured, *_against(average(found), floor, aim)])
    for scene in scenes:
        if scene.group not in GROUP_TARGETS:
            floor, aim = MODEL_TARGETS.get(scene.name, (None, None))
            title = scene.name
            if scene in released:
                title, floor = f"{title}, against the release", released[scene]
            rows.append([title, "", *_against(ratios[scene], floor, aim)])
    title = "Times as fast as mujoco.batch. A refused model counts as 1."
    show(title, ["Models", "Measured", "Ratio", "Floor", "Aim", "Reaches"], rows)


def show_costs(timings: dict[Scene, Timing], loaded: Scene, load_seconds: float) -> None:
    rows = [["Seconds to load in a second process", loaded.name]]
    rows[0].append(_under(load_seconds, LOAD_SECONDS, ".2f"))
    for scene, timing in timings.items():
        if scene.name.startswith(("G1", "unitree_g1/")):
            peak = _under(timing.peak_bytes / 1e9, G1_GIGABYTES, ".2f")
            rows.append([f"Peak GB to compile and step {EPISODES:,}", scene.name, peak])
    show("Other costs", ["", "Model", "Measured (limit)"], rows)


def _under(value: float, limit: float, form: str) -> str:
    return f"{value:{form}} ({limit:g})" + ("" if value < limit else " MISSED")


def _against(ratio: float, floor: float | None, aim: float | None) -> list[object]:
    verdict = ""
    if floor:
        verdict = "MISSED" if ratio < floor else "aim" if aim and ratio >= aim else "floor"
    return [f"{ratio:.1f}", floor or "", aim or "", verdict]

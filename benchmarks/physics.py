"""The fused engine's physics beside `mujoco.batch`, both on one core, from the same states.

    python benchmarks/physics.py [--census | --ptx] [--release FOLDER] [GROUP | MODEL ...]

It prints a row for each model, how many of each group the engine runs, and each group's ratio
beside its floor and aim. A model may be a pattern, such as 'unitree_g1/*'. Each is compiled anew,
so all of them take about half an hour. `scenes/` says where the states come from.

Menagerie and Playground need the extra `robots`. If MENAGERIE_ROOT is set, Menagerie's scenes are
read from that folder.
"""

import argparse
import fnmatch
import os
import shutil
import sys
import tempfile
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from common import pin

pin()
os.environ.setdefault("MUJOCO_GL", "disable")
os.environ["JAX_PLATFORMS"] = "cpu"

import physics_tables as tables  # noqa: E402
from physics_ptx import show_assembled  # noqa: E402
from physics_timing import Timing, in_new_process, load_seconds, measure, released_ratio  # noqa: E402
from scenes.catalog import EXTRAS, GROUPS, SCENES, Scene  # noqa: E402
from scenes.census import refusals  # noqa: E402


def compare(scenes: list[Scene], release: Path | None) -> None:
    timings: dict[Scene, Timing] = {}
    released: dict[Scene, float] = {}
    reasons: dict[Scene, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        # Some models have twins, whose kernels they must not find.
        caches = {scene: Path(folder, str(number)) for number, scene in enumerate(scenes)}
        for scene in scenes:
            try:
                result = in_new_process(measure, scene.name, caches[scene])
            except BrokenProcessPool:
                result = ["A CRASH of the process"]
            if isinstance(result, Timing):
                timings[scene], reasons[scene], outcome = result, [], f"{result.ratio:.1f}x"
            else:
                reasons[scene], outcome = result, ", ".join(result)
            print(f"{len(reasons)}/{len(scenes)} {scene.name}: {outcome}", file=sys.stderr)
            if release and scene.group == "locomotion":
                released[scene] = released_ratio(release, scene.name)
        tables.show_models(timings)
        tables.show_census(reasons)
        tables.show_ratios(scenes, timings, released)
        if timings:
            slowest = max(timings, key=lambda scene: timings[scene].compile_seconds)
            seconds = in_new_process(load_seconds, slowest.name, caches[slowest])
            tables.show_costs(timings, slowest, seconds)


def chosen_scenes(patterns: list[str], parser: argparse.ArgumentParser) -> list[Scene]:
    chosen = []
    for pattern in patterns or GROUPS:
        found = GROUPS.get(pattern) or [SCENES[name] for name in fnmatch.filter(SCENES, pattern)]
        if not found:
            parser.error(
                f"No group or model matches {pattern!r}. The groups are: {', '.join(GROUPS)}. "
                f"The models are: {', '.join(SCENES)}."
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def name_missing(scenes: list[Scene]) -> None:
    for package, extra in EXTRAS.items():
        if missing := [s.name for s in scenes if s.package == package and not s.installed]:
            print(f"Left out for want of {package}: {', '.join(missing)}.")
            print(f"Install it with: pip install -e '.[{extra}]'")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help=f"the groups are {', '.join(GROUPS)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--census", action="store_true", help="only count, and compile nothing")
    mode.add_argument(
        "--ptx",
        action="store_true",
        help="assemble GPU kernels with NVIDIA's ptxas, which takes no GPU "
        "(by default, those of the groups locomotion and small)",
    )
    mode.add_argument(
        "--release",
        type=Path,
        metavar="FOLDER",
        help="a checkout of an earlier release, whose ratios become the floors of locomotion",
    )
    arguments = parser.parse_args()
    if arguments.ptx and not shutil.which("ptxas"):
        parser.error("--ptx needs ptxas on the PATH. It comes with the CUDA toolkit.")
    if arguments.release and not (arguments.release / "benchmarks/physics.py").is_file():
        parser.error(f"{arguments.release} is not a checkout of mjxshift.")
    patterns = arguments.models or (["locomotion", "small"] if arguments.ptx else [])
    chosen = chosen_scenes(patterns, parser)
    scenes = [scene for scene in chosen if scene.installed]

    if arguments.ptx:
        show_assembled(scenes)
    elif arguments.census:
        tables.show_census({scene: refusals(scene.open().model) for scene in scenes})
    else:
        compare(scenes, arguments.release)
    name_missing(chosen)


if __name__ == "__main__":
    main()

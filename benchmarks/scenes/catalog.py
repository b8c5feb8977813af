"""Every model by its name, with its group and the package that it needs."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from mjxshift.physics.quiet import quiet_mujoco

from . import assets, menagerie, playground, suites
from .rollout import Rollout

# The extra of this project that installs each package.
EXTRAS = {
    assets.LARGE: "robots",
    assets.HUMANOIDS: "robots",
    "dm_control": "dmc",
    "gymnasium_robotics": "robotics",
    "metaworld": "metaworld",
}


class Scene(NamedTuple):
    name: str
    group: str
    package: str | None
    source: Callable[[], Rollout]

    def open(self) -> Rollout:
        with quiet_mujoco():
            return self.source()

    @property
    def installed(self) -> bool:
        return self.package is None or find_spec(self.package) is not None


def _suite(
    group: str,
    package: str | None,
    source: Callable[[str], Rollout],
    names: Iterable[str],
    prefix: str = "",
) -> list[Scene]:
    return [Scene(prefix + name, group, package, partial(source, name)) for name in names]


def _playground(group: str, environments: dict[str, playground.Environment]) -> list[Scene]:
    return [
        Scene(name, group, env.package, partial(playground.from_playground, name))
        for name, env in environments.items()
    ]


def _menagerie(name: str) -> Scene:
    package = None if assets.own_menagerie() else menagerie.SCENES[name]
    return Scene(name, "menagerie", package, partial(menagerie.from_menagerie, name))


_LOCOMOTION = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5")
_SMALL = ("Swimmer-v5", "Reacher-v5", "InvertedPendulum-v5", "InvertedDoublePendulum-v5")
_MAZES = ("PointMaze_UMaze-v3", "PointMaze_Large-v3")
_FETCH = ("FetchReach-v4", "FetchPush-v4", "FetchSlide-v4", "FetchPickAndPlace-v4")
_DMC = (
    "cartpole-swingup",
    "cheetah-run",
    "hopper-hop",
    "walker-walk",
    "reacher-easy",
    "ball_in_cup-catch",
)

SCENES = {
    scene.name: scene
    for scene in (
        *_playground("flat", playground.FLAT),
        *_playground("rough", playground.ROUGH),
        *_playground("manipulation", playground.MANIPULATION),
        *map(_menagerie, menagerie.SCENES),
        *_suite("metaworld", "metaworld", suites.from_metaworld, suites.METAWORLD, "metaworld/"),
        *_suite("fetch", "gymnasium_robotics", suites.from_robotics, _FETCH),
        *_suite("other", None, suites.from_gymnasium, ["Pusher-v5"]),
        *_suite("other", "gymnasium_robotics", suites.from_robotics, ["AdroitHandDoor-v1"]),
        *_suite("locomotion", None, suites.from_gymnasium, _LOCOMOTION),
        *_suite("small", None, suites.from_gymnasium, _SMALL),
        *_suite("small", "gymnasium_robotics", suites.from_robotics, _MAZES),
        *_suite("small", "dm_control", suites.from_dm_control, _DMC, "dmc:"),
    )
}
GROUPS = {
    group: [scene for scene in SCENES.values() if scene.group == group]
    for group in dict.fromkeys(scene.group for scene in SCENES.values())
}

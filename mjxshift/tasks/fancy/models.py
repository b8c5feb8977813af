"""Where the models of Fancy Gym's robots are. They are no part of this package."""

import os
from pathlib import Path

from mjxshift.disk_cache import cache_folder
from mjxshift.errors import UsageError

FOLDER_VARIABLE = "MJXSHIFT_FANCY_MODELS"
VERSION = "0.3.0"
FAMILIES = ("air_hockey", "beerpong", "box_pushing", "table_tennis")
"""The folders of models, as Fancy Gym names them."""

# From the package's own folder, from a checkout or `site-packages`, and as `fetch` stores them.
_LAYOUTS = ("envs/mujoco", "fancy_gym/envs/mujoco", "")


def default_folder() -> Path:
    return cache_folder(f"fancy-gym-{VERSION}")


def chosen_folder() -> Path:
    """The folder that `fetch` fills and the tasks read."""
    if given := os.environ.get(FOLDER_VARIABLE):
        return Path(given).expanduser().absolute()
    return default_folder()


def models_in(folder: Path) -> Path | None:
    """Returns the folder at or below this one that holds the families, if there is one."""
    roots = (folder / layout for layout in _LAYOUTS)
    return next((root for root in roots if all((root / name).is_dir() for name in FAMILIES)), None)


def are_fetched() -> bool:
    return models_in(chosen_folder()) is not None


def model_path(name: str) -> Path:
    """Returns a file such as `box_pushing/assets/box_pushing.xml`."""
    root = models_in(folder := chosen_folder())
    if root is None or not (root / name).is_file():
        named = f", which {FOLDER_VARIABLE} names" if os.environ.get(FOLDER_VARIABLE) else ""
        raise UsageError(
            f"This task needs Fancy Gym's robot models, and they are not in {folder}{named}. "
            "To download them (25 MB), run: mjxshift fetch fancy"
        )
    return root / name

"""Fancy Gym's AirHockey on this MuJoCo, for the script that records it.

It needs the source of mushroom-rl 1.10.2: `pip download --no-deps mushroom-rl==1.10.2`, unpacked.
"""

import importlib
import sys
import types
from pathlib import Path
from unittest import mock

from tests.tasks.fancy_gym import original

_UNUSED = ("torch", "dm_control", "mushroom_rl.utils.mujoco.viewer")


def original_class(mushroom_source):
    """Returns `AirHockeyEnv`. Only mushroom-rl's MuJoCo base class and what it needs are loaded."""
    sys.modules.update({name: mock.MagicMock() for name in _UNUSED})
    for name in ("", ".core", ".utils", ".environments"):
        package = sys.modules[f"mushroom_rl{name}"] = types.ModuleType(f"mushroom_rl{name}")
        package.__path__ = [str(Path(mushroom_source, "mushroom_rl", name[1:]))]
    environment = importlib.import_module("mushroom_rl.core.environment")
    vars(sys.modules["mushroom_rl.core"]).update(
        {name: getattr(environment, name) for name in ("Environment", "MDPInfo", "Serializable")}
    )
    module = original("air_hockey.air_hockey_env_wrapper")
    # SciPy asks a loaded `torch` whether an array is its own.
    del sys.modules["torch"]
    return module.AirHockeyEnv

"""From whatever names a task and its shifts to an environment."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Fancy Gym's scripts name its wrappers as `envs.mujoco.reacher.MPWrapper`."""
    if name not in ("classic_control", "mujoco"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mjxshift.tasks.primitive_variants import fancy_gym_paths

    return getattr(fancy_gym_paths, name)

"""The door for a user's own environment. Importing it does not need Playground."""

from typing import Any

from mjxshift.core.task import Task
from mjxshift.errors import UsageError
from mjxshift.references import is_instance

MJX_ENV = "mujoco_playground:MjxEnv"
TASK_ARGUMENTS = ("max_episode_steps", "action_repeat")


def is_mjx_env_class(value: Any) -> bool:
    bases = getattr(value, "__mro__", ())
    return any(kind.__module__ == "mujoco_playground._src.mjx_env" for kind in bases)


def from_mjx_env(
    env: Any, max_episode_steps: int | None = None, action_repeat: int | None = None
) -> Task:
    """Returns the task of a `mujoco_playground.MjxEnv`, which stays as it is.

    Args:
        max_episode_steps: by default as long as the `episode_length` of its config.
        action_repeat: how many of its steps an action is held for, as in Playground's training.
    """
    if not is_instance(env, MJX_ENV):
        raise UsageError(f"from_mjx_env takes an object of a Playground MjxEnv class, not {env!r}.")
    from mjxshift.tasks.playground.task import Surveyed, task_of

    return task_of(Surveyed(env), max_episode_steps, action_repeat)

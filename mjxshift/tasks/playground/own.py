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
    """Makes a task of a `mujoco_playground.MjxEnv`, wrapped or not.

    The environment is copied and stays as it is, so an attribute that you set afterwards does not
    reach the task. Where its `mj_model` and `mjx_model` differ, the second counts. One that derives
    from a robot of Playground's finds Menagerie as it always does, by `mjx_env.MENAGERIE_PATH`.

    While its code is traced, and in that thread alone, `mjx_env.step`, `mjx.step`, `mjx.forward`
    and `mjx.make_data` lead to mjxshift's engine. An environment is refused, with a message that
    names the cause, if it does one of the following.

    - It steps another model than its `mjx_model`, such as one with drawn masses. Make a fixed
      change in the constructor, and a random one with a shift.
    - It steps inside a `cond`, a `while_loop` or a `vmap`, or by a number of steps that varies.
      Step outside them. The mode `substep` of the target `latency` varies the period for you.
    - It reads `data.contact`, `efc_force` or anything else in `data._impl`. Add a sensor to the
      model instead.
    - It calls parts of MJX's dynamics, such as `mjx.inverse`, or its renderer. Kinematics and rays
      are fine, and `with_pixels` gives pixels.
    - Its state has other entries or shapes after `step` than after `reset`. Create them in `reset`,
      as Playground's training needs too.
    - It resets and settles itself in `step`. Return `done` instead.
    - It runs a batch, as the training wrappers do. Give the bare environment.

    Args:
        env: The environment.
        max_episode_steps: The limit of an episode's steps. By default an episode lasts as long as
            the `episode_length` of the environment's config.
        action_repeat: For how many of the environment's steps an action is held, as in
            Playground's training. The default is 1.
    """
    if not is_instance(env, MJX_ENV):
        raise UsageError(f"from_mjx_env takes an object of a Playground MjxEnv class, not {env!r}.")
    from mjxshift.tasks.playground.task import Surveyed, task_of

    return task_of(Surveyed(env), max_episode_steps, action_repeat)

"""`load`: a pure environment."""

from collections.abc import Callable, Iterable
from typing import Any

from mjxshift.core.env import Env, Transform
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.envs.spec import TaskSpec


def load(
    task_id: TaskLike,
    shifts: ShiftsLike = (),
    transforms: Iterable[Transform] = (),
    engine: str = "auto",
    *,
    actor: Callable[[Any], Any] | None = None,
    **task_kwargs: Any,
) -> Env:
    """Returns the task as pure functions, under `shifts` and then `transforms`, innermost first.

    The task is an id, a class, a `module:name` or a card; `shifts` is a list, a file or `file:arm`.
    `engine` is `auto`, `fused`, `mujoco` or `mjx`. `actor` is the JAX policy that an adversarial
    observation shift attacks. Other arguments go to the task.
    """
    spec = TaskSpec.read(task_id, task_kwargs, shifts, transforms, engine, original="never")
    return spec.native(spec.stack(actor))

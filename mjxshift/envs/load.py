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
    """Returns a task as a pure environment, whose functions you can `jax.jit` and `jax.vmap`.

    Args:
        task_id: a native task, as an id, a `Task` or its class, a `module:name`, a task card or a
            `TaskSampler`. A hosted task, which runs by another library's code, is refused.
        shifts: a list of shifts, a single one, a file of them, or `file:arm`.
        transforms: these wrap the shifted task, and the first lies innermost. A built-in one may be
            the text of its call, such as `"StackFrames(4)"`. The text is parsed and never run, so
            its arguments must be plain values.
        engine: what computes the physics: `auto`, `fused`, `mujoco` or `mjx`.
        actor: the JAX policy that an `observation`/`adversarial` shift attacks.
        task_kwargs: the task's own arguments.
    """
    spec = TaskSpec.read(task_id, task_kwargs, shifts, transforms, engine, original="never")
    return spec.native(spec.stack(actor))

"""What a task's functions are given: the world, and the means to advance it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp

from mjxshift.core.streams import Stream, stream_key
from shifts.model.fields import get_field, set_fields


@dataclasses.dataclass(frozen=True)
class Scene:
    """The world of one episode. It is no pytree: carry single fields through a loop, not all this.

    Attributes:
        model, data: the MJX pytrees in force or, for a task without a MuJoCo model, dicts of its
            constants and of its variables.
        memory: any pytree that the task keeps from `reset` on, such as a goal.
        t: the control steps finished since the reset.
        key: the episode's key.
        unconverged: the physics steps so far whose constraint solver gave up.
    """

    model: Any
    data: Any
    memory: Any = ()
    t: Any = 0
    key: Any = None
    unconverged: Any = 0

    @property
    def step_key(self) -> jax.Array:
        """A key for what the task draws during this step."""
        return stream_key(self.key, Stream.TASK, self.t)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def with_data(self, **fields: Any) -> Self:
        return self.replace(data=_written(self.data, fields))

    def with_model(self, **fields: Any) -> Self:
        return self.replace(model=_written(self.model, fields))


def _written(tree: Any, fields: dict[str, Any]) -> Any:
    return set_fields(
        tree,
        {
            name: jnp.asarray(value, jnp.result_type(get_field(tree, name)))
            for name, value in fields.items()
        },
    )


class Physics(Protocol):
    """The engine, during one reset or control step.

    Attributes:
        substeps: the physics steps in this control step; a latency shift may change them.
        dt: the seconds that they last, which follow a shifted timestep too.
    """

    @property
    def substeps(self) -> Any: ...

    @property
    def dt(self) -> Any: ...

    def step(self, scene: Scene, substeps: Any = None) -> Scene:
        """Advances as `mj_step` does, so derived fields are one physics step stale."""

    def repeat(self, count: Any, body: "Round", scene: Scene) -> Scene:
        """Runs `scene = body(scene, physics)` `count` times, which may be traced, as `substeps` is.

        This is for a task that acts or looks between physics steps. `body` may change the data
        and the memory, and must advance them with the `physics` that it is given.
        """

    def forward(self, scene: Scene) -> Scene:
        """Brings the derived fields of the data up to date, as `mj_forward` does."""

    def kinematics(self, scene: Scene) -> Scene:
        """Brings poses, velocities and their sensors up to date. Forces stay, as in `mj_step1`."""

    def refresh(self, scene: Scene) -> Scene:
        """Brings the derived constants of the model up to date, as `mj_setConst` does."""


Round = Callable[[Scene, Physics], Scene]

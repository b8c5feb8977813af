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
    """The world of one episode, as a task's methods get it. It is never changed in place.

    A scene is not a pytree, so carry single fields of it through a JAX loop. Of the fields that
    MuJoCo derives, such as `data.xpos`, only those that the task reads are computed.

    Attributes:
        model: the `mjx.Model` in force, or a dict of the constants of a task without one.
        data: the `mjx.Data` in force, or a dict of such a task's variables.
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
        """Returns a scene with other attributes, as in `scene.replace(memory=goal)`."""
        return dataclasses.replace(self, **changes)

    def with_data(self, **fields: Any) -> Self:
        """Returns a scene with other fields of the data, as in `scene.with_data(qpos=qpos)`."""
        return self.replace(data=_written(self.data, fields))

    def with_model(self, **fields: Any) -> Self:
        """Returns a scene with other fields of the model, as in `with_model(site_pos=places)`."""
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
    """The engine, as a task's `reset` and `step` get it. Each method returns a new scene.

    Attributes:
        substeps: the physics steps in this control step; a latency shift may change them.
        dt: the seconds that they last, which follow a shifted timestep too.
    """

    @property
    def substeps(self) -> Any: ...

    @property
    def dt(self) -> Any: ...

    def step(self, scene: Scene, substeps: Any = None) -> Scene:
        """Advances by `substeps` physics steps, by default those of the whole control step.

        As after `mj_step`, derived fields such as `xpos` are then one physics step behind `qpos`.
        """

    def repeat(self, count: Any, body: "Round", scene: Scene) -> Scene:
        """Runs `scene = body(scene, physics)` `count` times, which may be traced, as `substeps` is.

        To act or look between physics steps, call `physics.repeat(physics.substeps, body, scene)`
        with a `body` that calls `physics.step(scene, 1)` on the `physics` that it is given. Unlike
        a loop of your own, this works under every shift. `body` may change the data and the memory,
        but not the model.
        """

    def forward(self, scene: Scene) -> Scene:
        """Brings the derived fields of the data up to date, as `mj_forward` does."""

    def kinematics(self, scene: Scene) -> Scene:
        """Brings poses, velocities and their sensors up to date, without running the solver.

        Forces stay as they are, as in `mj_step1`.
        """

    def refresh(self, scene: Scene) -> Scene:
        """Brings the derived constants of the model up to date, as `mj_setConst` does."""


Round = Callable[[Scene, Physics], Scene]

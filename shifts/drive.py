"""What passes from a task to its physics, through the shifts that act on the actuators."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp

from shifts.model.fields import changed_fields, get_field, get_fields, set_fields
from shifts.pytree import PyTreeNode, strongly_typed


@dataclasses.dataclass(frozen=True)
class Drive:
    """The input of a span of physics steps. A hook may change `model`, `ctrl` and `steps`.

    Attributes:
        model: what the physics gets for this span only; no constants are derived from it anew.
        ctrl: (nu,), the command on its way to the actuators.
        steps: the physics steps in the span. A hook lowers it to be called again that soon.
        data: the simulation before the span, with the `ctrl` that the task has sent.
        elapsed: the seconds since the span before began; 0 at the first of an episode.
        t: the control steps finished since the reset.
        strength: the value of the shift's schedule; 1 without one.
    """

    model: Any
    ctrl: Any
    steps: Any
    data: Any
    elapsed: Any
    t: Any
    strength: Any = 1.0

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Delivery(PyTreeNode):
    """The latest span: its seconds, and what the physics got in place of what was sent.

    `ctrl` and each field in `model` are a mask of the elements that differed, and the values.
    """

    seconds: jax.Array
    ctrl: tuple[jax.Array, jax.Array]
    model: dict[str, tuple[jax.Array, jax.Array]]

    @classmethod
    def of(cls, sent: Drive, got: Drive) -> "Delivery":
        fields = get_fields(got.model, changed_fields(sent.model, got.model))
        model = {p: (new != get_field(sent.model, p), new) for p, new in fields.items()}
        seconds = got.steps * sent.model.opt.timestep
        delivery: Delivery = strongly_typed(cls(seconds, (got.ctrl != sent.ctrl, got.ctrl), model))
        return delivery

    def applied(self, model: Any, data: Any) -> tuple[Any, Any]:
        """Returns them as the physics has them, which is what forces must be computed from."""
        fields = {p: jnp.where(*pair, get_field(model, p)) for p, pair in self.model.items()}
        return set_fields(model, fields), data.replace(ctrl=jnp.where(*self.ctrl, data.ctrl))

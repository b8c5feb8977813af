"""The `transition` target: noise on the simulator's state between steps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws
from shifts.base import Frame, Shift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.model.fields import Writes, get_fields, set_fields
from shifts.pytree import static
from shifts.registry import register_mode


class StateNoise(Shift):
    random = switchable = True
    q_sigma: Any
    v_sigma: Any
    nq: int = static()
    nv: int = static()

    def writes(self) -> Writes:
        return Writes(data={"qpos": np.ones(self.nq, bool), "qvel": np.ones(self.nv, bool)})

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        noise = draws.normal(key, (self.nq + self.nv,)) * jnp.where(frame.done, 0, frame.strength)
        amounts = {"qpos": self.q_sigma * noise[: self.nq], "qvel": self.v_sigma * noise[self.nq :]}
        state = {name: old + amounts[name] for name, old in get_fields(frame.data, amounts).items()}
        return frame.replace(data=set_fields(frame.data, state)), memory


@register_mode("transition", "gauss")
def gauss(
    context: Context,
    sigma: float | None = None,
    q_sigma: float | None = None,
    v_sigma: float | None = None,
) -> Shift:
    """Adds N(0, `q_sigma` * s) to `qpos` and N(0, `v_sigma` * s) to `qvel` after each step.

    Both default to `sigma`, or else 0. That step's observation and reward describe the state
    before the noise, and the last step of an episode gets none.
    """
    if context.mj_model is None:
        raise ShiftError("It needs a MuJoCo task, whose qpos and qvel it changes.")
    given = {"sigma": sigma, "q_sigma": q_sigma, "v_sigma": v_sigma}
    for name, value in given.items():
        if value is not None and value < 0:
            raise ShiftError(f"{name!r} cannot be negative; it is {value}.")
    if set(given.values()) == {None}:
        context.warn("It has no effect without 'sigma', 'q_sigma' or 'v_sigma'.")
    position, velocity = (sigma or 0.0 if own is None else own for own in (q_sigma, v_sigma))
    return StateNoise(position, velocity, context.mj_model.nq, context.mj_model.nv)

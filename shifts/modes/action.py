"""The `action` target: the action on its way from the policy to the task.

These modes need a continuous action, and their result is always clipped to its bounds. With
`clip_first`, the policy's action is also clipped before it is changed.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws, spaces
from shifts.base import Frame
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.model.entities import entity_names, select_named
from shifts.model.fields import get_field
from shifts.modes import noise
from shifts.modes.noise import Numbers, Perturbing
from shifts.modes.signals import Channel, Perturbation, Perturbed, register_perturbations
from shifts.pytree import Constant, static

_SHORTEST = 1e-8


class ActionShift(Perturbed):
    low: Constant = static()
    high: Constant = static()
    clip_first: Any

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        return frame, self.perturbation.start(self.low.array.size, key)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        action = spaces.flatten(jnp.asarray(frame.action))
        action = jnp.where(self.clip_first, self._clip(action), action)
        action, memory = self.perturbation(action, memory, frame, key)
        return frame.replace(action=self._clip(action).reshape(self.low.array.shape)), memory

    def _clip(self, action: jax.Array) -> jax.Array:
        return jnp.clip(action, self.low.array.ravel(), self.high.array.ravel())


def open_action(context: Context, clip_first: bool = False) -> Channel:
    space = spaces.required(context.action_space, "action")
    if not hasattr(space, "low") or not np.issubdtype(space.dtype, np.floating):
        raise ShiftError(f"It needs a continuous action (a Box), and this task has {space}.")
    low, high = Constant(space.low), Constant(space.high)
    return Channel(
        context, (space.shape,), lambda change: ActionShift(change, low, high, clip_first)
    )


def _unit(vector: jax.Array) -> jax.Array:
    squared = jnp.sum(vector**2)
    long_enough = squared > _SHORTEST**2
    return jnp.where(long_enough, vector / jnp.sqrt(jnp.where(long_enough, squared, 1)), 0)


class Oppose(Perturbation):
    random = False
    eps: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        return signal - self.eps * frame.strength * _unit(signal), memory


def oppose(channel: Channel, eps: float = 0.2) -> Perturbation:
    """Shortens the action by `eps` * s; one shorter than that turns round."""
    return Oppose(eps)


class Rotate(Perturbation):
    random = False
    degrees: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        angle = jnp.radians(self.degrees * frame.strength)
        quarter_turn = jnp.stack([-signal[1], signal[0]])
        return jnp.cos(angle) * signal + jnp.sin(angle) * quarter_turn, memory


def rotate(channel: Channel, degrees: float = 60.0) -> Perturbation:
    """Turns an action of two numbers anticlockwise by `degrees` * s."""
    if channel.size != 2:
        raise ShiftError(
            f"rotate needs an action of 2 numbers, and this task's has {channel.size}. "
            "oppose takes any size."
        )
    return Rotate(degrees)


class OpposeGoal(Perturbation):
    random = False
    eps: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        way = _unit(frame.goal[:2] - get_field(frame.data, "qpos")[:2])
        way = jnp.pad(way, (0, signal.size - 2))
        return signal - self.eps * frame.strength * jnp.sum(signal * way) * way, memory


def oppose_goal(channel: Channel, eps: float = 1.0) -> Perturbation:
    """Removes the share `eps` * s of the action along the line to a maze's goal."""
    if not channel.context.has_goal or channel.size < 2:
        raise ShiftError("oppose_goal needs a maze with a goal, such as PointMaze; try oppose.")
    return OpposeGoal(eps)


def adversarial(
    channel: Channel,
    kind: Literal["oppose", "rotate", "oppose_goal"] = "oppose",
    eps: float | None = None,
    degrees: float | None = None,
) -> Perturbation:
    """The mode named by `kind`, with that mode's `eps` or `degrees`. It needs no policy."""
    amount, other = (degrees, eps) if kind == "rotate" else (eps, degrees)
    if other is not None:
        wanted, given = ("degrees", "eps") if kind == "rotate" else ("eps", "degrees")
        channel.context.warn(f"{given!r} is ignored: kind {kind!r} takes {wanted!r}.")
    make: Any = {"oppose": oppose, "rotate": rotate, "oppose_goal": oppose_goal}[kind]
    return make(channel) if amount is None else make(channel, amount)


class Stuck(Perturbation):
    """Remembers which elements fail in this episode and, if they hold, at what."""

    chosen: Any
    value: Any
    after: Any
    prob: Any

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.chosen is None or bool(np.any(self.prob < 1))

    def start(self, size: int, key: jax.Array) -> Any:
        chance, choice = draws.uniform(key, (2,))
        chosen = self.chosen
        if chosen is None:
            chosen = jnp.arange(size) == draws.integer(choice, 0, size - 1)
        return chosen & (chance < self.prob), jnp.zeros(size) if self.value is None else ()

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        failing, held = memory
        value = self.value
        if value is None:
            value = held = jnp.where(frame.t <= self.after, signal, held)
        forced = (1 - frame.strength) * signal + frame.strength * value
        return jnp.where(failing & (frame.t >= self.after), forced, signal), (failing, held)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"stuck": memory[0].astype(jnp.int32)}


def stuck(
    channel: Channel,
    index: Any = None,
    value: Literal["hold"] | Numbers = 0.0,
    after: int = 0,
    prob: float = 1.0,
) -> Perturbation:
    """Pins the actuators of `index` at `value` from step `after`, in a share `prob` of episodes.

    Without `index`, one is drawn per episode. `value: hold` keeps the command of step `after`.
    A strength below 1 blends the command with the pinned value.
    """
    if not 0 <= after < 2**31:
        raise ShiftError(f"'after' must be a step of the episode, from 0; it is {after}.")
    horizon, model = channel.context.horizon, channel.context.mj_model
    if horizon is not None and after >= horizon:
        channel.context.warn(f"It has no effect: episodes end after {horizon} steps.")
    chosen = None
    if index is not None:
        named = model is not None and model.nu == channel.size
        names = entity_names(model, "actuator") if named else [""] * channel.size
        chosen = np.isin(np.arange(channel.size), select_named(names, "actuator", index))
    pinned = None if isinstance(value, str) else channel.fit("value", value)
    return Stuck(chosen, pinned, after, channel.fit("prob", prob, low=0, high=1))


register_perturbations(
    "action",
    open_action,
    **noise.ADDITIVE,
    adversarial=adversarial,
    oppose=oppose,
    rotate=rotate,
    oppose_goal=oppose_goal,
    stuck=stuck,
    **noise.FAULTS,
)

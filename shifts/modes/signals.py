"""Perturbations of a vector, and how one becomes a mode of the observation, action or reward."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import jax
import numpy as np

from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.modes.parts import ObservationPart
from shifts.pytree import PyTreeNode
from shifts.registry import register_mode


class Perturbation(PyTreeNode):
    """Changes a signal, flattened to one float vector, once per step.

    `frame.t` is 0 at the first call of an episode, which gets the same key as `start`.
    """

    random: ClassVar[bool] = True
    switchable: ClassVar[bool] = True

    def start(self, size: int, key: jax.Array) -> Any:
        """Returns the episode's memory."""
        return ()

    def __call__(
        self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array
    ) -> tuple[jax.Array, Any]:
        raise NotImplementedError

    def report(self, memory: Any) -> Mapping[str, jax.Array]:
        return {}


class Perturbed(SignalShift):
    """The shift that takes a target's signal through a perturbation."""

    perturbation: Perturbation

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.perturbation.random

    @property
    def switchable(self) -> bool:  # type: ignore[override]
        return self.perturbation.switchable

    def report(self, memory: Any) -> Mapping[str, jax.Array]:
        return self.perturbation.report(memory)


@dataclasses.dataclass(frozen=True)
class Channel:
    """A target's signal, as a perturbation sees it when it is built.

    Attributes:
        shapes: those of the arrays that are flattened into the signal.
        carry: returns the shift that applies a perturbation to this signal.
        part: where in the observation the signal lies, if that is its target.
    """

    context: Context
    shapes: tuple[tuple[int, ...], ...]
    carry: Callable[[Perturbation], Shift]
    part: ObservationPart | None = None

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def fit(self, name: str, given: Any, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        """Returns one number, or one for each element of the signal, checked against a range."""
        value = np.asarray(given, float)
        if (value < low).any() or (value > high).any():
            allowed = f"at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
            raise ShiftError(f"{name!r} must be {allowed}; it is {value.tolist()}.")
        if value.shape in ((), (self.size,)):
            return value
        try:
            return np.concatenate([np.broadcast_to(value, shape).ravel() for shape in self.shapes])
        except ValueError:
            choices = "one number" + (f" or a list of {self.size}" if self.size > 1 else "")
            raise ShiftError(
                f"{name!r} must be {choices}; it has {value.size}. To try each in turn, write "
                f"'{name}: {{values: {value.tolist()}}}' in a grid."
            ) from None


def register_perturbations(
    target: str, open_channel: Callable[..., Channel], **modes: Callable[..., Perturbation]
) -> None:
    """Registers modes that take the params of their own function and those of `open_channel`."""
    for mode, make in modes.items():
        register_mode(target, mode)(_builder(open_channel, make))


def _builder(
    open_channel: Callable[..., Channel], make: Callable[..., Perturbation]
) -> Callable[..., Shift]:
    context_parameter, *shared = inspect.signature(open_channel).parameters.values()
    _, *own = inspect.signature(make).parameters.values()

    def build(context: Context, **params: Any) -> Shift:
        settings = {p.name: params.pop(p.name) for p in shared if p.name in params}
        channel = open_channel(context, **settings)
        return channel.carry(make(channel, **params))

    build.__signature__ = inspect.Signature([context_parameter, *own, *shared])  # type: ignore[attr-defined]
    build.__doc__ = make.__doc__
    return build

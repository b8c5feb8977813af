"""The perturbations that several targets share."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws
from shifts.base import Frame
from shifts.errors import ShiftError
from shifts.modes.signals import Channel, Perturbation
from shifts.pytree import static

Numbers = float | np.ndarray
"""One number, or one for each element."""

Perturbing = tuple[jax.Array, Any]
_Modes = dict[str, Callable[..., Perturbation]]


class Gauss(Perturbation):
    mu: Any
    sigma: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        noise = self.sigma * frame.strength * draws.normal(key, signal.shape)
        return signal + (self.mu + noise), memory


def gauss(channel: Channel, mu: Numbers = 0.0, sigma: Numbers = 0.05) -> Perturbation:
    """Adds a draw from N(`mu`, `sigma` * s) to each element on each step."""
    return Gauss(channel.fit("mu", mu), channel.fit("sigma", sigma, low=0))


class Uniform(Perturbation):
    low: Any
    high: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        noise = self.low + (self.high - self.low) * draws.uniform(key, signal.shape)
        return signal + noise * frame.strength, memory


def uniform(
    channel: Channel, range: Numbers = 0.1, low: Numbers | None = None, high: Numbers | None = None
) -> Perturbation:
    """Adds a draw from U(`low`, `high`) * s to each element on each step.

    The bounds default to -`range` and `range`.
    """
    reach = channel.fit("range", range, low=0)
    return Uniform(
        *bounds(channel, -reach if low is None else low, reach if high is None else high)
    )


def bounds(channel: Channel, low: Numbers, high: Numbers) -> tuple[np.ndarray, np.ndarray]:
    low, high = channel.fit("low", low), channel.fit("high", high)
    if (low > high).any():
        raise ShiftError(f"'low' ({low.tolist()}) is above 'high' ({high.tolist()}).")
    return low, high


class Offset(Perturbation):
    random = False
    amount: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        return signal + self.amount * frame.strength, memory


def offset(
    channel: Channel, shift: Numbers | None = None, value: Numbers | None = None
) -> Perturbation:
    """Adds `shift` * s. `value` is another name for `shift`."""
    if shift is not None:
        return Offset(channel.fit("shift", shift))
    if value is None:
        channel.context.warn("It has no effect, because 'shift' is not given and defaults to 0.")
    return Offset(channel.fit("value", 0.0 if value is None else value))


class Correlated(Perturbation):
    """Remembers the process at unit variance, so that a schedule scales it at once."""

    sigma: Any
    rho: Any

    def start(self, size: int, key: jax.Array) -> jax.Array:
        return jnp.zeros(size)

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        rho = jnp.where(frame.t == 0, 0, self.rho)
        noise = rho * memory + jnp.sqrt(1 - rho**2) * draws.normal(key, signal.shape)
        return signal + self.sigma * frame.strength * noise, noise


def correlated(channel: Channel, sigma: Numbers = 0.05, rho: Numbers = 0.9) -> Perturbation:
    """Adds normal noise of deviation `sigma` * s whose successive steps have correlation `rho`."""
    return Correlated(channel.fit("sigma", sigma, low=0), channel.fit("rho", rho, low=-1, high=1))


class Dropout(Perturbation):
    prob: Any
    holds: bool = static()
    together: bool = static()

    def start(self, size: int, key: jax.Array) -> Any:
        return jnp.zeros(size) if self.holds else ()

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        lost = (
            draws.uniform(key, () if self.together else signal.shape) < self.prob * frame.strength
        )
        if not self.holds:
            return jnp.where(lost, 0, signal), memory
        signal = jnp.where(lost & (frame.t > 0), memory, signal)
        return signal, signal


def dropout(
    channel: Channel,
    prob: Numbers = 0.1,
    fill: Literal["zero", "hold"] = "zero",
    together: bool = False,
) -> Perturbation:
    """Loses each element with probability `prob` * s on each step; with `together`, all at once.

    A lost element reads 0 or, with `fill: hold`, what it read last; the first then always arrives.
    """
    return Dropout(channel.fit("prob", prob, low=0, high=1), fill == "hold", together)


class Quantize(Perturbation):
    random = False
    step: Any

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        step = self.step * frame.strength
        # Dividing by a step this fine gives nothing new, and can overflow.
        too_fine = jnp.abs(step) <= jnp.abs(signal) * jnp.finfo(signal.dtype).eps
        step = jnp.where(too_fine, 1, step)
        return jnp.where(too_fine, signal, jnp.round(signal / step) * step), memory


def quantize(channel: Channel, step: Numbers = 0.05) -> Perturbation:
    """Rounds each element to the nearest multiple of `step` * s; 0 leaves it alone."""
    return Quantize(channel.fit("step", step, low=0))


ADDITIVE: _Modes = {"gauss": gauss, "uniform": uniform, "shift": offset}
FAULTS: _Modes = {"correlated": correlated, "dropout": dropout, "quantize": quantize}

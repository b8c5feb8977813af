"""The `observation` target: what the policy sees, at the reset and after every step.

Every mode can act on [a part of the observation](#parts-of-an-observation).
"""

from typing import Any

import jax
import jax.numpy as jnp

from shifts import draws, spaces
from shifts.base import Frame
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.modes import noise
from shifts.modes.attack import Attack, checked_actor
from shifts.modes.noise import Numbers, Perturbing
from shifts.modes.parts import ObservationPart, choose_part
from shifts.modes.signals import Channel, Perturbation, Perturbed, register_perturbations
from shifts.pytree import ByIdentity, static

MAX_ATTACK_STEPS = 10_000


class ObservationShift(Perturbed):
    part: ObservationPart = static()

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        return self.after_step(frame, self.perturbation.start(self.part.size, key), key)

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        signal, memory = self.perturbation(self.part.pick(frame.obs), memory, frame, key)
        return frame.replace(obs=self.part.put_back(frame.obs, signal)), memory


def open_observation(
    context: Context, keys: Any = None, slice: Any = None, index: Any = None
) -> Channel:
    space = spaces.required(context.observation_space, "observation")
    entries = spaces.entries(space)
    if entries and keys is None and slice is None and index is None:
        keys = ["observation"] if "observation" in entries else list(entries)
    part = choose_part(context, keys, slice, index)
    chosen = [space] if entries is None else [entries[name] for name in part.keys or ()]
    leaves = jax.tree.leaves([spaces.shapes_in(one) for one in chosen])
    if any(jnp.issubdtype(leaf.dtype, jnp.integer) for leaf in leaves):
        context.warn(
            "The observation holds whole numbers, so the result is rounded: amounts are in its "
            "own units (0 to 255 for pixels), and those below 0.5 vanish."
        )
    return Channel(context, part.shapes, lambda change: ObservationShift(change, part), part)


class RunningGauss(Perturbation):
    """Remembers the mean and the sum of squared deviations, updated by Welford's method."""

    frac: Any

    def start(self, size: int, key: jax.Array) -> Any:
        return jnp.zeros(size), jnp.zeros(size)

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        old_mean, squares = memory
        mean = old_mean + (signal - old_mean) / (frame.t + 1)
        squares = squares + jnp.maximum((signal - old_mean) * (signal - mean), 0)
        deviation = jnp.sqrt(jnp.where(frame.t > 0, squares, 0) / jnp.maximum(frame.t, 1))
        amount = self.frac * deviation * frame.strength * draws.normal(key, signal.shape)
        return signal + amount, (mean, squares)


def relative(
    channel: Channel, frac: Numbers = 0.05, ref_std: Numbers | None = None
) -> Perturbation:
    """Adds normal noise whose deviation is `frac` * s times that of each feature.

    That is `ref_std` or, without it, the sample deviation of the episode's observations so far.
    """
    frac = channel.fit("frac", frac, low=0)
    if ref_std is None:
        return RunningGauss(frac)
    return noise.Gauss(0.0, frac * channel.fit("ref_std", ref_std, low=0))


class Bias(Perturbation):
    sigma: Any
    low: Any
    high: Any

    def start(self, size: int, key: jax.Array) -> jax.Array:
        flat = self.low + (self.high - self.low) * draws.uniform(key, (size,))
        return jnp.where(jnp.any(self.sigma > 0), self.sigma * draws.normal(key, (size,)), flat)

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        return signal + memory * frame.strength, memory

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"bias": memory}


def bias(
    channel: Channel, sigma: Numbers = 0.0, low: Numbers = -0.05, high: Numbers = 0.05
) -> Perturbation:
    """Adds s times an offset that is drawn for each element once per episode.

    The draw is from N(0, `sigma`) if `sigma` is positive, else from U(`low`, `high`).
    """
    return Bias(channel.fit("sigma", sigma, low=0), *noise.bounds(channel, low, high))


class RandomWalk(Perturbation):
    """Remembers the walk before the schedule, so that a schedule scales it at once."""

    sigma: Any
    bound: Any

    def start(self, size: int, key: jax.Array) -> jax.Array:
        return jnp.zeros(size)

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        elapsed = jnp.where(frame.t == 0, 0, frame.dt)
        walk = memory + self.sigma * jnp.sqrt(elapsed) * draws.normal(key, signal.shape)
        if self.bound is not None:
            walk = jnp.clip(walk, -self.bound, self.bound)
        return signal + walk * frame.strength, walk


def drift(channel: Channel, sigma: Numbers = 0.05, bound: Numbers | None = None) -> Perturbation:
    """Adds s times a random walk of each element, which is 0 at the reset.

    Its deviation is `sigma` times the square root of the seconds since then, or of the steps if
    the task has no clock. With `bound`, the walk is clipped to ±`bound` after each step.

    This also holds where other shifts change the length of the control period. For an offset that
    is there from the start, add `observation`/`bias`.
    """
    limit = None if bound is None else channel.fit("bound", bound, low=0)
    return RandomWalk(channel.fit("sigma", sigma, low=0), limit)


def adversarial(
    channel: Channel, eps: Numbers = 0.05, steps: int = 10, actor: Any = None
) -> Perturbation:
    """Moves each element by at most `eps` * s, so as to change the policy's action most.

    It takes `steps` signed gradient steps, at most 10,000, from a random start. `actor` is a
    differentiable JAX function from one observation to the action. `evaluate` supplies the policy
    under test, and records the condition as skipped if that has no gradients.

    Against an imported policy with memory, each step's attack aims at that step's action, given the
    memory. The attack computes its own copy of the memory from the observations that it has
    produced, and the copy equals the policy's unless a later shift changes the observation again.
    Under a transform of observations, an attack on such a policy is skipped.
    """
    if not 1 <= steps <= MAX_ATTACK_STEPS:
        raise ShiftError(f"'steps' must be from 1 to {MAX_ATTACK_STEPS}; it is {steps}.")
    eps = channel.fit("eps", eps, low=0)
    assert channel.part is not None
    return Attack(eps, steps, ByIdentity(checked_actor(channel.context, actor)), channel.part)


register_perturbations(
    "observation",
    open_observation,
    **noise.ADDITIVE,
    relative=relative,
    bias=bias,
    drift=drift,
    adversarial=adversarial,
    **noise.FAULTS,
)

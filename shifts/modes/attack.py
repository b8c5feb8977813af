"""The gradient attack on a policy's observation."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from shifts import draws, spaces
from shifts.base import Frame
from shifts.context import Context
from shifts.errors import NeedsActor, ShiftError
from shifts.modes.noise import Perturbing
from shifts.modes.parts import ObservationPart
from shifts.modes.signals import Perturbation
from shifts.pytree import ByIdentity, static

_STRIDE = 2.5
"""How many radii the steps add up to: enough to cross the box from any start."""


@dataclasses.dataclass(frozen=True)
class RecurrentActor:
    """A policy with memory, as `start(None)` and `act(obs, memory, None) -> (action, memory)`."""

    policy: Any

    def __call__(self, obs: Any) -> Any:
        """Only a transform of observations calls it so, and that hides the memory."""
        raise ShiftError("An actor with memory cannot be attacked through a transform.")


@dataclasses.dataclass(frozen=True)
class DeferredActor:
    """An actor that `make` gives for the shapes of an observation. It may give None."""

    make: Callable[[Any], Any]

    def __call__(self, obs: Any) -> Any:
        return self.make(obs)(obs)


@dataclasses.dataclass(frozen=True)
class ChangingActor:
    """An actor that is still learning, which `make` gives for the weights that an attack holds."""

    make: Callable[[Any], Any]

    def __call__(self, obs: Any) -> Any:
        """Stands in until there are weights, so that the shifts can be built and traced."""
        return spaces.flatten(obs)


class Attack(Perturbation):
    """Its memory is a twin of a recurrent actor's, which it feeds the attacked observations."""

    switchable = False
    eps: Any
    steps: int = static()
    actor: ByIdentity = static()
    part: ObservationPart = static()
    weights: Any = None

    @property
    def _target(self) -> Any:
        actor: Any = self.actor.function
        return actor if self.weights is None else actor.make(self.weights)

    def start(self, size: int, key: jax.Array) -> Any:
        return _first_memory(self._target)

    def __call__(self, signal: jax.Array, memory: Any, frame: Frame, key: jax.Array) -> Perturbing:
        radius = jnp.maximum(self.eps * frame.strength, 0)

        def step(seen: jax.Array) -> tuple[Any, Any]:
            return _step(self._target, self.part.put_back(frame.obs, seen), memory)

        def act(seen: jax.Array) -> jax.Array:
            return spaces.flatten(step(seen)[0])

        clean = act(signal)
        slope = jax.grad(lambda change: jnp.sum((act(signal + change) - clean) ** 2))

        def climb(_: Any, change: jax.Array) -> jax.Array:
            direction = jnp.nan_to_num(jnp.sign(slope(change)))
            return jnp.clip(change + _STRIDE * radius / self.steps * direction, -radius, radius)

        start = radius * (2 * draws.uniform(key, signal.shape) - 1)
        attacked = signal + jax.lax.fori_loop(0, self.steps, climb, start)
        rounded_outward = jnp.abs(attacked - signal) > radius
        inward = jnp.nextafter(*jax.lax.stop_gradient((attacked, signal)))
        attacked = jnp.where(rounded_outward, inward, attacked)
        return attacked, step(attacked)[1] if jax.tree.leaves(memory) else memory


def awaits_weights(tree: Any) -> bool:
    """Whether some attack in `tree`, such as a stack, has a `ChangingActor`."""
    return any(map(_is_changing, jax.tree.leaves(tree, _is_changing)))


def aimed(tree: Any, weights: Any) -> Any:
    """Returns `tree` with `weights` in each attack that has a `ChangingActor`."""
    return jax.tree.map(
        lambda node: node.replace(weights=weights) if _is_changing(node) else node,
        tree,
        is_leaf=_is_changing,
    )


def _is_changing(node: Any) -> bool:
    return isinstance(node, Attack) and isinstance(node.actor.function, ChangingActor)


def _first_memory(actor: Any) -> Any:
    return actor.policy.start(None) if isinstance(actor, RecurrentActor) else ()


def _step(actor: Any, obs: Any, memory: Any) -> tuple[Any, Any]:
    if isinstance(actor, RecurrentActor):
        return actor.policy.act(obs, memory, None)
    return actor(obs), memory


def checked_actor(context: Context, actor: Any) -> Callable[[Any], Any]:
    """Returns the shift's own actor or else the context's, once JAX has differentiated it."""
    observation = spaces.shapes_in(context.observation_space)
    if not all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(observation)):
        raise ShiftError(
            "An attack needs an observation of floats; whole numbers have no gradient."
        )
    function = context.actor if actor is None else actor
    if isinstance(function, DeferredActor):
        function = function.make(observation)
    if function is None:
        raise NeedsActor(
            "An attack needs the policy as a differentiable JAX function. "
            "Give it as the 'actor' param or with bind_actor, or evaluate a JAX policy."
        )
    if not callable(function):
        raise ShiftError(f"'actor' must be a JAX function of one observation, not {function!r}.")

    def first_action(obs: Any) -> Any:
        return _step(function, obs, _first_memory(function))[0]

    try:
        action = jax.eval_shape(first_action, observation)
        jax.eval_shape(jax.grad(lambda obs: spaces.flatten(first_action(obs)).sum()), observation)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise (NeedsActor if actor is None else ShiftError)(
            "JAX cannot differentiate the actor at one observation of this task "
            f"({type(error).__name__}: {reason}). Write it with jax.numpy."
        ) from error
    if not any(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in jax.tree.leaves(action)):
        raise NeedsActor(
            "The actor returns whole numbers, which have no gradient. "
            "Give an 'actor' that returns the probabilities of the actions."
        )
    return function

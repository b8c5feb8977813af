"""Tracking controllers: from a row of a plan and the measured state to a step action."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from primitives.arrays import AnyArray, Values
from primitives.errors import PrimitiveError
from primitives.options import read_options

_DEFAULTS: dict[str, dict[str, Any]] = {
    "position": {},
    "velocity": {},
    "motor": {"p_gains": 1.0, "d_gains": 0.5},
    "metaworld": {},
}


class Controller(Protocol):
    """Maps four (D,) vectors to the (D,) step action, which it does not clip."""

    def __call__(
        self, desired_pos: Values, desired_vel: Values, current_pos: Values, current_vel: Values
    ) -> jax.Array: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PositionController:
    """The action is the desired position."""

    def __call__(
        self, desired_pos: Values, desired_vel: Values, current_pos: Values, current_vel: Values
    ) -> jax.Array:
        return jnp.asarray(desired_pos, float)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VelocityController:
    """The action is the desired velocity."""

    def __call__(
        self, desired_pos: Values, desired_vel: Values, current_pos: Values, current_vel: Values
    ) -> jax.Array:
        return jnp.asarray(desired_vel, float)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)  # `jax.jit(controller)` needs a hash, and arrays have none.
class PDController:
    """The action is `p_gains` times the position error plus `d_gains` times the velocity error.

    The gains are scalars or (D,). They are pytree leaves, so `vmap` can sweep them.
    """

    p_gains: AnyArray
    d_gains: AnyArray

    def __call__(
        self, desired_pos: Values, desired_vel: Values, current_pos: Values, current_vel: Values
    ) -> jax.Array:
        position_error = _tracking_error("current_pos", desired_pos, current_pos)
        velocity_error = _tracking_error("current_vel", desired_vel, current_vel)
        proportional = _apply_gains("p_gains", self.p_gains, position_error)
        return proportional + _apply_gains("d_gains", self.d_gains, velocity_error)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MetaWorldController:
    """The action is the hand's position error, then the desired gripper opening itself."""

    def __call__(
        self, desired_pos: Values, desired_vel: Values, current_pos: Values, current_vel: Values
    ) -> jax.Array:
        error = _tracking_error("current_pos", desired_pos, current_pos)
        return error.at[..., -1].set(jnp.asarray(desired_pos, float)[..., -1])


def make_controller(
    controller_kwargs: Mapping[str, Any], action_dim: int | None = None
) -> Controller:
    """Returns `control(desired_pos, desired_vel, current_pos, current_vel) -> action`.

    Args:
        controller_kwargs: Its `controller_type` is `position`, `velocity`, `motor` (a
            `PDController`) or `metaworld`. A `motor` controller also takes `p_gains` (1) and
            `d_gains` (0.5), each one number or one for each dimension.
        action_dim: If this is given, gains of the wrong length are refused at once instead of at
            the first call.
    """
    options = read_options("controller_kwargs", controller_kwargs, "controller_type", _DEFAULTS)
    match options.kind:
        case "position":
            return PositionController()
        case "velocity":
            return VelocityController()
        case "metaworld":
            return MetaWorldController()
        case _:
            return PDController(
                p_gains=options.scalar_or_vector("p_gains", action_dim, each="dimension"),
                d_gains=options.scalar_or_vector("d_gains", action_dim, each="dimension"),
            )


def _tracking_error(name: str, desired: Values, measured: Values) -> jax.Array:
    desired, measured = jnp.asarray(desired, float), jnp.asarray(measured, float)
    if desired.shape != measured.shape:
        raise PrimitiveError(
            f"{name} has shape {measured.shape}, but a row of the plan has shape {desired.shape}. "
            f"Make {name} hold one value per controlled dimension, or change action_dim."
        )
    return desired - measured


def _apply_gains(name: str, gains: Values, error: jax.Array) -> jax.Array:
    gains = jnp.asarray(gains, float)
    if gains.shape not in [(), error.shape[-1:]]:
        raise PrimitiveError(
            f"{name} has shape {gains.shape}, but a row of the plan has shape {error.shape}. "
            "Give one gain, or one per dimension."
        )
    return gains * error

"""`mjx.forward` and `mjx.step`, put together from MJX's stages around another solver."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.physics.convergence import MIN_ITERATIONS
from mjxshift.physics.mjx.solver import solve
from mjxshift.physics.pytrees import ADDED_FIELDS, STATE_FIELDS
from shifts.model.fields import get_fields, set_fields
from shifts.model.mjx_import import mjx

# isort: split
from mujoco.mjx._src.forward import _advance, _integrate_pos, _rk_correct_vel

Fields = dict[str, jax.Array]

# For each stage of RK4: how far into the step it looks, and its weight.
_RK4 = np.array([[0, 1 / 6], [1 / 2, 1 / 3], [1 / 2, 1 / 3], [1, 1 / 6]])


def forward(model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
    """Returns all derived fields, of which XLA keeps those in use, and if the solver gave up."""
    data = mjx.sensor_pos(model, mjx.fwd_position(model, data))
    data = mjx.sensor_vel(model, mjx.fwd_velocity(model, data))
    data = mjx.fwd_acceleration(model, mjx.fwd_actuation(model, data))
    gave_up = jnp.bool_(False)
    if not data._impl.nefc:
        data = data.replace(qacc=data.qacc_smooth)
    elif model._impl.ncap or model.opt.iterations < MIN_ITERATIONS:
        data = mjx.solve(model, data)
    else:
        data, gave_up = solve(model, data)
    return mjx.sensor_acc(model, data), gave_up


def read(model: mjx.Model, data: mjx.Data, outputs: Collection[str]) -> Fields:
    """Returns `outputs` after a forward pass, with those that MuJoCo computes only on request."""
    if "cfrc_ext" in outputs:
        data = mjx.rne_postconstraint(model, data)
    if {"subtree_linvel", "subtree_angmom"}.intersection(outputs):
        data = mjx.subtree_vel(model, data)
    return {name: getattr(data._impl if name in ADDED_FIELDS else data, name) for name in outputs}


def step(model: mjx.Model, data: mjx.Data, outputs: Collection[str]) -> tuple[Fields, jax.Array]:
    """Returns the next state with `outputs`, and whether the solver gave up."""
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        data, derived, gave_up = _runge_kutta(model, data, outputs)
    else:
        data, gave_up = forward(model, data)
        derived = read(model, data, outputs)
        is_euler = model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER
        data = (mjx.euler if is_euler else mjx.implicit)(model, data)
    return get_fields(data, STATE_FIELDS) | derived, gave_up


class _Rates(NamedTuple):
    qvel: jax.Array
    qacc: jax.Array
    act_dot: jax.Array


def _runge_kutta(
    model: mjx.Model, data: mjx.Data, outputs: Collection[str]
) -> tuple[mjx.Data, Fields, jax.Array]:
    """A loop over the stages holds one forward pass where MJX's has four to compile."""
    dt, joints = model.opt.timestep, model.jnt_type

    def stage(last: _Rates, reach: jax.Array) -> tuple[_Rates, Any]:
        moved = data.replace(
            qpos=_integrate_pos(joints, data.qpos, reach * last.qvel, dt),
            qvel=data.qvel + reach * last.qacc * dt,
            act=data.act + reach * last.act_dot * dt,
            time=data.time + reach * dt,
            qacc_warmstart=last.qacc,
        )
        solved, gave_up = forward(model, moved)
        qvel = _rk_correct_vel(joints, moved.qvel, reach * last.qvel, dt)
        rates = _Rates(qvel, solved.qacc, solved.act_dot)
        return rates, (rates, read(model, solved, outputs), solved.actuator_length, gave_up)

    reaches, weights = jnp.asarray(_RK4.T, data.qvel.dtype)
    first = _Rates(data.qvel, data.qacc_warmstart, jnp.zeros_like(data.act))
    last, (rates, derived, lengths, gave_up) = jax.lax.scan(stage, first, reaches)
    mean = _Rates(*(jnp.sum(weights[:, None] * rate, 0) for rate in rates))
    begun = set_fields(data, {"actuator_length": lengths[0], "qacc": last.qacc})
    # MuJoCo reads its sensors at the first stage, and leaves the rest as the last one has it.
    derived = {name: stages[0 if name == "sensordata" else -1] for name, stages in derived.items()}
    if "qacc" in derived:
        derived["qacc"] = mean.qacc
    return _advance(model, begun, mean.act_dot, mean.qacc, mean.qvel), derived, gave_up.any()

"""One physics step, for each integrator that the engine covers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, zeros
from mjxshift.physics.fused.forward import Forward
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.tracer import Mask, is_zero, loop, select


class Motion(NamedTuple):
    """`travel` is the change of `qpos` since the call began, so `qpos` is rounded only once."""

    travel: Array
    qvel: Array
    qacc: Array


Dynamics = Callable[[Motion], Forward]


def euler(model: Model, dynamics: Dynamics, start: Motion) -> tuple[Motion, Forward]:
    """Semi-implicit Euler, with joint damping integrated implicitly."""
    dt, result = model["opt.timestep"], dynamics(start)
    qacc, drag = result.qacc, model["dof_damping"] * model["opt.timestep"]
    if model.enabled("EULERDAMP") and model.enabled("DAMPER") and not all(map(is_zero, drag)):
        # The same as solving (M + dt B) a = M qacc, without the product by M.
        qacc = qacc - Factorisation(result.smooth.matrix + np.diag(drag)).solve(drag * qacc)
    qvel = start.qvel + qacc * dt
    return Motion(start.travel + qvel * dt, qvel, result.qacc), result


def runge_kutta(model: Model, dynamics: Dynamics, start: Motion) -> tuple[Motion, Forward]:
    """Classical RK4. Its stages are a loop, so the forward pass is compiled only once."""
    dt, results = model["opt.timestep"], []

    def stage(carry: Any) -> tuple[Any, Mask]:
        number, probe, velocity, acceleration, unconverged = carry
        result = dynamics(probe)
        unconverged |= result.unconverged
        results.append(result._replace(unconverged=unconverged))
        weight = select(abs(number - 2.5) < 1.0, 1 / 3, 1 / 6)
        reach = select(number < 2.5, 0.5, 1.0) * dt
        following = Motion(
            start.travel + probe.qvel * reach, start.qvel + result.qacc * reach, result.qacc
        )
        velocity, acceleration = velocity + probe.qvel * weight, acceleration + result.qacc * weight
        return (number + 1.0, following, velocity, acceleration, unconverged), number < 3.5

    nothing = zeros(model.mj.nv)
    _, last, velocity, acceleration, _ = loop(
        model.graph, stage, (1.0, start, nothing, nothing, False)
    )
    end = Motion(start.travel + velocity * dt, start.qvel + acceleration * dt, last.qacc)
    return end, results[0]


INTEGRATORS = {
    int(mujoco.mjtIntegrator.mjINT_EULER): euler,
    int(mujoco.mjtIntegrator.mjINT_RK4): runge_kutta,
}

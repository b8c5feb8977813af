"""One physics step, for each integrator that the engine covers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.convergence import NEWTON, is_thorough
from mjxshift.physics.fused.algebra import (
    Array,
    Factorisation,
    add_outer,
    cross,
    solve_unsymmetric,
    support,
    symmetric,
    zeros,
)
from mjxshift.physics.fused.codegen.control import loop
from mjxshift.physics.fused.codegen.tracer import Mask, is_zero, select
from mjxshift.physics.fused.forward import Forward
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rotations import rotation_vector_rate, turned
from mjxshift.physics.fused.smooth.activation import keeps_an_angle, next_activations
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE
from mjxshift.physics.fused.smooth.rotors import of_dofs


class IntegratorState(NamedTuple):
    """`travel` is the change of `qpos` since the call began, so `qpos` is rounded only once.

    Quaternions are held whole. `guess` is `qacc_warmstart`.
    """

    travel: Array
    qvel: Array
    guess: Array
    act: Array


class StepOutput(NamedTuple):
    """A step's end, its last forward pass, and the `qacc` and sensors that `mj_step` leaves."""

    end: IntegratorState
    last_pass: Forward
    qacc: Array
    readings: Array


class Dynamics(NamedTuple):
    """`sense(pass, lanes, readings)` returns `readings`, taken anew in those lanes.

    Where `advances` is false, only a pass at the starting state is wanted.
    """

    model: Model
    forward: Callable[[IntegratorState], Forward]
    sense: Callable[[Forward, Mask, Array], Array]
    advances: Mask


def quaternion_slots(mj: mujoco.MjModel) -> list[tuple[slice, slice]]:
    """Returns where each quaternion is in `qpos`, and its angular velocity in `qvel`."""
    slots = []
    for kind, address, dof in zip(mj.jnt_type, mj.jnt_qposadr, mj.jnt_dofadr, strict=True):
        if kind in (FREE, BALL):
            skip = 3 * (kind == FREE)
            slots.append(
                (slice(address + skip, address + skip + 4), slice(dof + skip, dof + skip + 3))
            )
    return slots


def euler(dynamics: Dynamics, start: IntegratorState, readings: Array) -> StepOutput:
    """Semi-implicit Euler, with joint damping integrated implicitly."""
    model, result = dynamics.model, dynamics.forward(start)
    implicit = model.enabled("EULERDAMP") and model.enabled("DAMPER")
    damping = np.diag(of_dofs(model, "damping") * float(implicit))
    # Without damping MuJoCo takes the solver's acceleration, and with it the solver's forces.
    imbalance = select(damping.trace() > 0.0, result.solution.imbalance, zeros(model.mj.nv))
    end = _advanced(model, start, result, _damped(result, damping, imbalance))
    return StepOutput(end, result, result.qacc, dynamics.sense(result, True, readings))


def implicit_fast(dynamics: Dynamics, start: IntegratorState, readings: Array) -> StepOutput:
    """Euler with all that damps integrated implicitly, but for what spans two branches."""
    model, result = dynamics.model, dynamics.forward(start)
    damping = zeros(model.mj.nv, model.mj.nv)
    for jacobian, coefficient in result.passive.drags + result.actuation.drags:
        dofs = support(jacobian)
        if dofs and set(dofs) <= set(result.pose.chain(dofs[-1])):
            add_outer(damping, jacobian, jacobian * coefficient)
    # For a body that MuJoCo calls simple, its matrices have room for the diagonal alone.
    simple = model.mj.dof_simplenum[:, None] > 0
    kept = np.where(simple, np.diag(damping.diagonal()), damping)
    qacc = _damped(result, kept, result.solution.imbalance)
    for joint in np.flatnonzero(model.mj.jnt_type == FREE):
        dofs = model.mj.jnt_dofadr[joint]
        if dofs + 5 not in model.mj.dof_parentid:
            block = slice(dofs, dofs + 6)
            qacc[block] = _tumbling(result, symmetric(damping[block, block]), block)
    end = _advanced(model, start, result, qacc)
    return StepOutput(end, result, result.qacc, dynamics.sense(result, True, readings))


def runge_kutta(dynamics: Dynamics, start: IntegratorState, readings: Array) -> StepOutput:
    """Classical RK4. Its stages are a loop, so the forward pass is compiled only once."""
    model, results = dynamics.model, []
    dt, nothing = model["opt.timestep"], zeros(model.mj.nv)
    # MuJoCo starts every stage from the step's guess. The stage before is a nearer one.
    stops_short = model.mj.opt.solver == NEWTON and not is_thorough(model.mj.opt)

    def stage(carry: Any) -> tuple[Any, Mask]:
        number, probe, moved, velocity, acceleration, readings, unconverged, drive = carry
        result = dynamics.forward(probe._replace(guess=start.guess) if stops_short else probe)
        readings = dynamics.sense(result, number < 1.5, readings)
        unconverged |= result.solution.unconverged
        results.append(result._replace(solution=result.solution._replace(unconverged=unconverged)))
        rate = probe.qvel.copy()
        for _, dofs in quaternion_slots(model.mj):
            rate[dofs] = rotation_vector_rate(moved[dofs], rate[dofs])
        weight = select(abs(number - 2.5) < 1.0, 1 / 3, 1 / 6)
        reach = select(number < 2.5, 0.5, 1.0) * dt
        moved = rate * reach
        qvel, act_dot = start.qvel + result.qacc * reach, result.actuation.act_dot
        act = start.act + act_dot * reach
        probe = IntegratorState(_moved(model, start.travel, moved), qvel, result.qacc, act)
        # The mean of `act_dot`, and the actuators' lengths at the start.
        drive = (
            drive[0] + act_dot * weight,
            select(number < 1.5, result.actuation.lengths, drive[1]),
        )
        velocity, acceleration = velocity + rate * weight, acceleration + result.qacc * weight
        carry = (number + 1.0, probe, moved, velocity, acceleration, readings, unconverged, drive)
        return carry, (number < 3.5) & dynamics.advances

    idle = zeros(model.mj.na), zeros(model.mj.nu)
    first = (1.0, start, nothing, nothing, nothing, readings, False, idle)
    _, last, _, velocity, acceleration, readings, _, drive = loop(model.graph, stage, first)
    travel = _moved(model, start.travel, velocity * dt)
    act = next_activations(model, start.act, *drive)
    end = IntegratorState(travel, start.qvel + acceleration * dt, last.guess, act)
    # To wrap a setpoint, MuJoCo puts back the actuators' lengths of the start, and leaves them so.
    actuated = results[0].actuation
    lengths = select(keeps_an_angle(model), drive[1], actuated.lengths)
    last_pass = results[0]._replace(actuation=actuated._replace(lengths=lengths))
    return StepOutput(end, last_pass, select(dynamics.advances, acceleration, last.guess), readings)


def _moved(model: Model, travel: Array, displacement: Array) -> Array:
    """Returns `travel`, shaped (nq,), after a displacement shaped (nv,)."""
    result = travel.copy()
    straight, sliding = np.ones(len(travel), bool), np.ones(len(displacement), bool)
    for quaternion, dofs in quaternion_slots(model.mj):
        result[quaternion] = turned(travel[quaternion], displacement[dofs])
        straight[quaternion] = sliding[dofs] = False
    result[straight] += displacement[sliding]
    return result


def _advanced(
    model: Model, start: IntegratorState, result: Forward, qacc: Array
) -> IntegratorState:
    qvel = start.qvel + qacc * model["opt.timestep"]
    act = next_activations(model, start.act, result.actuation.act_dot, result.actuation.lengths)
    return IntegratorState(
        _moved(model, start.travel, qvel * model["opt.timestep"]), qvel, result.qacc, act
    )


def _damped(result: Forward, damping: Array, imbalance: Array) -> Array:
    """Solves `(M + dt * damping) a = M qacc - imbalance`. `damping` is a triangle."""
    drag = damping * result.pose.model["opt.timestep"]
    if all(map(is_zero, (*drag.flat, *imbalance))):
        return result.qacc.copy()
    slowing = symmetric(drag) @ result.qacc + imbalance
    return result.qacc - Factorisation(result.smooth.matrix + drag).solve(slowing)


def _tumbling(result: Forward, damping: Array, dofs: slice) -> Array:
    """Returns a lone free body's acceleration, with its gyroscopic forces implicit as well."""
    links, (_, moment, tensor) = result.pose.links[dofs], result.inertias[dofs.stop - 1]
    spin, slope = result.coasting[dofs.stop - 1].spin, damping.copy()
    for column in range(3, 6):
        axis = links[column].axis
        force = cross(axis, cross(spin, moment)) + cross(spin, cross(axis, moment))
        torque = cross(axis, tensor @ spin) + cross(spin, tensor @ axis)
        slope[:, column] += [link.axis @ (torque if link.turns else force) for link in links]
    drag, qacc = slope * result.pose.model["opt.timestep"], result.qacc[dofs]
    slowing = drag @ qacc + result.solution.imbalance[dofs]
    return qacc - solve_unsymmetric(symmetric(result.smooth.matrix[dofs, dofs]) + drag, slowing)


INTEGRATORS = {
    int(mujoco.mjtIntegrator.mjINT_EULER): euler,
    int(mujoco.mjtIntegrator.mjINT_RK4): runge_kutta,
    int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST): implicit_fast,
}

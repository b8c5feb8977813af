"""Viscosity and drag on the box that has each body's mass and inertia."""

import math

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, zeros
from mjxshift.physics.fused.codegen.tracer import is_zero, maximum, sqrt
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import Pose
from mjxshift.physics.fused.smooth.lines import Drag
from mjxshift.physics.fused.smooth.motion import Motions, wrench_force


def fluid_force(pose: Pose, motions: Motions) -> tuple[Array, list[Drag]]:
    """Returns `qfrc_fluid`, and how it depends on the velocity."""
    model = pose.model
    wrenches = zeros(model.mj.nbody, 6)
    drags: list[Drag] = []
    if is_zero(model["opt.density"]) and is_zero(model["opt.viscosity"]):
        return zeros(model.mj.nv), []
    for body in np.flatnonzero(model.mj.body_mass >= mujoco.mjMINVAL).tolist():
        frame = pose.inertial(body)
        motion, axes = motions[frame.link].at(frame.arm), frame.rotation
        velocities = array(motion.velocity - model["opt.wind"], motion.spin) @ axes
        linear, quadratic = _coefficients(model, body)
        growth = quadratic * abs(velocities)
        wrenches[body] = (-((linear + growth) * velocities) @ axes.T).ravel()
        jacobians = np.vstack([axes.T @ jacobian for jacobian in pose.jacobian(frame)])
        drags += map(Drag, jacobians, (linear + growth * 2.0).flat)
    return wrench_force(pose, wrenches), drags


def _coefficients(model: Model, body: int) -> tuple[Array, Array]:
    """Returns the factors of the velocity and of its square: (2, 3), moving and then turning."""
    inertia, mass = model["body_inertia"][body], model["body_mass"][body]
    spreads = np.roll(inertia, 1) + np.roll(inertia, 2) - inertia
    sides = array(*(sqrt(maximum(mujoco.mjMINVAL, spread) * 6.0 / mass) for spread in spreads))
    diameter = sides.sum() / 3.0
    viscous = array([diameter * 3.0], [diameter * diameter * diameter]) * math.pi
    fourth = (sides * sides) * (sides * sides)
    areas = np.roll(sides, 1) * np.roll(sides, 2)
    sweeps = sides * (np.roll(fourth, 1) + np.roll(fourth, 2))
    inertial = array(areas * 0.5, sweeps / 64.0)
    return viscous * model["opt.viscosity"], inertial * model["opt.density"]

"""What `mj_setConst` derives from masses and poses."""

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, array, norm, unit_vector, zeros
from mjxshift.physics.fused.codegen.tracer import select
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.readout.bodies import subtree_sums
from mjxshift.physics.fused.rotations import conjugate, product
from mjxshift.physics.fused.smooth.inertia import link_inertias, mass_matrix
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE, Pose
from mjxshift.physics.fused.smooth.orientations import body_quaternions
from mjxshift.physics.fused.smooth.tendons import tendon_lines
from mjxshift.physics.fused.smooth.transmissions import transmissions
from shifts.model.constants import ONLY_SLIDES


def derived_constants(model: Model) -> dict[str, Array]:
    mj = model.mj
    pose = Pose(model, model["qpos0"])
    tendons = tendon_lines(pose)
    matrix = mass_matrix(pose, link_inertias(pose), tendons)
    inverse = Factorisation(matrix)

    body_weights = zeros(mj.nbody, 2)
    for body in range(mj.nbody):
        jacobians = pose.jacobian(pose.inertial(body))
        body_weights[body] = [sum(map(inverse.inverse_form, part)) / 3.0 for part in jacobians]
        if mj.body_simple[body] == ONLY_SLIDES:
            body_weights[body] = [1.0 / model["body_mass"][body], 0.0]

    dof_weights = array(*(inverse.inverse_form(unit_vector(mj.nv, dof)) for dof in range(mj.nv)))
    for kind, first in zip(mj.jnt_type, mj.jnt_dofadr, strict=True):
        for triple in {FREE: (first, first + 3), BALL: (first,)}.get(kind, ()):
            dof_weights[triple : triple + 3] = dof_weights[triple : triple + 3].sum() / 3.0
    for dof in np.flatnonzero(mj.body_simple[mj.dof_bodyid] == ONLY_SLIDES):
        dof_weights[dof] = body_weights[mj.dof_bodyid[dof], 0]

    actuators = transmissions(pose, tendons)
    return {
        "eq_data": array(*(_held_at_rest(pose, number) for number in range(mj.neq))),
        "body_invweight0": body_weights,
        "dof_invweight0": dof_weights,
        # MuJoCo leaves the tendons' armature out of this one.
        "dof_M0": mass_matrix(pose, link_inertias(pose), []).diagonal(),
        "body_subtreemass": subtree_sums(pose, model["body_mass"]),
        "actuator_acc0": array(*(norm(inverse.solve(line.jacobian)) for line in actuators)),
        "tendon_invweight0": array(*(inverse.inverse_form(line.jacobian) for line in tendons)),
        "tendon_length0": array(*(line.length for line in tendons)),
    }


def _held_at_rest(pose: Pose, number: int) -> Array:
    """Returns an equality's data such that a connect or weld of bodies holds in `pose`."""
    mj, data = pose.model.mj, pose.model["eq_data"][number]
    if mj.eq_objtype[number] != int(mujoco.mjtObj.mjOBJ_BODY):
        return data
    first, second, held = mj.eq_obj1id[number], mj.eq_obj2id[number], data.copy()
    is_weld = mj.eq_type[number] == int(mujoco.mjtEq.mjEQ_WELD)
    given, derived = (
        pose.bodies[body] for body in ((second, first) if is_weld else (first, second))
    )
    held[3:6] = (pose.position(given.moved(data[:3])) - pose.position(derived)) @ derived.rotation
    if not is_weld:
        return held
    quaternions = body_quaternions(pose)
    held[6:10] = product(conjugate(quaternions[first]), quaternions[second])
    # The last entry marks a weld whose relative pose the compiler worked out.
    return select(abs(data[11]) > 0.0, held, data)

"""What `mj_setConst` derives from masses and poses."""

from mjxshift.physics.fused.algebra import Array, Factorisation, array, zeros
from mjxshift.physics.fused.inertia import link_inertias, mass_matrix
from mjxshift.physics.fused.kinematics import Pose
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.tracer import sqrt


def derived_constants(model: Model) -> dict[str, Array]:
    mj = model.mj
    pose = Pose(model, model["qpos0"])
    matrix = mass_matrix(pose, link_inertias(pose))
    inverse = Factorisation(matrix)
    units = zeros(mj.nv, mj.nv)
    units[range(mj.nv), range(mj.nv)] = 1.0

    body_weights = zeros(mj.nbody, 2)
    for body, frame in enumerate(pose.bodies):
        jacobians = pose.jacobian(frame.link, frame.arm(model["body_ipos"][body]))
        body_weights[body] = [sum(map(inverse.inverse_form, part)) / 3.0 for part in jacobians]

    subtree_masses = model["body_mass"].copy()
    for body in range(mj.nbody - 1, 0, -1):
        subtree_masses[mj.body_parentid[body]] += subtree_masses[body]

    moments = units[mj.jnt_dofadr[mj.actuator_trnid[:, 0]]] * model["actuator_gear"][:, :1]
    return {
        "body_invweight0": body_weights,
        "dof_invweight0": array(*map(inverse.inverse_form, units)),
        "dof_M0": matrix.diagonal(),
        "body_subtreemass": subtree_masses,
        "actuator_acc0": array(*(sqrt(a @ a) for a in map(inverse.solve, moments))),
    }

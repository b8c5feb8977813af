"""What the fused engine covers. It refuses everything else by name."""

from collections.abc import Callable, Collection, Iterator

import mujoco
import numpy as np

from mjxshift.physics.convergence import NEWTON, stops_short
from mjxshift.physics.fused.codegen.tracer import Graph
from mjxshift.physics.fused.constraints.surfaces import touching_pairs
from mjxshift.physics.fused.integrators import INTEGRATORS
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.readout.derived import DERIVED
from mjxshift.physics.fused.readout.sensors import FRAME_OBJECTS, SENSORS, sensor_name
from mjxshift.physics.fused.readout.touch import ZONES
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE
from shifts.model.fields import Writes

# The program's length grows with these, and LLVM's time faster than that.
MAX_DOFS = 80
MAX_PAIRS = 6000

# How much stiffer than the mass it holds a constraint may be before float32 loses the mass.
_FLOAT32_STIFFNESS = 1000
# Past this condition number of the inertia, as in a long chain, velocities keep only five digits.
_FLOAT32_CONDITION = 20_000

_FEATURES: dict[str, Callable[[mujoco.MjModel], object]] = {
    "a model without joints": lambda m: m.nv == 0,
    f"more than {MAX_DOFS} degrees of freedom": lambda m: m.nv > MAX_DOFS,
    "flexes": lambda m: m.nflex,
    "plugins": lambda m: m.nplugin,
    "plastic springs": lambda m: m.nplastic,
    "delays in actuators or sensors": lambda m: m.nhistory,
    "the ellipsoid fluid model": lambda m: m.geom_fluid,
    "gravity compensation through actuators": lambda m: m.jnt_actgravcomp,
    "polynomial stiffness": lambda m: m.jnt_stiffnesspoly.any() or m.tendon_stiffnesspoly.any(),
    "polynomial damping": lambda m: [
        poly.any() for poly in (m.dof_dampingpoly, m.tendon_dampingpoly, m.actuator_dampingpoly)
    ],
    "tendon armature": lambda m: m.tendon_armature,
    "capstan friction": lambda m: m.wrap_capstan,
    "limits on a tendon's actuator force": lambda m: m.tendon_actfrclimited,
    "cables (spatial tendons whose spring only pulls)": lambda m: (
        _is_spatial(m) & (m.tendon_lengthspring[:, 0] == 0) & (m.tendon_lengthspring[:, 1] > 0)
    ),
    "servos and jointinparent on ball or free joints": lambda m: (
        _drives_rotation(m) & ((m.actuator_biastype > 0) | (m.actuator_trntype > 0))
    ),
    "actuator damping": lambda m: m.actuator_damping,
    "actuator armature": lambda m: m.actuator_armature,
    "actuators with several controls": lambda m: m.nu != m.nactuator,
    "disabled actuator groups": lambda m: m.opt.disableactuator,
    "adhesive geoms": lambda m: m.geom_adhesion.any() or m.pair_adhesion.any(),
    "moving surfaces": lambda m: m.geom_surfacevel,
}

_CHOICES: list[tuple[Callable[[mujoco.MjModel], object], type, str, Collection[str]]] = [
    (lambda m: m.wrap_type, mujoco.mjtWrap, "tendons that wrap a {}", ("JOINT", "SITE", "PULLEY")),
    (lambda m: m.eq_type, mujoco.mjtEq, "{} equalities", ("CONNECT", "WELD", "JOINT", "TENDON")),
    (lambda m: m.opt.fricmix, mujoco.mjtFricMix, "{} friction mixing", ("MAX",)),
    (lambda m: m.opt.solmix, mujoco.mjtSolMix, "{} contact mixing", ("AVERAGE",)),
    (
        lambda m: m.actuator_trntype,
        mujoco.mjtTrn,
        "{} transmissions",
        ("JOINT", "JOINTINPARENT", "TENDON"),
    ),
    (lambda m: m.actuator_dyntype, mujoco.mjtDyn, "{} actuator dynamics", ("NONE",)),
    (lambda m: m.actuator_gaintype, mujoco.mjtGain, "{} actuator gain", ("FIXED", "AFFINE")),
    (lambda m: m.actuator_biastype, mujoco.mjtBias, "{} actuator bias", ("NONE", "AFFINE")),
]
_ON_JOINTS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
_HARMLESS_FLAGS = ("ENERGY", "FWDINV", "INVDISCRETE")

# A field may vary if the kernel reads it, or if it cannot affect what the kernel covers.
MAY_VARY = frozenset(
    """opt.gravity opt.timestep opt.impratio opt.wind opt.magnetic qpos0 qpos_spring
    body_pos body_quat body_ipos body_iquat body_mass body_inertia body_subtreemass body_invweight0
    jnt_pos jnt_axis jnt_stiffness jnt_range jnt_actfrcrange jnt_margin jnt_solref
    dof_frictionloss dof_armature dof_damping dof_invweight0 dof_M0 dof_solref
    geom_size geom_pos geom_quat geom_friction geom_margin geom_gap geom_rbound geom_aabb
    geom_rgba geom_matid actuator_gear actuator_gainprm actuator_biasprm actuator_ctrlrange
    actuator_forcerange actuator_acc0 opt.density opt.viscosity body_gravcomp geom_solref wrap_prm
    tendon_stiffness tendon_damping tendon_frictionloss tendon_range tendon_margin
    tendon_invweight0 tendon_length0 tendon_rgba
    pair_friction pair_solref pair_solreffriction pair_margin pair_gap eq_data eq_solref""".split()  # noqa: SIM905
)
_MAY_VARY_PREFIXES = ("site_", "cam_", "light_", "mat_", "stat.")


def unsupported(mj_model: mujoco.MjModel, varying: Writes, outputs: Collection[str]) -> list[str]:
    """Returns the name of every feature that keeps this engine from running the model."""
    found = [feature for feature, used in _FEATURES.items() if np.any(used(mj_model))]  # type: ignore[call-overload]
    found += _unsupported_choices(mj_model)
    found += _unsupported_contacts(mj_model)
    found += [
        f"a varying {field}"
        for field in varying.model
        if field not in MAY_VARY and not field.startswith(_MAY_VARY_PREFIXES)
    ]
    found += _unsupported_outputs(mj_model, outputs)
    # Newton's method stands in for the other solvers. Whether they converge can take a trial run.
    if (
        not found
        and mj_model.opt.solver != NEWTON
        and (solver := stops_short(mj_model, varying.model))
    ):
        found.append(solver)
    return list(dict.fromkeys(found))


def needs_float64(mj_model: mujoco.MjModel, varying: Writes) -> bool:
    """Whether a constraint can be too stiff for float32, or the inertia too ill-conditioned.

    MuJoCo's friction pyramid stiffens as 1/friction^2, so any varying friction counts.
    """
    stiffnesses = [_stiffness(solimp) for solimp in _joint_solimps(mj_model)]
    return max(stiffnesses) > _FLOAT32_STIFFNESS or _condition(mj_model) > _FLOAT32_CONDITION


def _condition(mj_model: mujoco.MjModel) -> float:
    """Of the inertia matrix at rest, scaled to a unit diagonal so that units do not count."""
    data, inertia = mujoco.MjData(mj_model), np.zeros((mj_model.nv, mj_model.nv))
    mujoco.mj_fwdPosition(mj_model, data)
    for row, unit in zip(inertia, np.eye(mj_model.nv), strict=True):
        mujoco.mj_mulM(mj_model, data, row, unit)
    scale = np.sqrt(np.diag(inertia))
    return float(np.linalg.cond(inertia / np.outer(scale, scale)))


def _stiffness(solimp: np.ndarray) -> float:
    impedance = min(max(solimp[:2]), mujoco.mjMAXIMP)
    return impedance / (1 - impedance)


def _joint_solimps(m: mujoco.MjModel) -> list[np.ndarray]:
    return [*m.jnt_solimp, *m.dof_solimp, *m.tendon_solimp_lim, *m.tendon_solimp_fri]


def _is_spatial(m: mujoco.MjModel) -> np.ndarray:
    return m.wrap_type[m.tendon_adr] != int(mujoco.mjtWrap.mjWRAP_JOINT)


def _drives_rotation(m: mujoco.MjModel) -> np.ndarray:
    joints = np.flatnonzero(np.isin(m.jnt_type, (BALL, FREE)))
    return np.isin(m.actuator_trntype, _ON_JOINTS) & np.isin(m.actuator_trnid[:, 0], joints)


def _word(enum: type, value: int) -> str:
    return enum(value).name.partition("_")[2]


def _unsupported_choices(mj_model: mujoco.MjModel) -> Iterator[str]:
    for read, enum, phrase, covered in _CHOICES:
        for value in np.unique(read(mj_model)).tolist():  # type: ignore[call-overload]
            if _word(enum, value) not in covered:
                yield phrase.format(_word(enum, value).lower())
    if mj_model.opt.integrator not in INTEGRATORS:
        yield f"the {_word(mujoco.mjtIntegrator, mj_model.opt.integrator).lower()} integrator"
    for bit in range(int(mujoco.mjtEnableBit.mjNENABLE)):
        flag = _word(mujoco.mjtEnableBit, 1 << bit)
        if mj_model.opt.enableflags & 1 << bit and flag not in _HARMLESS_FLAGS:
            yield f"the {flag.lower()} flag"


def _unsupported_contacts(mj_model: mujoco.MjModel) -> Iterator[str]:
    pairs = touching_pairs(Model(mj_model, {}, Graph(64)))
    if len(pairs) > MAX_PAIRS:
        yield f"more than {MAX_PAIRS} pairs of geoms that can touch"
    if any(int(mujoco.mjtGeom.mjGEOM_SDF) in mj_model.geom_type[list(p.geoms)] for p in pairs):
        yield "contacts with signed distance fields"


def _unsupported_outputs(m: mujoco.MjModel, outputs: Collection[str]) -> Iterator[str]:
    yield from (f"the output {field}" for field in outputs if field not in DERIVED)
    sensors = [sensor_name(kind) for kind in m.sensor_type] if "sensordata" in outputs else []
    for number, name in enumerate(sensors):
        frames = {m.sensor_objtype[number], m.sensor_reftype[number]} - {0}
        if name not in SENSORS:
            yield f"{name.lower()} sensors"
        elif name.startswith("FRAME") and not frames <= FRAME_OBJECTS.keys():
            yield "frame sensors on cameras"
        elif name == "TOUCH" and m.site_type[m.sensor_objid[number]] not in ZONES:
            yield "touch sensors on mesh sites"
    if _is_spatial(m).any() and ("cfrc_ext" in outputs or {"FORCE", "TORQUE"} & {*sensors}):
        yield "the pull of spatial tendons in cfrc_ext and in force or torque sensors"

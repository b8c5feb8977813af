"""What the fused engine covers. It refuses everything else by name."""

from collections.abc import Callable, Collection, Iterator

import mujoco
import numpy as np

from mjxshift.physics.convergence import NEWTON, stops_short
from mjxshift.physics.fused.codegen.tracer import Graph
from mjxshift.physics.fused.collision.surfaces import touching_pairs
from mjxshift.physics.fused.constraints.equalities import EQUALITIES
from mjxshift.physics.fused.integrators import INTEGRATORS
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.readout.derived import DERIVED
from mjxshift.physics.fused.readout.refusals import unsupported_sensors
from mjxshift.physics.fused.readout.sensors import sensor_name
from mjxshift.physics.fused.smooth.activation import RATES, STATELESS
from mjxshift.physics.fused.smooth.actuation import BIASES, GAINS
from mjxshift.physics.fused.smooth.tendons import STOPS, WRAPS
from mjxshift.physics.fused.smooth.transmissions import TRANSMISSIONS
from shifts.model.fields import Writes

# The program's length grows with these, and LLVM's time faster than that.
MAX_DOFS = 90
MAX_PAIRS = 6500

_FEATURES: dict[str, Callable[[mujoco.MjModel], object]] = {
    "a model without joints": lambda m: m.nv == 0,
    f"more than {MAX_DOFS} degrees of freedom": lambda m: m.nv > MAX_DOFS,
    "flexes": lambda m: m.nflex,
    "plugins": lambda m: m.nplugin,
    "plastic springs": lambda m: m.nplastic,
    "delays in actuators or sensors": lambda m: m.nhistory,
    "the ellipsoid fluid model": lambda m: m.geom_fluid,
    "polynomial stiffness": lambda m: m.jnt_stiffnesspoly.any() or m.tendon_stiffnesspoly.any(),
    "polynomial damping": lambda m: [
        poly.any() for poly in (m.dof_dampingpoly, m.tendon_dampingpoly, m.actuator_dampingpoly)
    ],
    "capstan friction": lambda m: m.wrap_capstan,
    "tendons that wrap several geoms with no site between them": lambda m: (
        np.isin(m.wrap_type[1:], [*WRAPS]) & np.isin(m.wrap_type[:-1], [*WRAPS])
    ),
    "cables (spatial tendons whose spring only pulls)": lambda m: (
        _is_spatial(m) & (m.tendon_lengthspring[:, 0] == 0) & (m.tendon_lengthspring[:, 1] > 0)
    ),
    "actuators with several controls": lambda m: m.nu != m.nactuator,
    "adhesive geoms": lambda m: m.geom_adhesion.any() or m.pair_adhesion.any(),
    "moving surfaces": lambda m: m.geom_surfacevel,
}

_CHOICES: list[tuple[Callable[[mujoco.MjModel], object], type, str, Collection[str]]] = [
    (lambda m: m.opt.fricmix, mujoco.mjtFricMix, "{} friction mixing", ("MAX",)),
    (lambda m: m.opt.solmix, mujoco.mjtSolMix, "{} contact mixing", ("AVERAGE",)),
]
# The fields of the model whose every entry must be a key of one of the engine's tables.
_TABLES: list[tuple[str, type, str, Collection[int]]] = [
    ("eq_type", mujoco.mjtEq, "{} equalities", EQUALITIES),
    ("wrap_type", mujoco.mjtWrap, "tendons that wrap a {}", [*STOPS, *WRAPS]),
    ("actuator_trntype", mujoco.mjtTrn, "{} transmissions", TRANSMISSIONS),
    ("actuator_dyntype", mujoco.mjtDyn, "{} actuator dynamics", [STATELESS, *RATES]),
    ("actuator_gaintype", mujoco.mjtGain, "{} actuator gain", GAINS),
    ("actuator_biastype", mujoco.mjtBias, "{} actuator bias", BIASES),
]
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
    actuator_dynprm actuator_actrange actuator_cranklength actuator_lengthrange tendon_actfrcrange
    tendon_stiffness tendon_damping tendon_frictionloss tendon_range tendon_margin
    tendon_invweight0 tendon_length0 tendon_rgba sensor_cutoff hfield_size hfield_data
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
    if np.delete(varying.model.get("hfield_size", np.zeros((0, 4))), 2, 1).any():
        found.append("a height field whose width or base varies")
    found += _unsupported_outputs(mj_model, outputs)
    # Newton's method stands in for the other solvers. Whether they converge can take a trial run.
    if (
        not found
        and mj_model.opt.solver != NEWTON
        and (solver := stops_short(mj_model, varying.model))
    ):
        found.append(solver)
    return list(dict.fromkeys(found))


def _is_spatial(m: mujoco.MjModel) -> np.ndarray:
    return m.wrap_type[m.tendon_adr] != int(mujoco.mjtWrap.mjWRAP_JOINT)


def _word(enum: type, value: int) -> str:
    return enum(value).name.partition("_")[2]


def _unsupported_choices(mj_model: mujoco.MjModel) -> Iterator[str]:
    for read, enum, phrase, covered in _CHOICES:
        for value in np.unique(read(mj_model)).tolist():  # type: ignore[call-overload]
            if _word(enum, value) not in covered:
                yield phrase.format(_word(enum, value).lower())
    for field, enum, phrase, table in _TABLES:
        for value in np.setdiff1d(getattr(mj_model, field), [*table]).tolist():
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
    if sensors:
        yield from unsupported_sensors(m)
    if _is_spatial(m).any() and ("cfrc_ext" in outputs or {"FORCE", "TORQUE"} & {*sensors}):
        yield "the pull of spatial tendons in cfrc_ext and in force or torque sensors"

"""What MJX's JAX implementation would get wrong without a word."""

from collections.abc import Callable, Collection

import jax
import mujoco
import numpy as np

from mjxshift.physics.pytrees import Pytrees
from shifts.model.fields import get_field

# isort: split
from mujoco.mjx._src.collision_driver import geom_pairs

_IGNORED: dict[str, Callable[[mujoco.MjModel], object]] = {
    "the noslip solver": lambda m: m.opt.noslip_iterations,
    "plugins": lambda m: m.nplugin,
    "delays in actuators or sensors": lambda m: m.nhistory,
    "the ellipsoid fluid model": lambda m: m.geom_fluid,
    "polynomial stiffness": lambda m: m.jnt_stiffnesspoly.any() or m.tendon_stiffnesspoly.any(),
    "polynomial damping": lambda m: m.dof_dampingpoly.any() or m.tendon_dampingpoly.any(),
    "actuator damping": lambda m: m.actuator_damping.any() or m.actuator_dampingpoly.any(),
    "actuator armature": lambda m: m.actuator_armature,
    "early activation": lambda m: m.actuator_actearly,
    "disabled actuator groups": lambda m: m.opt.disableactuator,
    "adhesive geoms": lambda m: m.geom_adhesion,
    "moving surfaces": lambda m: m.geom_surfacevel,
}
_EXACT_PAIRS = frozenset(
    """plane-sphere plane-capsule plane-ellipsoid plane-cylinder plane-box sphere-sphere
    sphere-capsule sphere-box capsule-capsule""".split()  # noqa: SIM905
)
_ANCHORED = (int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD))
_BIAS, _GAIN = int(mujoco.mjtBias.mjBIAS_AFFINE), int(mujoco.mjtGain.mjGAIN_AFFINE)
_INTEGRATORS = ("euler", "rk4", "implicitfast")


def unsupported(pytrees: Pytrees, varying: Collection[str]) -> list[str]:
    """Returns the features that the JAX implementation refuses or would ignore."""
    if pytrees.refusal:
        return [f"this model ({pytrees.refusal})"]
    mj_model = pytrees.mj_model
    found = [feature for feature, used in _IGNORED.items() if np.any(used(mj_model))]  # type: ignore[call-overload]
    integrator = _word(mujoco.mjtIntegrator, mj_model.opt.integrator)
    if integrator not in _INTEGRATORS:
        found.append(f"the {integrator} integrator")
    fixed = [name for name in varying if not isinstance(get_field(pytrees.model, name), jax.Array)]
    return found + [f"a varying {name}" for name in fixed]


def approximated(mj_model: mujoco.MjModel) -> list[str]:
    """Returns the features that the JAX implementation computes otherwise than C MuJoCo."""
    found = []
    # It leaves the Jacobian's derivative out of their reference acceleration.
    if np.isin(mj_model.eq_type, _ANCHORED).any():
        found.append("welds and connects")
    # Unlike MuJoCo, it keeps their damping in the implicit solve while their force is clamped.
    is_damped = (mj_model.actuator_biasprm[:, 2] != 0) & (mj_model.actuator_biastype == _BIAS)
    is_damped |= (mj_model.actuator_gainprm[:, 2] != 0) & (mj_model.actuator_gaintype == _GAIN)
    is_implicit = mj_model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if is_implicit and mj_model.actuator_forcelimited[is_damped].any():
        found.append("damped servos at their force limit")
    bits = mujoco.mjtDisableBit
    if not mj_model.opt.disableflags & (int(bits.mjDSBL_CONTACT) | int(bits.mjDSBL_CONSTRAINT)):
        shapes = [_word(mujoco.mjtGeom, shape) for shape in mj_model.geom_type]
        pairs = {f"{shapes[first]}-{shapes[second]}" for first, second, _ in geom_pairs(mj_model)}
        found += [f"{pair} contacts" for pair in sorted(pairs - _EXACT_PAIRS)]
    return found


def _word(enum: type, value: int) -> str:
    return enum(value).name.partition("_")[2].lower()

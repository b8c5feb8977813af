"""Builds a generator, of the kind that `traj_gen_kwargs` describes.

`trajectory_generator_type` is `promp`, `dmp` or `prodmp`. A ProMP takes either phase, and the basis
`rbf` or `zero_rbf`. A DMP needs the phase `exp` and the basis `rbf`, and a ProDMP needs the phase
`exp` and the basis `prodmp`.

Every type takes these keys:

- `action_dim` is the number of controlled dimensions. `make_generator` requires it, and a black box
  takes it from the task.
- `weights_scale` (1) multiplies the weights. It is one number, or one for each basis function.
- `params_bound` is `[low, high]`, the bounds of the weights and goals, which are otherwise
  unbounded. Each is one number, one block of parameters, or all the blocks.
- `duration` may be left out. `make_generator` refuses one that differs from its argument.

A DMP and a ProDMP also take these:

- `goal_scale` (1) multiplies the goal.
- `relative_goal` (false) adds the starting position to the scaled goal.

A DMP takes `alpha` (25), the damping of its spring. The stiffness is alpha² / 4.

A ProDMP has three switches, which are off by default:

- `auto_scale_basis` scales each parameter so that its effect on the position peaks at 1.
- `disable_goal` and `disable_weights` drop that part from the parameters, and take it as zero.
"""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from primitives.basis import make_radial_basis, read_basis_options
from primitives.dmp import DMP
from primitives.errors import PrimitiveError
from primitives.generator import Generator
from primitives.options import Options, is_number, read_options
from primitives.phase import Phase, make_phase
from primitives.prodmp import ProDMP
from primitives.prodmp_basis import make_prodmp_basis
from primitives.promp import ProMP

_COMMON = {"action_dim": None, "weights_scale": 1.0, "params_bound": None, "duration": None}
_GOAL = {"goal_scale": 1.0, "relative_goal": False}
_SWITCHES = {"auto_scale_basis": False, "disable_goal": False, "disable_weights": False}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "promp": _COMMON,
    "dmp": {**_COMMON, **_GOAL, "alpha": 25.0},
    "prodmp": {**_COMMON, **_GOAL, **_SWITCHES},
}
_USABLE_BASES = {"promp": ("rbf", "zero_rbf"), "dmp": ("rbf",), "prodmp": ("prodmp",)}


def make_generator(
    traj_gen_kwargs: Mapping[str, Any],
    phase_kwargs: Mapping[str, Any],
    basis_kwargs: Mapping[str, Any],
    duration: float,
    dt: float,
) -> Generator:
    """Builds a ProMP, a DMP or a ProDMP from Fancy Gym's configuration dictionaries.

    Each dictionary needs its `…_type` key, whose value ignores case. The dictionaries are left
    unchanged.

    Args:
        traj_gen_kwargs: Chooses the primitive, and scales and bounds its parameters.
        phase_kwargs: Says when the movement begins and how long it takes.
        basis_kwargs: Chooses the basis functions that the weights multiply.
        duration: The length of a plan in seconds.
        dt: The control period in seconds. A plan has `round(duration / dt)` rows.

    Returns:
        A generator, which is called as `generate(params, init_pos, init_vel, init_time)`.
    """
    if not (is_number(duration) and is_number(dt) and dt > 0 and round(duration / dt) >= 1):
        raise PrimitiveError(
            f"duration={duration!r} and dt={dt!r} give a plan with no rows. Both are numbers of "
            "seconds: make dt above 0 and duration at least dt."
        )
    duration, dt = float(duration), float(dt)
    options = read_options(
        "traj_gen_kwargs", traj_gen_kwargs, "trajectory_generator_type", _DEFAULTS
    )
    if options.values["action_dim"] is None:
        raise PrimitiveError(
            "traj_gen_kwargs has no 'action_dim'. Set it to the number of controlled dimensions."
        )
    if options.values["duration"] is not None and not math.isclose(
        options.number("duration"), duration, rel_tol=1e-6
    ):
        raise options.refusal("duration", f"left out or equal to the plan's duration, {duration:g}")

    phase = make_phase(phase_kwargs, duration, dt)
    basis_options = read_basis_options(basis_kwargs)
    _check_combination(options.kind, phase, basis_options.kind)
    build = {"promp": _make_promp, "dmp": _make_dmp, "prodmp": _make_prodmp}[options.kind]
    shared = {
        "phase": phase,
        "action_dim": options.count("action_dim", minimum=0),
        "duration": duration,
        "dt": dt,
    }
    return build(options, basis_options, shared)


def _check_combination(kind: str, phase: Phase, basis_kind: str) -> None:
    if basis_kind not in _USABLE_BASES[kind]:
        usable = " or ".join(map(repr, _USABLE_BASES[kind]))
        raise PrimitiveError(
            f"A {kind!r} generator cannot use the {basis_kind!r} basis. Set "
            f"basis_kwargs['basis_generator_type'] to {usable}."
        )
    if kind != "promp" and not phase.exponential:
        raise PrimitiveError(
            f"A {kind!r} generator needs a phase that decays, or it never settles at its goal. "
            "Set phase_kwargs['phase_generator_type'] to 'exp'."
        )
    if kind == "prodmp" and "alpha_phase" in phase.learned:
        raise PrimitiveError(
            "A 'prodmp' generator cannot learn alpha_phase, because its table is built for one "
            "value. Set phase_kwargs['learn_alpha_phase'] to False, or use a 'dmp' generator."
        )


def _make_promp(options: Options, basis_options: Options, shared: dict[str, Any]) -> Generator:
    basis = make_radial_basis(basis_options, shared["phase"])
    return ProMP(
        **shared,
        block_bounds=_block_bounds(options, basis.size),
        basis=basis,
        weights_scale=_weights_scale(options, basis.size),
        adds_init_pos=basis_options.kind == "zero_rbf",
    )


def _make_dmp(options: Options, basis_options: Options, shared: dict[str, Any]) -> Generator:
    basis = make_radial_basis(basis_options, shared["phase"])
    dmp = DMP(
        **shared,
        block_bounds=_block_bounds(options, basis.size + 1),
        basis=basis,
        weights_scale=_weights_scale(options, basis.size),
        goal_scale=options.number("goal_scale"),
        relative_goal=options.flag("relative_goal"),
        alpha=options.positive("alpha"),
    )
    tau = dmp.phase.configured.tau
    if "tau" not in dmp.timing_names and tau < dmp.shortest_stable_tau:
        warnings.warn(
            f"This DMP diverges: with alpha={dmp.alpha:g} and dt={dmp.dt:g}, tau must be above "
            f"{dmp.shortest_stable_tau:.3g} s, and it is {tau:g} s. Raise tau, lower alpha, or use "
            "a 'prodmp' generator.",
            stacklevel=3,
        )
    return dmp


def _make_prodmp(options: Options, basis_options: Options, shared: dict[str, Any]) -> Generator:
    disable_weights, disable_goal = options.flag("disable_weights"), options.flag("disable_goal")
    if disable_weights and disable_goal:
        raise PrimitiveError(
            "With both disable_weights and disable_goal, a 'prodmp' generator has nothing to "
            "learn. Set one of them to False."
        )
    basis = make_prodmp_basis(basis_options, shared["phase"])
    num_weights = basis.auto_scale.size - 1
    scale = np.append(_weights_scale(options, num_weights), options.number("goal_scale"))
    block_size = (0 if disable_weights else num_weights) + (0 if disable_goal else 1)
    return ProDMP(
        **shared,
        block_bounds=_block_bounds(options, block_size),
        basis=basis,
        scale=scale * basis.auto_scale if options.flag("auto_scale_basis") else scale,
        relative_goal=options.flag("relative_goal"),
        disable_weights=disable_weights,
        disable_goal=disable_goal,
    )


def _weights_scale(options: Options, num_weights: int) -> np.ndarray:
    scale = options.scalar_or_vector("weights_scale", num_weights, each="basis function")
    return np.full(num_weights, scale)


def _block_bounds(options: Options, block_size: int) -> np.ndarray:
    action_dim = options.count("action_dim", minimum=0)
    total = action_dim * block_size
    if options.values["params_bound"] is None:
        return np.tile([[-np.inf], [np.inf]], total)
    wanted = (
        f"[low, high] with low <= high, each one number, {block_size} (shared by the dimensions) "
        f"or {total}"
    )
    bounds = options.array("params_bound", wanted)
    if bounds.shape not in [(2,), (2, block_size), (2, total)] or np.any(bounds[0] > bounds[1]):
        raise options.refusal("params_bound", wanted)
    bounds = bounds.reshape(2, -1)
    return np.tile(bounds, total // bounds.shape[1])

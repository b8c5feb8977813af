"""The basis functions are normalised Gaussians of the phase, evenly spaced in time.

`basis_generator_type` is `rbf`, `zero_rbf` or `prodmp`. All three take these keys:

- `num_basis` (10) is the number of Gaussians that have weights.
- `basis_bandwidth_factor` (3) sets their width. A larger factor makes them narrower.

`rbf` and `prodmp` take `num_basis_outside` (0), the number of those Gaussians that lie beyond each
end of the movement.

`zero_rbf` adds Gaussians whose weight is always zero: `num_basis_zero_start` (2) of them at the
start, and `num_basis_zero_goal` (0) at the end.

`prodmp` solves its spring's equation in advance, into a table, and also takes these keys:

- `alpha` (25) is the damping of the spring.
- `dt` (0.01) is the table's step in seconds. It is unrelated to the control period. A table of more
  than 20 million entries is refused; the defaults give 63,000 for a tau of 2 s.
- `pre_compute_length_factor` (5) makes `auto_scale_basis` look for peaks within that many times
  tau.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from primitives.arrays import AnyArray
from primitives.options import Options, read_options
from primitives.phase import Phase

_COMMON = {"num_basis": 10, "basis_bandwidth_factor": 3.0}
_RBF = _COMMON | {"num_basis_outside": 0}
_DEFAULTS = {
    "rbf": _RBF,
    "zero_rbf": _COMMON | {"num_basis_zero_start": 2, "num_basis_zero_goal": 0},
    "prodmp": _RBF | {"alpha": 25.0, "dt": 0.01, "pre_compute_length_factor": 5},
}


@dataclass(frozen=True, eq=False)
class RadialBasis:
    """N Gaussians that sum to one. The `size` (K) of them from `first_weighted` on have weights."""

    centres: np.ndarray
    precisions: np.ndarray
    first_weighted: int
    size: int

    def at(self, xp: ModuleType, phase: AnyArray) -> AnyArray:
        """Values of the weighted functions, (..., K), for phases of shape (...)."""
        exponents = -0.5 * self.precisions * (xp.asarray(phase)[..., None] - self.centres) ** 2
        if self.centres.size == 1:
            return xp.exp(exponents)  # Normalised, a lone function would be constant.
        # Far from narrow Gaussians every term underflows, and the plain quotient is 0 / 0.
        values = xp.exp(exponents - exponents.max(axis=-1, keepdims=True))
        values = values / values.sum(axis=-1, keepdims=True)
        return values[..., self.first_weighted : self.first_weighted + self.size]


def read_basis_options(basis_kwargs: Mapping[str, Any]) -> Options:
    return read_options("basis_kwargs", basis_kwargs, "basis_generator_type", _DEFAULTS)


def make_radial_basis(options: Options, phase: Phase) -> RadialBasis:
    """Spaces the Gaussians evenly in time, by the configured (never the learned) phase."""
    size = options.count("num_basis", minimum=1)
    leading = trailing = outside = 0
    if options.kind == "zero_rbf":
        leading = options.count("num_basis_zero_start", minimum=0)
        trailing = options.count("num_basis_zero_goal", minimum=0)
    else:
        outside = options.count("num_basis_outside", minimum=0)
    total = leading + size + trailing
    intervals = total - 2 * outside - 1
    if outside and intervals < 1:
        raise options.refusal(
            "num_basis_outside",
            f"at most {max(size - 2, 0) // 2}, so that two of the num_basis={size} functions "
            "stay inside the movement",
        )

    centres = (np.arange(total) - outside) / intervals if total > 1 else np.array([0.5])
    if phase.exponential:
        centres = np.exp(-phase.configured.alpha_phase * centres)
    gaps = np.diff(centres)
    spacing = np.append(gaps, gaps[-1]) if total > 1 else np.ones(1)
    precisions = options.positive("basis_bandwidth_factor") / spacing**2
    return RadialBasis(centres, precisions, leading, size)

"""The `prodmp` basis: how a critically damped spring responds to each Gaussian, as a table."""

import math
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from primitives.arrays import AnyArray
from primitives.basis import make_radial_basis
from primitives.errors import PrimitiveError
from primitives.options import Options
from primitives.phase import Phase

# After this many time constants, x·exp(-x) is below float32's resolution. The table runs until
# both the spring and the phase have got that far, so its last row holds for all later times.
_SETTLING_TIME_CONSTANTS = 21
_MAX_TABLE_ENTRIES = 20_000_000


@dataclass(frozen=True, eq=False)
class ProDMPBasis:
    """Solutions of y'' = k²(g - y) - 2k·y' + forcing in scaled time, with k = alpha / 2.

    In both tables the middle axis is (value, derivative).

    Attributes:
        resolution: Table rows per unit of scaled time.
        forced: (rows, 2, K + 1), the response from rest to each weight and to the goal.
        free: (rows, 2, 2), the unforced solutions exp(-ks) and s·exp(-ks).
        auto_scale: (K + 1,), the factors that bring each forced response to a peak of 1.
    """

    resolution: int
    forced: np.ndarray
    free: np.ndarray
    auto_scale: np.ndarray

    def at(self, xp: ModuleType, scaled_start: AnyArray, scaled_time: AnyArray) -> AnyArray:
        """(..., 2, K + 3): the forced, then the free solutions, for a plan from `scaled_start`."""
        index = scaled_time * self.resolution
        # Free solutions shifted in time span the same space. Counted from zero they underflow
        # in a late plan; counted from the table row where it starts, they begin near 1.
        origin = xp.floor(scaled_start * self.resolution)
        forced = _interpolate(xp, self.forced, index)
        return xp.concatenate([forced, _interpolate(xp, self.free, index - origin)], axis=-1)


def make_prodmp_basis(options: Options, phase: Phase) -> ProDMPBasis:
    """Builds the tables in float64."""
    gaussians = make_radial_basis(options, phase)
    rate = options.positive("alpha") / 2
    alpha_phase = phase.configured.alpha_phase
    resolution = max(round(phase.configured.tau / options.positive("dt")), 1)
    peak_window = options.count("pre_compute_length_factor", minimum=1)
    span = max(peak_window, _SETTLING_TIME_CONSTANTS / min(rate, alpha_phase))
    rows = math.ceil(span * resolution) + 1
    if rows * 2 * (gaussians.size + 3) > _MAX_TABLE_ENTRIES:
        raise PrimitiveError(
            f"The ProDMP table would need {rows:,} rows and exceed {_MAX_TABLE_ENTRIES:,} entries. "
            "Raise basis_kwargs['dt'], or the smaller of alpha / 2 and alpha_phase."
        )

    time = np.arange(rows) / resolution
    decay = np.exp(-rate * time)
    impulse, impulse_slope = time * decay, (1 - rate * time) * decay
    phases = np.exp(-alpha_phase * time)
    forcing = phases[:, None] * gaussians.at(np, phases)
    values = np.column_stack(
        [_convolve(impulse, forcing) / resolution, 1 - (1 + rate * time) * decay]
    )
    slopes = np.column_stack([_convolve(impulse_slope, forcing) / resolution, rate**2 * impulse])
    free = [np.column_stack([decay, impulse]), np.column_stack([-rate * decay, impulse_slope])]

    peaks = values[: peak_window * resolution + 1].max(axis=0)
    # A Gaussian far outside the movement never acts, and has no peak to scale by.
    auto_scale = 1 / np.where(peaks > np.finfo(np.float32).tiny, peaks, 1.0)
    return ProDMPBasis(
        resolution, np.stack([values, slopes], axis=1), np.stack(free, axis=1), auto_scale
    )


def _convolve(kernel: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Trapezoid sums of kernel(s - r)·signal(r) over r from 0 to each s, at unit spacing.

    The usual form splits the kernel into exp(-ks) and exp(kr), and the latter overflows.
    """
    kernel = kernel[:, None]
    padded = 1 << (2 * len(kernel)).bit_length()
    spectrum = np.fft.rfft(kernel, padded, axis=0) * np.fft.rfft(signals, padded, axis=0)
    sums = np.fft.irfft(spectrum, padded, axis=0)[: len(kernel)]
    return sums - (kernel * signals[0] + kernel[0] * signals) / 2


def _interpolate(xp: ModuleType, table: np.ndarray, index: AnyArray) -> AnyArray:
    rows = xp.asarray(table, float)
    index = xp.minimum(index, len(table) - 1)
    below = xp.clip(xp.floor(index), 0, len(table) - 2).astype(int)
    fraction = (index - below)[..., None, None]
    return rows[below] + fraction * (rows[below + 1] - rows[below])

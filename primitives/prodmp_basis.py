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

    Attributes:
        rate: k.
        resolution: Table rows per unit of scaled time.
        table: (rows, 1 + 4(K + 1)). A row holds its scaled time, the (2, K + 1) values and
            derivatives of the responses from rest to each weight and to the goal, and how much
            these change up to the next row.
        auto_scale: (K + 1,), the factors that bring each response to a peak of 1.
    """

    rate: float
    resolution: int
    table: np.ndarray
    auto_scale: np.ndarray

    def at(self, xp: ModuleType, scaled_start: AnyArray, scaled_time: AnyArray) -> AnyArray:
        """(..., 2, K + 3): values and derivatives of the forced, then the two free solutions."""
        index = xp.clip(scaled_time * self.resolution, 0, len(self.table) - 1).astype(int)
        row = xp.asarray(self.table, float)[index]
        step = 1 / self.resolution
        row_time = xp.maximum(row[..., 0], scaled_time - step)  # Goes on past the table's end.
        fraction = ((scaled_time - row_time) * self.resolution)[..., None, None]
        responses = row[..., 1:].reshape(*index.shape, 2, 2, self.auto_scale.size)
        forced = responses[..., 0, :, :] + fraction * responses[..., 1, :, :]

        # Free solutions shifted in time span the same space, and counted from the plan's start
        # they cannot underflow. They are interpolated like the forced ones, so that where the two
        # cancel, their errors do too.
        before = _free_solutions(xp, self.rate, row_time - scaled_start)
        after = _free_solutions(xp, self.rate, row_time - scaled_start + step)
        return xp.concatenate([forced, before + fraction * (after - before)], axis=-1)


def make_prodmp_basis(options: Options, phase: Phase) -> ProDMPBasis:
    """Builds the tables in float64."""
    gaussians = make_radial_basis(options, phase)
    rate = options.positive("alpha") / 2
    alpha_phase = phase.configured.alpha_phase
    resolution = max(round(phase.configured.tau / options.positive("dt")), 1)
    peak_window = options.count("pre_compute_length_factor", minimum=1)
    span = max(peak_window, _SETTLING_TIME_CONSTANTS / min(rate, alpha_phase))
    rows = math.ceil(span * resolution) + 1
    if rows * (1 + 4 * (gaussians.size + 1)) > _MAX_TABLE_ENTRIES:
        raise PrimitiveError(
            f"The ProDMP table would need {rows:,} rows and exceed {_MAX_TABLE_ENTRIES:,} entries. "
            "Raise basis_kwargs['dt'], or the smaller of alpha / 2 and alpha_phase."
        )

    time = np.arange(rows) / resolution
    (decay, impulse), (_, impulse_slope) = np.moveaxis(_free_solutions(np, rate, time), 0, -1)
    phases = np.exp(-alpha_phase * time)
    forcing = phases[:, None] * gaussians.at(np, phases)
    values = np.column_stack(
        [_convolve(impulse, forcing) / resolution, 1 - (1 + rate * time) * decay]
    )
    slopes = np.column_stack([_convolve(impulse_slope, forcing) / resolution, rate**2 * impulse])
    responses = np.hstack([values, slopes])
    table = np.column_stack([time, responses, np.diff(responses, axis=0, append=responses[-1:])])

    peaks = values[: peak_window * resolution + 1].max(axis=0)
    # A Gaussian far outside the movement never acts, and has no peak to scale by.
    auto_scale = 1 / np.where(peaks > np.finfo(np.float32).tiny, peaks, 1.0)
    return ProDMPBasis(rate, resolution, table, auto_scale)


def _free_solutions(xp: ModuleType, rate: float, time: AnyArray) -> AnyArray:
    """(..., 2, 2): exp(-ks) and s·exp(-ks), above their derivatives."""
    time = time[..., None, None]
    constant, linear = xp.asarray([[[1, 0], [-rate, 1]], [[0, 1], [0, -rate]]])
    return xp.exp(-rate * time) * (constant + linear * time)


def _convolve(kernel: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Trapezoid sums of kernel(s - r)·signal(r) over r from 0 to each s, at unit spacing.

    The usual form splits the kernel into exp(-ks) and exp(kr), and the latter overflows.
    """
    kernel = kernel[:, None]
    padded = 1 << (2 * len(kernel)).bit_length()
    spectrum = np.fft.rfft(kernel, padded, axis=0) * np.fft.rfft(signals, padded, axis=0)
    sums = np.fft.irfft(spectrum, padded, axis=0)[: len(kernel)]
    return sums - (kernel * signals[0] + kernel[0] * signals) / 2

"""Figures with a line and a band for each method: along a shift's axis, and over training."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter

from mjxshift.evaluation.report.figures import (
    COLOURS,
    WIDTH,
    Chart,
    add_legend,
    add_marks,
    drawing,
    shortened,
)
from mjxshift.evaluation.results.counting import Basis

_MARKERS, _DASHES = "os^Dv<>Ph", ("-", "--", "-.")
# The height of a line of the legend, in inches, and of a range's name, as a share of the curves'.
_LEGEND_LINE, _RANGE_LINE = 0.18, 0.09


class Band(NamedTuple):
    """A line over the steps of training. `bounds` is (n, 2), NaN where there are none."""

    steps: np.ndarray
    values: np.ndarray
    bounds: np.ndarray


class Curve(NamedTuple):
    """`bounds` is (n, 2), NaN where there are none; `nominal` is the level without a shift."""

    severities: np.ndarray
    means: np.ndarray
    bounds: np.ndarray
    nominal: float | None
    bases: Sequence[Basis]


@contextlib.contextmanager
def _with_legend(
    title: str, pictures: list[Chart], names: Sequence[str], marks: int = 0
) -> Iterator[tuple[Any, list[Any]]]:
    """Yields the axes, and a list to fill with an artist for each name.

    The legend goes below the axes, where it covers no line; `marks` more entries may join it.
    """
    longest = max((len(shortened(name)) for name in names), default=0)
    columns = max(1, min(4, int(WIDTH / (0.5 + 0.062 * max(longest, 8)))))
    room = _LEGEND_LINE * math.ceil((len(names) + marks) / columns)
    with drawing(title, pictures, 2.9 + room, below=0.5 + room) as axes:
        artists: list[Any] = []
        yield axes, artists
        place = {"bbox_to_anchor": (0.52, 0), "bbox_transform": axes.figure.transFigure}
        style = {"fontsize": 8, "columnspacing": 1.2, "handlelength": 1.8, "borderaxespad": 0}
        named = list(zip(names, artists, strict=False))
        add_legend(axes, named, loc="lower center", ncols=columns, **place, **style)


def _line(axes: Any, number: int, band: Band, of: int, marker: bool) -> Any:
    """A method has the same colour, marker and dashes in every figure."""
    colour, dashes = COLOURS[number % len(COLOURS)], _DASHES[number // len(COLOURS) % len(_DASHES)]
    xs, values, bounds = band
    axes.fill_between(xs, *bounds.T, color=colour, alpha=0.2 if of < 4 else 0.13, lw=0)
    shape = _MARKERS[number % len(_MARKERS)] if marker else None
    style = {"color": colour, "linestyle": dashes, "linewidth": 1.3, "markersize": 3.2}
    return axes.plot(xs, values, marker=shape, **style)[0]


def shift_curves(
    title: str,
    curves: Mapping[str, Curve],
    unit: str,
    variable: str,
    trained: Mapping[str, tuple[float, float]],
) -> Chart:
    """`trained` has the ranges to shade, by their names."""
    pictures: list[Chart] = []
    bases = Basis.of(basis for curve in curves.values() for basis in curve.bases)
    names = [*(curves if len(curves) > 1 else ())]
    with _with_legend(title, pictures, names, bool(bases.diverged) + bool(bases.no_effect)) as made:
        axes, lines = made
        for number, curve in enumerate(curves.values()):
            line = _line(axes, number, Band(*curve[:3]), len(curves), len(curve.means) <= 30)
            lines.append(line)
            if curve.nominal is not None:
                axes.axhline(curve.nominal, color=line.get_color(), linestyle=":", linewidth=1)
            add_marks(axes, curve.severities, curve.means, curve.bases)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, 0), high + _RANGE_LINE * len(trained) * (high - min(low, 0)))
        _shade(axes, trained)
        axes.set(xlabel=shortened(variable, 60), ylabel=unit)
    return pictures[0]


def _shade(axes: Any, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Each range is cut to the conditions shown, and has its name on a line of its own."""
    left, right = axes.get_xlim()
    for row, (name, (low, high)) in enumerate(ranges.items()):
        top = 1 - (row + 0.8) * _RANGE_LINE / (1 + _RANGE_LINE * len(ranges))
        axes.axvspan(low, high, ymax=top, facecolor="#0000000F", edgecolor="#00000030", zorder=0)
        middle = np.clip((max(low, left) + min(high, right)) / 2, left, right)
        place = (middle - left) / (right - left)
        side = "left" if place < 0.25 else "right" if place > 0.75 else "center"
        style = {"ha": side, "va": "bottom", "fontsize": 7.5, "color": "#444444"}
        axes.text(place, top + 0.005, shortened(name, 44), transform=axes.transAxes, **style)
    axes.set_xlim(left, right)


def learning_curves(title: str, bands: Mapping[str, Band | None], steps: str, unit: str) -> Chart:
    """A method without a band keeps its colour unused."""
    pictures: list[Chart] = []
    drawn = {name: band for name, band in bands.items() if band}
    with _with_legend(title, pictures, list(drawn)) as (axes, lines):
        for number, band in enumerate(bands.values()):
            if band:
                lines.append(_line(axes, number, band, len(drawn), len(band.steps) <= 12))
        ends = [band.steps[-1] for band in drawn.values()]
        if max(ends) > 20 * min(ends) > 0:
            axes.set_xscale("log")
        else:
            axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set(xlabel=steps, ylabel=unit)
    return pictures[0]

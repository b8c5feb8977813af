"""The figures. Matplotlib's global state is left alone, and names are never read as formulas."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from mjxshift.evaluation.results.counting import Basis

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "mjxshift",
}
_MAX_POINTS = 2000
WIDTH = 4.4


class Chart(NamedTuple):
    """`name` says what its files are called."""

    title: str
    svg: bytes
    pdf: bytes
    name: str = ""

    def filed(self, *words: str) -> "Chart":
        return self._replace(name=" ".join(words))


@contextlib.contextmanager
def drawing(
    title: str, pictures: list[Chart], height: float = 2.9, left: float = 0.72, below: float = 0.5
) -> Iterator[Any]:
    """Sizes are in inches. Margins that Matplotlib works out itself take twice the time."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A browser has the glyphs that Matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((WIDTH, height), layout="none")  # type: ignore[arg-type]
        figure.subplots_adjust(left / WIDTH, below / height, 0.95, 1 - 0.3 / height)
        axes = figure.subplots()
        axes.set_title(shortened(title, round(12 * (WIDTH - left))), y=1)
        yield axes
        svg, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        # Matplotlib's Times-like font suits a paper, and is far quicker to embed than its default.
        matplotlib.rcParams["font.sans-serif"] = ["STIXGeneral"]
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    pictures.append(Chart(title, svg.getvalue(), pdf.getvalue()))


def shortened(text: str, width: int = 28) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def add_marks(axes: Any, xs: np.ndarray, ys: np.ndarray, bases: Sequence[Basis]) -> None:
    """Marks the points that need it. One without a height sits on the lower edge."""
    for label, marker, chosen in (
        ("diverged", "x", [basis.diverged > 0 for basis in bases]),
        ("no effect", "s", [bool(basis.no_effect) for basis in bases]),
    ):
        style = {"color": "#D00000", "fillstyle": "none", "markersize": 7, "label": label}
        if np.any(placed := chosen & np.isfinite(ys)):
            axes.plot(xs[placed], ys[placed], marker, **style)
        if np.any(absent := chosen & ~np.isfinite(ys)):
            edge = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(xs[absent], np.zeros(absent.sum()), marker, **style, **edge)
            axes.update_datalim(np.c_[xs, xs], updatey=False)


def add_legend(axes: Any, named: Sequence[tuple[str, Any]] = (), **style: Any) -> None:
    """Shows the `named` lines, and each kind of mark once."""
    marks = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    if entries := [*named, *marks.items()]:
        axes.legend(
            [line for _, line in entries], [shortened(name) for name, _ in entries], **style
        )


def heat_map(
    title: str,
    names: Sequence[str],
    points: np.ndarray,
    means: np.ndarray,
    bases: Sequence[Basis],
    unit: str,
) -> Chart:
    """`points` is (n, 2). Points that do not fill a lattice are drawn as dots."""
    pictures: list[Chart] = []
    (xs, columns), (ys, rows) = (np.unique(values, return_inverse=True) for values in points.T)
    with drawing(title, pictures, 3.5) as axes:
        if len(xs) * len(ys) == len(means) and min(len(xs), len(ys)) > 1:
            cells = np.full((len(ys), len(xs)), np.nan)
            cells[rows, columns] = means
            shown = axes.pcolormesh(xs, ys, cells, shading="nearest", rasterized=True)
        else:
            shown = axes.scatter(*points.T, c=means, s=18, rasterized=len(means) > _MAX_POINTS)
        add_marks(axes, points[:, 0], points[:, 1], bases)
        add_legend(axes, frameon=True, fontsize=7)
        axes.figure.set_dpi(200)
        axes.figure.colorbar(shown, label=unit, fraction=0.18)
        axes.set(xlabel=shortened(names[0], 50), ylabel=shortened(names[1], 40))
    return pictures[0]


def distributions(title: str, returns: Mapping[str, np.ndarray], marks: Sequence[str]) -> Chart:
    """Each row has at least one return, and may have a mark."""
    pictures: list[Chart] = []
    labels = [shortened(name, 24) for name in returns]
    left = 0.25 + 0.078 * max(map(len, labels))
    with drawing(title, pictures, 0.9 + 0.2 * max(len(returns), 4), left) as axes:
        jitter = np.random.default_rng(0)
        shown = [values[: _MAX_POINTS // len(returns)] for values in returns.values()]
        rows = np.repeat(np.arange(len(shown)), [len(values) for values in shown])
        heights = rows + jitter.uniform(-0.25, 0.25, len(rows))
        axes.plot(np.concatenate(shown), heights, ".", markersize=2.5, alpha=0.45)
        low, median, high = np.transpose([np.percentile(v, [25, 50, 75]) for v in returns.values()])
        axes.hlines(range(len(returns)), low, high, color="black", linewidth=1)
        axes.plot(median, range(len(returns)), "|", color="black", markersize=8)
        axes.set_yticks(range(len(returns)), labels)
        for row, mark in enumerate(marks):
            place = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "bottom"}
            axes.text(1, row, mark, color="#D00000", fontsize=6.5, **place)
        axes.set(xlabel="return", ylim=(len(returns) - 0.4, -0.6))
    return pictures[0]


def scatter(title: str, variable: str, values: np.ndarray, returns: np.ndarray) -> Chart:
    pictures: list[Chart] = []
    with drawing(title, pictures, below=0.65) as axes:
        axes.plot(values[:_MAX_POINTS], returns[:_MAX_POINTS], ".", markersize=4, alpha=0.5)
        axes.set(xlabel=textwrap.fill(shortened(variable, 100), 55), ylabel="return")
    return pictures[0]

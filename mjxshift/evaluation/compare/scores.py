"""The cells of a comparison's tables: their digits, and which is the best."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mjxshift.evaluation.compare.intervals import Bounds
from mjxshift.evaluation.compare.splits import SEEN
from mjxshift.evaluation.compare.spreads import Summary

_MAX_DIGITS = 10


class Score(NamedTuple):
    """A `Summary` as a table shows it, with `digits` after the point."""

    value: float
    bounds: Bounds
    digits: int
    mark: str = ""
    is_best: bool = False


def digits_for(summary: Summary) -> int:
    """Returns how many digits after the point give the figure, or its spread, four significant."""
    low, high = summary.bounds or (0, 0)
    size = max(abs(summary.value), (high - low) / 2)
    if not 0 < size < math.inf:
        return 0
    return min(max(0, 3 - math.floor(math.log10(size))), _MAX_DIGITS)


def scores_of(
    rows: Mapping[str, Mapping[str, tuple[Summary, Sequence[str]]]], unit: str
) -> dict[str, dict[str, Score]]:
    """From each method's summary and marks in each row of one task.

    Figures that read the same are tied. One that has trained on the test range does not compete.
    """
    scores = {}
    for row, cells in rows.items():
        values = {m: one.value for m, (one, _) in cells.items() if math.isfinite(one.value)}
        # Returns get the digits of the best, which is the one that must be told from the rest.
        ranked = (cells[m][0] for m in sorted(values, key=values.__getitem__, reverse=True))
        sized = next((one for one in ranked if one.value), Summary())
        digits = 1 if unit == "score" else digits_for(sized)
        shown = {m: round(value, digits) for m, value in values.items() if SEEN not in cells[m][1]}
        best = max(shown.values()) if shown and len(cells) > 1 else math.nan
        scores[row] = {
            m: Score(
                *one, digits, ", ".join(filter(None, dict.fromkeys(marks))), shown.get(m) == best
            )
            for m, (one, marks) in cells.items()
        }
    return scores

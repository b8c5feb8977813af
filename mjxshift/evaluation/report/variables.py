"""Names for the axes of figures, from the numbers of the shifts that vary along them."""

from collections.abc import Iterator, Sequence

from mjxshift.grids.conditions import Condition
from mjxshift.json_values import unquoted

_FACTOR_WORDS = {"add": "offset", "set": "value"}


def variable_name(conditions: Sequence[Condition], values: Sequence[object], given: str) -> str:
    """Names what has `values` in `conditions`, such as `gravity factor`.

    `given` is a sweep's name, which stays if the user chose it, or else what stands in where
    `values` are labels that no shift holds.
    """
    found = [
        {name: short for name, short, number in _numbers(condition) if number == value}
        for condition, value in zip(conditions, values, strict=True)
    ]
    common = {name: short for name, short in found[0].items() if all(name in one for one in found)}
    is_chosen = given in conditions[0].point and given.split(".")[0] not in common.values()
    return given if is_chosen or not common else " and ".join(common)


def _numbers(condition: Condition) -> Iterator[tuple[str, str, object]]:
    """Yields each setting's name, the word by which a sweep of it would go, and its value."""
    for shift in condition.shifts:
        params = unquoted(shift.get("params") or {})
        short = params.get("param", shift["target"])
        subject = params.get("param", f"{shift['target']} {shift['mode']}")
        if "param" in params and isinstance(index := params.get("index"), str | int):
            subject += "" if index == "all" else f" ({index})"
        for key, value in params.items():
            word = _FACTOR_WORDS.get(params.get("operation"), key) if key == "factor" else key
            yield f"{subject} {word}", short, value
    for key, value in unquoted(condition.env_kwargs).items():
        yield key, key, value

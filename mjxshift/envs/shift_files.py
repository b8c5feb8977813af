"""Wherever shifts are taken, they may be a list, a single shift, or a YAML or JSON file.

The file holds one list, or several lists by name, which are called *arms*. `path:arm` chooses one.
The name of a condition in a grid file also works as an arm. An experiment card stands for its
`hparams.randomize` and `train.shifts`, so `mjxshift train CARD --shifts CARD` trains under them.

In every file, and in `--task-arg` and `--set`, the words `yes`, `no`, `on` and `off` are truth
values, as in RobustRLlib. They stay text in a name, and in an argument that the task declares as
text. For any other argument that is meant as text, put the word in quotes.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.files import PathLike
from mjxshift.yaml_files import Document, read_yaml
from shifts import ShiftError, ShiftSpec
from shifts.spec import SpecLike, as_spec

ShiftsLike = Sequence[SpecLike] | SpecLike | PathLike | None
"""Shifts, the path of a file of them, or `path:arm`."""


def read_shifts(given: ShiftsLike) -> list[SpecLike]:
    """Those of a list are left for `build_stack` to check, which names every faulty one."""
    if isinstance(given, Mapping | ShiftSpec):
        return [given]
    if not isinstance(given, str | os.PathLike):
        if not isinstance(given, Iterable | None):
            raise ShiftError(f"Shifts are given as a list or as a file, not as {given!r}.")
        return [] if given is None else list(given)  # type: ignore[arg-type]
    path, arm = os.fspath(given), None
    if not os.path.exists(path) and Path(path.rpartition(":")[0]).is_file():
        path, _, arm = path.rpartition(":")
    document = read_yaml(path)
    if arm is None and (lists := training_shifts(document)):
        return [shift for listed in lists.values() for shift in _specs(listed)]
    return _specs(_chosen(document, arm))


def training_shifts(card: Document) -> dict[str, Document]:
    """Returns the lists of shifts that an experiment card trains under, by the names of arms."""
    content = card.value if isinstance(card.value, Mapping) else {}
    places = {"randomize": ("hparams", "randomize"), "train": ("train", "shifts")}
    return {
        arm: card[section][key]
        for arm, (section, key) in places.items()
        if isinstance(content.get(section), Mapping) and key in content[section]
    }


def _specs(listed: Document) -> list[SpecLike]:
    if _is_shift(listed.value):
        return [_spec(listed)]
    if not isinstance(listed.value, list | None):
        raise listed.error("expected a list of shifts, each with 'target', 'mode' and 'params'.")
    return [_spec(listed[position]) for position in range(len(listed.value or ()))]


def _chosen(document: Document, arm: str | None) -> Document:
    arms = _arms(document)
    is_card = isinstance(document.value, Mapping) and {"task", "env_id"} & set(document.value)
    if is_card and not arms:
        raise UsageError(f"{document.source} is a card that lists no shifts. Give it as the task.")
    if arm is not None and not arms:
        raise UsageError(f"{document.source} has no arms, so none is named {arm!r}.")
    if arm is not None and arm not in arms:
        raise UsageError(f"{document.source}: {unknown_name('arm', arm, arms)}")
    if arm is None and len(arms) > 1:
        raise UsageError(
            f"{document.source} has several arms: {', '.join(arms)}. Choose one, as in "
            f"{document.source}:{next(iter(arms))}."
        )
    return arms[arm] if arm is not None else next(iter(arms.values()), document)


def _arms(document: Document) -> dict[str, Document]:
    """Besides named lists, these may be a grid's conditions or an experiment card's lists."""
    content = document.value
    if not isinstance(content, Mapping) or _is_shift(content):
        return {}
    if lists := training_shifts(document):
        return lists
    if isinstance(grid := content.get("grid"), list) and not any(map(_is_shift, grid)):
        conditions = [document["grid"][position] for position in range(len(grid))]
        return {
            one["name"].text: one["shifts"]
            for one in conditions
            if isinstance(one.value, Mapping) and {"name", "shifts"} <= set(one.value)
        }
    return {
        str(name): document[name]
        for name, value in content.items()
        if isinstance(value, list | None) or _is_shift(value)
    }


def _is_shift(value: object) -> bool:
    return isinstance(value, Mapping) and ("target" in value or "mode" in value)


def _spec(document: Document) -> ShiftSpec:
    with located(document.place):
        return as_spec(document.value)

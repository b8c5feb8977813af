"""A benchmark file names tasks, seeds, a grid, and methods whose settings are `train`'s arguments.

Paths start at the file's folder, and a module that it names may lie there too. A key that begins
with `x-` is ignored, so it can hold a YAML anchor for settings that methods share.

- `tasks` lists ids, `module:name` references or task cards. A task with arguments is written
  `{env_id: ID, env_kwargs: {...}}`.
- `methods` has each method's settings, under the name that the tables show.
- `seeds` is a count, for the seeds from 0 on, or a list. The default is 1.
- `grid` is a grid file, a grid's content, or just its list of conditions. Without it, each task has
  its default grid.
- `episodes` overrides the grid's number of episodes in each condition.
- `statistic` is `interval` (the default), `std` or `iqm`, as in `compare`.

A method takes the arguments of `train`, such as `steps`, `shifts` and `warm_start`, except those
for the seed, the device and the folder. Any other key is a hyperparameter, except as follows.

- `algo` is a name or `module:Class`. Without it, a method that bears an algorithm's name is that
  algorithm, and one whose name mentions an algorithm other than PPO is refused. The rest are
  `auto`.
- `dataset` is a folder or a Minari id, for an offline method. It needs an `algo`. With several
  tasks, give it under `per_task`.
- `discretize` is a number of choices for the action discretiser, and `transforms` lists the
  library's transforms as text, such as `"StackFrames(count=4)"`. The evaluation has both too.
- `task_kwargs` and `engine` hold for the training only. All methods are evaluated on the task as
  `tasks` gives it, with one engine.
- `card` is one of RobustRLlib's experiment cards, which the other keys override.
- `per_task` maps a task to settings that replace the method's on that task.

A method with only an `algo` or a `card` can be written as that alone, as in `baseline: ppo` or
`dr: dr_sac_hopper.yaml`.
"""

import contextlib
import dataclasses
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mjxshift.envs.cards import as_card
from mjxshift.envs.transform_texts import rebuilt
from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.evaluation.compare.spreads import check_statistic
from mjxshift.experiments.method_cards import card_settings
from mjxshift.experiments.runner import read_seeds
from mjxshift.experiments.train import OF_THE_CALL, train
from mjxshift.files import PathLike
from mjxshift.grids.conditions import Grid
from mjxshift.grids.read import check_keys, read_grid
from mjxshift.learning.algorithms.registry import ALGORITHMS
from mjxshift.switch_words import TRUTHS
from mjxshift.wrappers.discretizer import ActionDiscretizer
from mjxshift.yaml_files import Document, read_yaml
from shifts.arguments import convert

KEYS = ("tasks", "seeds", "methods", "grid", "episodes", "statistic")
_PARAMETERS = {
    name: one
    for name, one in inspect.signature(train).parameters.items()
    if one.kind is not one.VAR_KEYWORD
}
_PATHS = ["card", "dataset", "warm_start"]
_PATHS += [name for name, one in _PARAMETERS.items() if "PathLike" in str(one)]
# Names by which papers know other algorithms than PPO.
_OTHER_ALGORITHMS = ("a2c", "a3c", "cma", "cpo", "cql", "ddpg", "td3", "tqc", "trpo")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")
_MINARI_ID = re.compile(r"[-\w/]+-v\d+")
_FILE = re.compile(r".*\.(ya?ml|json)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Method:
    """A method on one task: where it is written, and `train`'s arguments or why there are none."""

    place: str
    arguments: Mapping[str, Any]
    fault: str = ""


class BenchmarkFile:
    """Only a file without its outline is refused at once. Other faults are collected.

    Attributes:
        folder: where its paths start.
        tasks: by their names.
        methods: by name, and then by task.
        grid: None for each task's default.
        faults: those outside the methods.
    """

    def __init__(self, source: PathLike | Mapping[str, Any]) -> None:
        is_file = isinstance(source, str | os.PathLike)
        self.folder = Path(source).parent if is_file else Path()  # type: ignore[arg-type]
        whole = read_yaml(source) if is_file else Document(source, "The benchmark")  # type: ignore[arg-type]
        if not isinstance(whole.value, Mapping):
            raise whole.error("a benchmark is a mapping with 'tasks', 'seeds' and 'methods'.")
        self.faults: list[str] = []
        with self._noting():
            check_keys(whole, KEYS, "benchmark key", anchors=True)
        given = {key: whole[key] for key in KEYS if whole.value.get(key) is not None}
        for key in ("tasks", "methods"):
            if key not in given or not given[key].value:
                self.faults.append(f"{whole.source}: '{key}' must list at least one.")
                raise UsageError("\n".join(self.faults))
        self.seeds: tuple[int, ...] = (0,)
        self.episodes: int | None = None
        self.grid: Grid | None = None
        self.statistic = "interval"
        self.tasks: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}
        if "seeds" in given:
            with self._noting(given["seeds"].place):
                self.seeds = read_seeds(given["seeds"].value)
        if "episodes" in given:
            with self._noting(given["episodes"].place):
                self.episodes = convert("episodes", given["episodes"].value, int)
        if "statistic" in given:
            with self._noting(given["statistic"].place):
                check_statistic(given["statistic"].text)
                self.statistic = given["statistic"].text
        if "grid" in given:
            with self._noting():
                self.grid = self._grid(whole)
        for task in _items(given["tasks"]):
            with self._noting(task.place):
                self._add_task(task.value)
        self.methods: dict[str, dict[str, Method]] = {}
        for name, method in self._named(given["methods"]):
            self.methods[name] = {task: self._method(name, method, task) for task in self.tasks}

    @contextlib.contextmanager
    def _noting(self, place: str = "") -> Iterator[None]:
        try:
            with located(place):
                yield
        except UsageError as error:
            self.faults.append(str(error))

    def _grid(self, whole: Document) -> Grid:
        given = whole["grid"]
        if isinstance(given.value, str | os.PathLike):
            return read_grid(self._path(given.value))
        if isinstance(given.value, list | tuple):
            return read_grid(dataclasses.replace(whole, value={"grid": given.value}))
        return read_grid(given.value if isinstance(given.value, Grid) else given)

    def _add_task(self, given: Any) -> None:
        task = self._path(given) if _is_file_name(given) else given
        inner = as_card(task).env_id
        name = inner if isinstance(inner, str) else getattr(inner, "__name__", type(inner).__name__)
        if name in self.tasks:
            raise UsageError(
                f"the task {name} is listed twice. A table has a row for each name, so give "
                "another variant an id of its own with `register_task`, or make it a condition."
            )
        self.tasks[name] = task
        self._spellings |= {name: name} | ({os.fspath(given): name} if task is not given else {})

    def _named(self, methods: Document) -> Iterator[tuple[str, Document]]:
        if not isinstance(methods.value, Mapping):
            named = [(_short_name(one.value), one) for one in _items(methods)]
        else:
            named = list(methods.entries())
        seen = set()
        for name, method in named:
            if name in seen or not name.strip():
                self.faults.append(
                    f"{method.place}: each method needs a name of its own. Write 'methods' as a "
                    "mapping, as in {ppo: {algo: ppo}}."
                )
            else:
                seen.add(name)
                yield name, method

    def _method(self, name: str, given: Document, task: str) -> Method:
        try:
            settings = _settings(given)
            special = self._per_task(given) if settings.pop("per_task", None) else {}
            settings |= special.get(task, {})
            settings = {key: self._value(key, value) for key, value in settings.items()}
            if (card := settings.pop("card", None)) is not None:
                settings = card_settings(card, task) | settings
            if "algo" not in settings:
                is_stated = any({"algo", "card"} & own.keys() for own in special.values())
                settings["algo"] = _implied_algorithm(name, is_stated)
                if settings["algo"] == "auto" and "dataset" in settings:
                    raise UsageError("It has a 'dataset' and no 'algo'. Give it one, such as iql.")
            if (choices := settings.pop("discretize", None)) is not None:
                discretizer = ActionDiscretizer(convert("discretize", choices, int))
                settings["transforms"] = [*settings.get("transforms", ()), discretizer]
        except UsageError as error:
            return Method(given.place, {}, str(error))
        own = {key: settings.pop(key) for key in list(settings) if key in _PARAMETERS}
        return Method(given.place, own | {"hyperparameters": settings})

    def _per_task(self, method: Document) -> dict[str, dict[str, Any]]:
        listed = method["per_task"]
        if not isinstance(listed.value, Mapping):
            raise UsageError("'per_task' is a mapping from tasks to their settings.")
        for name, _ in listed.entries():
            if name not in self._spellings:
                raise UsageError(f"per_task: {unknown_name('task', name, self.tasks)}")
        return {self._spellings[name]: _settings(part) for name, part in listed.entries()}

    def _value(self, key: str, value: Any) -> Any:
        if key in OF_THE_CALL:
            raise UsageError(f"{key!r} is the whole benchmark's to set, and no method's.")
        if isinstance(value, str) and _THOUSANDS.fullmatch(value):
            return value.replace(",", "")
        if key == "transforms":
            listed = value or [] if isinstance(value, list | tuple | None) else [value]
            return list(map(_transform, listed))
        if key in ("task_kwargs", "start") and not isinstance(value, Mapping | None):
            raise UsageError(f"{key!r} is a mapping of names to values, not {value!r}.")
        is_id = key == "dataset" and isinstance(value, str) and _MINARI_ID.fullmatch(value)
        if is_id and not (self.folder / value).exists():
            return value
        if key == "card" and not isinstance(value, str | os.PathLike | None):
            raise UsageError(f"'card' is the path of an experiment card, not {value!r}.")
        return (
            self._path(value) if key in _PATHS and isinstance(value, str | os.PathLike) else value
        )

    def _path(self, given: PathLike) -> str:
        """A bare word that names nothing beside the file may name a bundled policy."""
        path = os.path.join(self.folder, os.path.expanduser(given))
        is_word = isinstance(given, str) and given.isidentifier() and not os.path.exists(path)
        return os.fspath(given) if is_word else path.removeprefix(os.curdir + os.sep)


def _settings(given: Document) -> dict[str, Any]:
    """A method may also be just a card or an algorithm, or empty."""
    if not isinstance(given.value, Mapping):
        if isinstance(given.value, list | tuple | int | float):
            raise UsageError(f"expected settings such as {{algo: ppo}}, not {given.value!r}.")
        key = "card" if _is_file_name(given.value) else "algo"
        return {} if given.value is None else {key: given.value}
    settings = {}
    for key, part in given.entries():
        if not key.isidentifier():
            raise UsageError(
                f"{key!r} is not the name of a setting. A comma inside a number, or a colon "
                "without a space after it, makes such a name."
            )
        is_word = part.node is not None and getattr(part.node, "style", "") is None
        settings[key] = TRUTHS.get(part.text, part.value) if is_word else part.value
    return settings


def _implied_algorithm(name: str, is_stated_elsewhere: bool) -> str:
    """The default must not put PPO's numbers under the name of another method."""
    words = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    if words in ALGORITHMS:
        return words
    if is_stated_elsewhere:
        raise UsageError("'per_task' gives it an 'algo' or a 'card' on other tasks, but not here.")
    for algo in (*ALGORITHMS, *_OTHER_ALGORITHMS):
        if algo != "ppo" and re.search(rf"(?<![a-z]){algo}(?![a-z])", words):
            raise UsageError(
                f"Its name speaks of {algo}, but it has no 'algo', so it would run the default. "
                "Give it one."
            )
    return "auto"


def _transform(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if (transform := rebuilt(given)) is None:
        raise UsageError(
            f"Cannot make the transform {given!r}. Write one of the library's, in quotes and with "
            "named arguments, as in 'StackFrames(count=4)'."
        )
    return transform


def _items(listed: Document) -> list[Document]:
    """A single one needs no list around it."""
    is_list = isinstance(listed.value, list | tuple)
    return [listed[n] for n in range(len(listed.value))] if is_list else [listed]


def _is_file_name(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and bool(_FILE.fullmatch(value))
    )


def _short_name(method: Any) -> str:
    if _is_file_name(method):
        return Path(method).stem
    return method if isinstance(method, str) else getattr(method, "__name__", "")

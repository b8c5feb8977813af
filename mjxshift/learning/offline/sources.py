"""The forms in which a data set may be given, each read as runs of steps."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np

from mjxshift.envs.transform_texts import rebuilt
from mjxshift.errors import UsageError, located
from mjxshift.policies.provenance import Provenance
from mjxshift.references import is_instance
from mjxshift.tasks.registry import require_extra

# Minari's names, and then D4RL's.
_SPELLINGS = {"terminations": "terminals", "truncations": "timeouts"}
_NEWEST_NOTES = 1


class Steps(NamedTuple):
    """Arrays with a row for each step, unchecked. An observation may be a dict of them.

    Attributes:
        usable: the steps whose `next_observations` are known, or do not matter.
        place: names them in a message.
    """

    observations: Any
    actions: Any
    rewards: Any
    next_observations: Any
    terminations: Any
    usable: Any = slice(None)
    place: str = ""


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set that has been found, and not yet read.

    Attributes:
        name: as the user has given it, for messages.
        size: how many steps it says that it has.
        in_episodes: whether each part that `read` yields is one episode.
        id, action_space, provenance: what it says of itself, if anything.
        shifts: those that it was recorded under; None unless `collect` has written it.
    """

    name: str
    size: int
    read: Callable[[], Iterable[Steps]]
    in_episodes: bool = False
    id: str | None = None
    action_space: gymnasium.Space | None = None
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    shifts: Sequence[Any] | None = None


def open_source(given: Any) -> Source:
    """Takes a folder, a Minari id or data set, a mapping of arrays, or a list of episodes."""
    if isinstance(given, Source):
        return given
    if isinstance(given, str | os.PathLike):
        with located(name := f"The data set {os.fspath(given)}"), _reading():
            return _of_minari(name, _load(os.fspath(given)))
    if is_instance(given, "minari:MinariDataset"):
        with located(name := f"The data set {given.id}"), _reading():
            return _of_minari(name, given)
    with located(name := "The data set"):
        if isinstance(given, Mapping):
            steps = _of_arrays(given)
            return Source(name, len(steps.rewards), lambda: [steps])
        if isinstance(given, list | tuple) and not any(
            isinstance(one, str | os.PathLike) for one in given
        ):
            parts = list(_episodes(enumerate(given)))
            return Source(name, sum(len(part.rewards) for part in parts), lambda: parts, True)
    raise UsageError(
        "'dataset' is one folder, Minari id or Minari data set, a dict of arrays, or a list of "
        f"episodes, not this {type(given).__name__}. `minari combine` joins several data sets."
    )


def _load(given: str) -> Any:
    require_extra("offline", "reading it")
    import minari
    from minari.storage import get_dataset_path

    path = Path(given).expanduser()
    if not path.exists() and not (path := get_dataset_path(given)).exists():
        raise UsageError(
            f"there is no such folder, and Minari has no such id in {get_dataset_path()}. "
            f"To fetch a published data set, run: minari download {given}"
        )
    if path.is_file() and path.name not in ("metadata.json", "main_data.hdf5"):
        raise UsageError(
            "it is a file, and a Minari data set is a folder. In Python, `train` also takes the "
            "arrays of a file, as in dataset=dict(numpy.load(FILE))."
        )
    for folder in (path / "data", path.parent if path.is_file() else path):
        if (folder / "metadata.json").is_file() and not folder.name.endswith(".partial"):
            return minari.MinariDataset(folder)
    if path.name.endswith(".partial") or any(path.glob("*.partial")):
        raise UsageError("its recording was cut short, or is still running. Collect it again.")
    raise UsageError("the folder has no data/metadata.json, so it is no finished Minari data set.")


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except ImportError as error:
        raise UsageError(str(error)) from error
    except (AssertionError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"Minari cannot read it, as when a file is cut short ({type(error).__name__}: {error})."
        ) from error


def _of_minari(name: str, dataset: Any) -> Source:
    def read() -> Iterator[Steps]:
        with _reading():
            yield from _episodes((one.id, one) for one in dataset.iterate_episodes())

    notes = dataset.storage.metadata.get("mjxshift", {})
    if notes.get("version", 1) > _NEWEST_NOTES:
        raise UsageError(f"it has the format {notes['version']}; upgrade mjxshift.")
    transforms = tuple(rebuilt(text) or text for text in notes.get("transforms", ()))
    task = notes.get("task", dataset.env_spec.id if dataset.env_spec else "")
    provenance = Provenance(task, notes.get("task_args", {}), transforms=transforms)
    facts = dataset.id, dataset.action_space, provenance, notes.get("shifts")
    return Source(name, dataset.total_steps, read, True, *facts)


def _episodes(numbered: Iterable[tuple[int, Any]]) -> Iterator[Steps]:
    for number, episode in numbered:
        with located(place := f"episode {number}"):
            arrays = episode if isinstance(episode, Mapping) else getattr(episode, "__dict__", {})
            steps = _of_arrays(arrays, is_episode=True)
        yield steps._replace(place=place)


def _of_arrays(arrays: Mapping[str, Any], is_episode: bool = False) -> Steps:
    rewards = _entry(arrays, "rewards")
    count = _rows(rewards, "rewards")
    actions, terminated = (_entry(arrays, name, count) for name in ("actions", "terminations"))
    if "next_observations" in arrays:
        obs, later = (_entry(arrays, name, count) for name in ("observations", "next_observations"))
        return Steps(obs, actions, rewards, later, terminated)
    if is_episode:
        obs = _entry(arrays, "observations", count + 1)
        obs, later = (jax.tree.map(lambda x, rows=rows: x[rows], obs) for rows in np.s_[:-1, 1:])
        return Steps(obs, actions, rewards, later, terminated)
    obs = _entry(arrays, "observations")
    if _rows(obs, "observations") == count + 1:
        return _of_arrays(arrays, is_episode=True)
    obs, truncated = (_entry(arrays, name, count) for name in ("observations", "truncations"))
    later = jax.tree.map(lambda x: np.concatenate([x[1:], x[-1:]]), obs)
    # The row after a truncation begins another episode, and the last row has none after it.
    goes_on = ~truncated.reshape(count, -1).any(1) & (np.arange(count) < count - 1)
    usable = terminated.reshape(count, -1).any(1) | goes_on
    return Steps(obs, actions, rewards, later, terminated, usable)


def _entry(arrays: Mapping[str, Any], name: str, rows: int | None = None) -> Any:
    found = next((one for one in (name, _SPELLINGS.get(name, "")) if one in arrays), None)
    if found is None:
        raise UsageError(
            f"it has no {name!r}. Give 'observations', 'actions', 'rewards' and 'terminations', "
            "and either 'next_observations' or, to show where episodes end, 'truncations'."
        )
    entry = _numbers(arrays[found], found)
    if isinstance(entry, dict) and not name.endswith("observations"):
        raise UsageError(f"{found!r} must be one array.")
    if rows is not None and (count := _rows(entry, found)) != rows:
        if count > rows:
            raise UsageError(f"'rewards' is cut short, or {found!r} has too many rows: {count:,}.")
        raise UsageError(f"{found!r} is cut short: it has {count:,} rows, and needs {rows:,}.")
    return entry


def _numbers(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _numbers(part, name) for key, part in value.items()}
    try:
        # What is too large for a float32 becomes infinite, and is refused with the NaNs.
        with np.errstate(over="ignore"):
            return np.asarray(value, np.float32)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name!r} is not an array of numbers: {error}") from None


def _rows(entry: Any, name: str) -> int:
    counts = {len(leaf) if leaf.ndim else 0 for leaf in jax.tree.leaves(entry)}
    if len(counts) > 1:
        raise UsageError(f"an entry of {name!r} is cut short: they have {sorted(counts)} rows.")
    if not any(counts):
        raise UsageError(f"{name!r} holds no steps.")
    return counts.pop()

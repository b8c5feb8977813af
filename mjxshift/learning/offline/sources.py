"""The `dataset` of an offline learner may have any of these forms.

- The folder of a Minari data set, such as the `out` of `collect`. Minari needs the extra `offline`.
- The id of a data set in Minari's own folder. Nothing is downloaded.
- A `MinariDataset`, such as the result of its `filter_episodes`.
- A dict of the arrays `observations`, `actions`, `rewards`, `terminations` and `next_observations`,
  with a row for each step.
- A list of episodes. Each is one of Minari's, or a dict of such arrays with one more row of
  `observations` than of `rewards`.

D4RL's names `terminals` and `timeouts` work too, and other entries are ignored. Arrays without
`next_observations` must be in order and have `truncations`. Each truncated step is then left out,
because what it led to is not known. Only a termination ends the value of a state. A truncation, or
the end of an unfinished episode, keeps it.

A dict observation is a dict of arrays, and needs only the entries that the policy reads. If that is
one entry, such as a robot's `state`, the array alone will do.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np

from mjxshift.errors import UsageError, located
from mjxshift.learning.offline.minari_files import load_minari, origin_of, reading_minari
from mjxshift.policies.provenance import Provenance
from mjxshift.references import is_instance

# Minari's names, and then D4RL's.
_SPELLINGS = {"terminations": "terminals", "truncations": "timeouts"}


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
        with located(name := f"The data set {os.fspath(given)}"), reading_minari():
            return _of_minari(name, load_minari(os.fspath(given)))
    if is_instance(given, "minari:MinariDataset"):
        with located(name := f"The data set {given.id}"), reading_minari():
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
        f"episodes, not this {type(given).__name__}. To join data sets, list all their episodes."
    )


def _of_minari(name: str, dataset: Any) -> Source:
    def read() -> Iterator[Steps]:
        with reading_minari():
            yield from _episodes((one.id, one) for one in dataset.iterate_episodes())

    facts = dataset.id, dataset.action_space, *origin_of(dataset)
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
    obs = _entry(arrays, "observations")
    has_last = _rows(obs, "observations") == count + 1
    if is_episode and not has_last:
        raise UsageError(
            f"'observations' is cut short, or too long: {count:,} steps need {count + 1:,} rows, "
            "with the one after the last step, or else 'next_observations'."
        )
    if not has_last:
        obs = _entry(arrays, "observations", count)
        obs = jax.tree.map(lambda x: np.concatenate([x, x[-1:]]), obs)
    # The row after a truncation begins another episode.
    goes_on = np.ones(count, bool)
    if not has_last or (not is_episode and ("truncations" in arrays or "timeouts" in arrays)):
        goes_on = ~_entry(arrays, "truncations", count).reshape(count, -1).any(1)
    goes_on[-1] = has_last
    obs, later = (jax.tree.map(lambda x, rows=rows: x[rows], obs) for rows in np.s_[:-1, 1:])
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

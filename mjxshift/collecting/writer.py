"""A data set is stored in Minari's HDF5 format. An episode of n steps has these fields.

- `observations` are the n + 1 that the policy saw, after the shifts and the transforms. A dict is
  stored whole, and pictures are stored without loss.
- `actions` are the n that were sent to the environment. They include the noise, and are clipped to
  the action space, but no shift has acted on them yet.
- `rewards`, `terminations` and `truncations` are as the environment gave them, after the shifts.
- `infos` has `success` and `cost`, if the task reports them. Each has n + 1 rows, of which the
  first is 0.

The data set's spaces are those of the environment. If some observation leaves its box, as it may
under sensor noise, the box is stored without its bounds. A dict observation with a slash in a name
is refused, because Minari cannot read it.

`dataset.storage.get_episode_metadata` gives these further facts of an episode.
`minari.combine_datasets` keeps only the `seed` of them.

- `seed` begins the episode again, with its draws, in `reset(seed=...)` of the recovered
  environment. The recorded actions then play it again. Another processor rounds differently, so
  there a long episode with contacts drifts from its record.
- `policy` is the place of the episode's player in the metadata's list `policies`.
- `rewards_sum` is its return.
- `drawn` is what the shifts drew at the reset, as dicts that are nested at each slash of the name.
  HDF5 has no room here for a draw of more than 64 kB, so only the seed gives such a draw back.
- `start` and `sampled` come from a sampler. The latter holds the `task_number` and the place of the
  `condition`.
- `unphysical` is present if a shift has made a mass, an inertia or a size non-positive.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import jax
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.serialization import serialize_space

from mjxshift.collecting.episodes import RecordedEpisode
from mjxshift.collecting.folder import EPISODES, METADATA
from mjxshift.core.spaces import as_member
from mjxshift.errors import UsageError
from mjxshift.files import write_atomically

# Each write opens the file and rewrites the metadata.
_BYTES_PER_WRITE = 2**24
_EPISODES_PER_WRITE = 256
_NOTED_COLUMNS = ("drawn/", "start/", "sampled/")
# HDF5 refuses an attribute of 64 KiB, such as a bias for each pixel of a picture.
_MOST_NOTED_BYTES = 64_000


class EpisodeWriter:
    """Until `finish`, the metadata has no `dataset_id`, so Minari refuses to open the folder."""

    def __init__(
        self,
        folder: Path,
        observations: gymnasium.Space,
        actions: gymnasium.Space,
        env_spec: EnvSpec | None,
    ) -> None:
        _check_names(observations)
        self._folder, self._space = folder, observations
        self._waiting: list[RecordedEpisode] = []
        self._bytes = self._written = 0
        with self._writing():
            self._storage = MinariStorage.new(
                folder, observations, actions, env_spec, jpeg_encoding=False
            )
            # Minari counts the episodes before it adds each. Only a file that was created with
            # this option knows their number; in Minari's own, 45,000 take 7 ms to count.
            h5py.File(folder / EPISODES, "w", track_order=True).close()

    def add(self, episode: RecordedEpisode) -> None:
        self._waiting.append(episode)
        self._bytes += sum(part.nbytes for part in jax.tree.leaves(episode.observations))
        if self._bytes >= _BYTES_PER_WRITE or len(self._waiting) >= _EPISODES_PER_WRITE:
            self._flush()

    def finish(self, metadata: Mapping[str, Any]) -> None:
        self._flush()
        with self._writing():
            self._storage.update_metadata(dict(metadata))
            # Minari takes a space only at the start, when nobody knows what will be observed.
            stored = MinariStorage.read_raw_metadata(self._folder)
            stored["observation_space"] = serialize_space(self._space)
        write_atomically(self._folder / METADATA, json.dumps(stored))

    def _flush(self) -> None:
        episodes, self._waiting, self._bytes = self._waiting, [], 0
        numbers = range(self._written, self._written + len(episodes))
        with self._writing():
            self._storage.update_episodes(map(self._buffer, episodes))
            self._storage.update_episode_metadata(map(_episode_metadata, episodes), numbers)
        self._written = numbers.stop

    def _buffer(self, episode: RecordedEpisode) -> EpisodeBuffer:
        observations = as_member(self._space, episode.observations)
        self._space = _widened(self._space, observations)
        # As in Minari's own data sets, an info has a first row for the reset.
        infos = {name: np.insert(rows, 0, 0) for name, rows in episode.infos.items()}
        arrays = {
            "observations": observations,
            "actions": episode.actions,
            "rewards": episode.rewards.astype(float),
            "terminations": episode.terminations,
            "truncations": episode.truncations,
            "infos": infos,
        }
        return EpisodeBuffer(seed=episode.seed, **jax.tree.map(_Whole, arrays))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"Cannot write to {self._folder}: {error}") from error


class _Whole:
    """An array that cannot be iterated over, which Minari stores in one piece.

    It would otherwise make it extensible, which triples the size of a short episode.
    """

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype, copy=copy)


def _episode_metadata(episode: RecordedEpisode) -> dict[str, Any]:
    """Minari gives a name with slashes back as nested dicts."""
    noted = {
        name: value
        for name, value in episode.row.items()
        if name.startswith(_NOTED_COLUMNS) and value.nbytes <= _MOST_NOTED_BYTES
    }
    flags = {"unphysical": True} if episode.row["unphysical"] else {}
    earned = episode.rewards.sum(dtype=float)
    return {"policy": episode.policy, "rewards_sum": earned, **noted, **flags}


def _widened(space: Any, rows: Any) -> Any:
    """Returns the space without the bounds of each box that `rows` leave, as noise makes them."""
    if isinstance(space, gymnasium.spaces.Dict):
        return gymnasium.spaces.Dict([(name, _widened(p, rows[name])) for name, p in space.items()])
    if isinstance(space, gymnasium.spaces.Tuple):
        return gymnasium.spaces.Tuple(map(_widened, space.spaces, rows))
    if not isinstance(space, gymnasium.spaces.Box):
        return space
    if (rows.min(0) >= space.low).all() and (rows.max(0) <= space.high).all():
        return space
    limits = np.iinfo(space.dtype) if space.dtype.kind in "iu" else None
    low, high = (-np.inf, np.inf) if limits is None else (limits.min, limits.max)
    return gymnasium.spaces.Box(low, high, space.shape, space.dtype)


def _check_names(space: gymnasium.Space) -> None:
    for name, part in space.items() if isinstance(space, gymnasium.spaces.Dict) else ():
        if "/" in name:
            raise UsageError(
                f"Minari cannot read back an observation whose entry has a slash in its name, as "
                f"{name!r} has. Give the task a transform, such as FlattenObservation."
            )
        _check_names(part)

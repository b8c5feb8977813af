"""A data set holds the first episodes, in the order of their seeds, that reach the steps.

It does not take those that end first, which would favour short ones. The same call gives the same
data on any number of cores. A policy's episodes have consecutive seeds from a hash of `seed`, so
the data sets of two seeds are very unlikely to share an episode.

An episode that diverges is left out whole, because its last steps before the blow-up are already
wrong. So is one that `evaluate` would mark as a runaway, judged beside the 100 episodes before it.
A warning and the data set's description give their number, and 200 in a row end the run with an
error. An episode in which a shift has made a mass, an inertia or a size non-positive is kept, with
a warning and a mark.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.evaluation.results.blow_ups import runaways
from mjxshift.evaluation.results.condition_result import FLAGS, ConditionResult
from mjxshift.evaluation.run.programs import success_flag

_MOST_DIVERGED_IN_A_ROW = 200
# A return is held against those of so many episodes before it.
_WITNESSES = 100


@dataclasses.dataclass(frozen=True)
class RecordedEpisode:
    """An episode of n steps.

    Attributes:
        observations: an array, or a tree of arrays, with n + 1 rows.
        actions, rewards, terminations, truncations: have n rows.
        infos: the entries of `step_infos`, with n rows.
        row: its values of the columns that a `ConditionResult` has.
        seed, policy: what resets the environment to it, and its player's place in the mix.
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    infos: Mapping[str, np.ndarray]
    row: Mapping[str, Any]
    seed: int = 0
    policy: int = 0

    def __len__(self) -> int:
        return len(self.rewards)


def step_infos(info: Mapping[str, Any], xp: Any) -> dict[str, Any]:
    """Returns what is kept of a step's `info`. `xp` is `numpy` or `jax.numpy`."""
    flag = success_flag(info)
    kept = {} if flag is None else {"success": xp.any(flag)}
    return kept | ({"cost": xp.asarray(info["cost"], float).sum()} if "cost" in info else {})


def first_seed(seed: int, policy: int) -> int:
    """A policy's episodes have the seeds from this one on.

    It is a hash, or else the data sets of the seeds 0 and 1 would share all episodes but one. It
    leaves room below 2^31, which is all that some hosted tasks take.
    """
    return int(np.random.SeedSequence(seed, spawn_key=[policy]).generate_state(1)[0]) >> 2


class Share:
    """One policy's part of a data set: its first sound episodes that together reach `due` steps.

    They are taken by their numbers, since those that end first are the short ones.

    Attributes:
        blank: the result, without episodes, by whose rules a return is beyond belief.
        judged: how many episodes have been written or left out.
    """

    def __init__(
        self,
        policy: int,
        seed: int,
        due: int,
        blank: ConditionResult,
        write: Callable[[RecordedEpisode], None],
    ) -> None:
        self.policy, self.seed, self.due, self.blank, self._write = policy, seed, due, blank, write
        self.judged = self.steps = self.episodes = self.unphysical = self._in_a_row = 0
        self.earned = 0.0
        self._early: dict[int, RecordedEpisode] = {}
        self._recent: collections.deque[list[float]] = collections.deque(maxlen=_WITNESSES)

    @property
    def is_complete(self) -> bool:
        return self.steps >= self.due

    @property
    def diverged(self) -> int:
        return self.judged - self.episodes

    def add(self, number: int, episode: RecordedEpisode) -> None:
        """Takes episodes in any order. Number n has the seed `seed + n`."""
        if not self.is_complete:
            self._early[number] = episode
        while self.judged in self._early and not self.is_complete:
            self._judge(self._early.pop(self.judged))
        if self.is_complete:
            self._early.clear()

    def _judge(self, episode: RecordedEpisode) -> None:
        seed, self.judged = self.seed + self.judged, self.judged + 1
        if self._has_blown_up(episode.row):
            self._in_a_row += 1
            if self._in_a_row == _MOST_DIVERGED_IN_A_ROW:
                raise UsageError(
                    f"{self._in_a_row} episodes in a row have diverged, so there is nothing to "
                    "record. Weaken the shifts, and check that the policy's actions are finite."
                )
            return
        self._in_a_row, self.steps, self.episodes = 0, self.steps + len(episode), self.episodes + 1
        self.earned += float(episode.rewards.sum(dtype=float))
        self.unphysical += bool(episode.row["unphysical"])
        self._write(dataclasses.replace(episode, seed=seed, policy=self.policy))

    def _has_blown_up(self, row: Mapping[str, Any]) -> bool:
        """A simulation can also explode and calm down again, which only its return shows."""
        names = ("return", *FLAGS)
        self._recent.append([float(row[name]) for name in names])
        columns = dict(zip(names, np.array(self._recent).T, strict=True))
        result = dataclasses.replace(self.blank, columns=columns)
        return bool(row["diverged"] or runaways([result])[0, -1])

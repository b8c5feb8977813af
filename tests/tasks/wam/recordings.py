"""Reads the episodes in data/."""

import collections
import functools
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"


def kept_steps(length):
    """The steps whose vectors are stored. Their numbers and flags are, of all steps."""
    return np.arange(length - 1, -1, -10)[::-1]


@functools.cache
def episodes(task_id):
    """Returns the fields of each episode, by its kind."""
    found = collections.defaultdict(dict)
    with np.load(DATA / ("pong.npz" if "BeerPong" in task_id else "tennis.npz")) as file:
        for key in file:
            task, kind, name = key.split("/")
            if task == task_id:
                found[kind][name] = file[key]
    return dict(found)


def part(episode, prefix):
    return {k.removeprefix(prefix): v for k, v in episode.items() if k.startswith(prefix)}

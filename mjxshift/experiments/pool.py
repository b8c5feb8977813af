"""The runs of a benchmark, or the seeds of one training, are shared out among worker processes.

Each available core gets a worker, which on Linux is pinned to it. `taskset` or a scheduler narrows
the cores. With fewer runs or `jobs` than cores, the workers divide the cores among them. The
workers end with the command, however it ends.

An accelerator gets one worker, which makes its runs first. The runs that are faster on the host
follow on all cores, and are evaluated there. That choice counts the cores' runs side by side
against the card's one after another, so many seeds may stay on the host where a single one would
not.

The runs that look longest begin first. A worker then stays with the seeds of one method and task,
which share one compilation, and other workers find that in the cache. On a given device, the
results do not depend on the number of workers.

In a job of several machines, each run is made on one machine, by whichever worker is free. If a
machine dies the job ends, and any number of machines can take it up.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import queue
import socket
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from mjxshift.devices import on_accelerator
from mjxshift.errors import UsageError
from mjxshift.experiments.pickling import Surroundings, dumps
from mjxshift.experiments.worker import Message, Worker
from mjxshift.job import from_every_process
from mjxshift.machine import available_cores
from shifts.arguments import convert

_ROUND_SECONDS = 0.5
_Slot = tuple[int, int]
"""A worker's number within its process, and the process."""


@dataclasses.dataclass(frozen=True)
class WorkerCall:
    """A pickled function for a worker.

    Attributes:
        group: calls of one group share their compiled programs, if one worker makes them.
        cost: how long it may take, in any unit.
    """

    function: bytes
    group: str
    cost: float = 0.0


def checked_jobs(jobs: Any) -> int | None:
    count: int | None = convert("jobs", jobs, int | None)
    if count is not None and count < 1:
        raise UsageError(f"'jobs' must be 1 or more, not {count}.")
    return count


class Pool(contextlib.AbstractContextManager["Pool"]):
    """`jobs` workers for each process of the job; by default one a core, or one an accelerator.

    The processes exchange their workers' news twice a second, and all take the same decisions from
    it. So none waits long enough for a time-out, and a quick machine takes more of the calls.

    Args:
        calls: the most calls that will be at hand together. Fewer workers get more cores each.
        folders: where workers also look for modules.

    Attributes:
        side_by_side: how many times as many workers there would be after `move_to_host`.
    """

    def __init__(self, jobs: int | None, calls: int, folders: Sequence[str] = ()) -> None:
        self._jobs, self._own_cores, self._path = jobs, _own_cores(), [*sys.path, *folders]
        self._arrange(calls, on_host=not on_accelerator())
        on_host = sum(_exchanged(self._count(calls, on_host=True)))
        self.side_by_side = min(on_host, calls) / min(len(self._slots), calls) if calls else 1.0

    def __exit__(self, *_: Any) -> None:
        for worker in self._workers.values():
            worker.stop()

    def move_to_host(self, calls: int) -> None:
        """Replaces the workers by those of a machine without an accelerator."""
        self.__exit__()
        self._arrange(calls, on_host=True)

    def run(self, calls: Sequence[WorkerCall]) -> Iterator[tuple[int, Message]]:
        """Yields each message, in every process, with the position of its call."""
        waiting = sorted(range(len(calls)), key=lambda position: -calls[position].cost)
        running: dict[_Slot, int] = {}
        groups: dict[_Slot, str] = {}
        while waiting or running:
            for slot in self._slots:
                if waiting and slot not in running:
                    running[slot] = position = _next(calls, waiting, groups, slot)
                    waiting.remove(position)
                    groups[slot] = calls[position].group
                    if slot[1] == jax.process_index():
                        self._worker(slot[0]).begin(calls[position].function)
            for process, news in enumerate(_exchanged(self._news())):
                for number, message in news:
                    slot = number, process
                    yield running.pop(slot) if "done" in message else running[slot], message

    def _count(self, calls: int, on_host: bool) -> int:
        fitting = (len(self._own_cores) or available_cores()) if on_host else 1
        return max(1, min(self._jobs or fitting, calls))

    def _arrange(self, calls: int, on_host: bool) -> None:
        count = self._count(calls, on_host)
        self._cores = [_share(self._own_cores, number, count) for number in range(count)]
        sizes = enumerate(_exchanged(count))
        self._slots = sorted((n, process) for process, size in sizes for n in range(size))
        self._setup = dumps(Surroundings(on_host).install)
        self._workers: dict[int, Worker] = {}
        self._inbox: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()

    def _worker(self, number: int) -> Worker:
        if number not in self._workers or not self._workers[number].is_alive:
            self._workers[number] = Worker(
                self._cores[number],
                self._path,
                self._setup,
                lambda message: self._inbox.put((number, message)),
            )
        return self._workers[number]

    def _news(self) -> list[tuple[int, Message]]:
        news = []
        with contextlib.suppress(queue.Empty):
            news.append(self._inbox.get(timeout=_ROUND_SECONDS))
            while True:
                news.append(self._inbox.get_nowait())
        return news


def _next(
    calls: Sequence[WorkerCall], waiting: list[int], groups: dict[_Slot, str], slot: _Slot
) -> int:
    """The longest call of the worker's own group, else of one that nobody has, else of any."""
    own = (n for n in waiting if calls[n].group == groups.get(slot))
    free = (n for n in waiting if calls[n].group not in groups.values())
    return next(itertools.chain(own, free, waiting))


def _own_cores() -> list[int]:
    """Processes of a job that were given the same cores divide them. Only Linux names cores."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    places = _exchanged([socket.gethostname(), cores])
    rivals = [n for n, place in enumerate(places) if place == places[jax.process_index()]]
    return _share(cores, rivals.index(jax.process_index()), len(rivals))


def _share(cores: list[int], number: int, count: int) -> list[int]:
    """With more takers than cores, each may use them all."""
    return cores[number::count] if count <= len(cores) else cores


def _exchanged(value: Any) -> list[Any]:
    text = json.dumps(value).encode()
    # Each length is a program to compile.
    padded = text.ljust(max(4096, 2 ** len(text).bit_length()))
    return [json.loads(part) for part in from_every_process(padded)]

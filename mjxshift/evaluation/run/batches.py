"""Runs the episodes of a group: a batch on each core, whose finished lanes take new episodes."""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from mjxshift.core.streams import seed_key
from mjxshift.errors import UsageError
from mjxshift.evaluation.run.groups import Group
from mjxshift.evaluation.run.memory import device_bytes, host_bytes
from mjxshift.evaluation.run.programs import BatchPrograms
from mjxshift.machine import available_cores
from mjxshift.policies.host import HostPolicy, evaluating

Recorder = Callable[[np.ndarray, dict[str, np.ndarray]], None]
"""Takes the numbers of some finished episodes, and their rows of each column."""

# On a CPU the policy's matrices then stay in the cache; C MuJoCo gains nothing from more.
_CPU_LANES = {"fused": 256, "analytic": 256, "mujoco": 32, "mjx": 64}
_LANE_MULTIPLE = 16
_MAX_ACCELERATOR_LANES = 2**16
_ACCELERATOR_BYTES_PER_LANE = {"mjx": 2**21}
_MAX_STEPS_PER_CALL = 100
# A finished lane waits for half a call on average, so a call is this share of an episode.
_CALLS_PER_EPISODE = 12
# The running lanes, those in reserve, and the result of a call before and after it is copied.
_COPIES_OF_A_BATCH = 4


def batch_size(engine: str, episodes: int) -> int:
    """Returns the lanes in a batch. On a CPU it is the same for any number of cores."""
    devices = jax.local_devices()
    most = _CPU_LANES[engine]
    if devices[0].platform != "cpu":
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**32)
        fitting = memory // 2 // _ACCELERATOR_BYTES_PER_LANE.get(engine, 2**16)
        most = min(_MAX_ACCELERATOR_LANES, fitting)
    multiple = _LANE_MULTIPLE if engine in ("fused", "analytic") else 1
    each = min(most, -(-episodes // len(devices)))
    return -(-each // multiple) * multiple * len(devices)


@dataclasses.dataclass
class _Queue:
    """Episode e is episode `e % episodes` of the group's condition `e // episodes`."""

    waiting: np.ndarray
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    stopped: bool = False

    def take(self, count: int) -> np.ndarray:
        with self.lock:
            taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken


def run_group(
    group: Group,
    episodes: int,
    seed: int,
    waiting: np.ndarray,
    finished: Recorder,
    lanes: int | None = None,
    make_programs: Callable[[Group, int], BatchPrograms] | None = None,
) -> None:
    """Runs the episodes numbered in `waiting`, and calls `finished` from one thread at a time.

    The size of a batch follows from the whole group, so a resumed run has the same program.
    """
    if not len(waiting):
        return
    devices = jax.local_devices()
    on_host = isinstance(group.policy, HostPolicy)
    lanes = 1 if group.is_serial else lanes
    total = len(group.conditions) * episodes
    size = batch_size(group.env.engine, total)
    if lanes is not None:
        # Lanes beyond the episodes would never be used.
        size = -(-min(lanes, max(size, total)) // len(devices)) * len(devices)
    programs = (make_programs or BatchPrograms)(group, size)
    queue, reporting = _Queue(waiting), threading.Lock()
    # A host policy need not be safe to call from two threads.
    alone = len(devices) > 1 or devices[0].platform != "cpu" or on_host
    workers = 1 if alone else min(available_cores(), -(-len(waiting) // _LANE_MULTIPLE))
    share = 1 if group.is_serial else min(size, -(-len(waiting) // workers))
    held = workers * _COPIES_OF_A_BATCH * programs.state_bytes
    if lanes is not None:
        _check_room(size, held, host_bytes())

    def fresh() -> tuple[np.ndarray, list[np.ndarray]]:
        taken = queue.take(share)
        if not len(taken):
            return taken, []
        condition, episode = np.divmod(np.resize(taken, size), episodes)
        numbers = jax.tree.map(lambda leaf: leaf[condition], group.numbers)
        return taken, programs.start(seed_key(seed + episode), numbers)

    def report(numbers: np.ndarray, rows: dict[str, np.ndarray]) -> None:
        with reporting:
            finished(numbers, rows)

    # A new thread does not inherit the caller's `with jax.enable_x64()`.
    x64 = jax.enable_x64.value

    def work(worker: int) -> None:
        try:
            with jax.enable_x64(x64):
                programs.compile(worker)
                if lanes is not None:
                    beside = held if devices[0].platform == "cpu" else 0
                    _check_room(size, beside + workers * programs.working_bytes(), device_bytes())
                _keep_busy(programs, fresh, report, queue)
        except BaseException:
            queue.stopped = True
            raise

    with evaluating(group.policy), ThreadPoolExecutor(max(workers - 1, 1)) as pool:
        others = [pool.submit(work, worker) for worker in range(1, workers)]
        work(0)
        try:
            for other in others:
                other.result()
        finally:
            queue.stopped = True


def _check_room(size: int, needed: float, available: float) -> None:
    """A process that runs out of memory is killed, or aborted by XLA, without an error to catch."""
    if needed > available:
        raise UsageError(
            f"A batch of {size:,} episodes needs {needed / 2**30:,.1f} GiB of memory, and there "
            f"are {available / 2**30:,.1f}. Leave out 'batch_size', or give a smaller one."
        )


def _keep_busy(
    programs: BatchPrograms,
    fresh: Callable[[], tuple[np.ndarray, list[np.ndarray]]],
    finished: Recorder,
    queue: _Queue,
) -> None:
    """Episodes are reset a batch at a time and held in reserve, so that no reset is wasted."""
    ready, reserve = fresh()
    if not len(ready):
        return
    leaves = [leaf.copy() for leaf in reserve]
    programs.view(leaves).state.idle[:] = True
    running = np.full(programs.size, -1)
    capacity, used, steps, ended, steps_taken = len(ready), 0, 8, 0, 0
    while not queue.stopped:
        free = np.flatnonzero(running[:capacity] < 0)
        while len(free) and len(ready):
            if used == len(ready):
                (ready, reserve), used = fresh(), 0
                continue
            lanes, free = np.split(free, [len(ready) - used])
            for leaf, source in zip(leaves, reserve, strict=True):
                leaf[lanes] = source[used : used + len(lanes)]
            running[lanes] = ready[used : used + len(lanes)]
            used += len(lanes)
        if running.max() < 0:
            return
        leaves = programs.advance(leaves, steps)
        view = programs.view(leaves)
        over = np.flatnonzero(view.state.idle & (running >= 0))
        steps_taken += steps * int(np.count_nonzero(running >= 0))
        if len(over):
            programs.check_actions(view)
            finished(running[over], programs.rows(view, over))
            running[over] = -1
            ended += len(over)
        mean_length = steps_taken // max(ended, 1)
        steps = int(np.clip(mean_length // _CALLS_PER_EPISODE, 1, _MAX_STEPS_PER_CALL))

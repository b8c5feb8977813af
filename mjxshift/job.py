"""What the processes of a `jax.distributed` job do together. A single process is a job too."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.files import PathLike, claim_files, sole_writer
from mjxshift.json_values import canonical

_SIZE, _RANK = "JAX_NUM_PROCESSES", "JAX_PROCESS_ID"


def join_job() -> None:
    """JAX reads a scheduler's variables and the coordinator's address, but not these two."""
    try:
        size, rank = (int(os.environ[n]) if n in os.environ else None for n in (_SIZE, _RANK))
        jax.distributed.initialize(num_processes=size, process_id=rank)
    except ValueError as error:
        raise UsageError(
            f"Cannot join a job: {error} Start it with Slurm or Open MPI, or give each process "
            f"JAX_COORDINATOR_ADDRESS (host:port of the first), {_SIZE} and {_RANK}."
        ) from error


def is_first() -> bool:
    return jax.process_index() == 0


def from_first_process(value: Any) -> Any:
    """Returns the first process's `value`, a tree of arrays, in every process."""
    if jax.process_count() == 1:
        return value
    from jax.experimental.multihost_utils import broadcast_one_to_all

    return broadcast_one_to_all(value)


def from_every_process(content: bytes) -> list[bytes]:
    """Returns each process's `content`, in their order. It fails if any process has died."""
    if jax.process_count() == 1:
        return [content]
    from jax.experimental.multihost_utils import process_allgather

    sizes = process_allgather(np.int32(len(content)))
    padded = process_allgather(np.frombuffer(content.ljust(sizes.max() + 1), np.uint8))
    return [row[:size].tobytes() for row, size in zip(padded, sizes, strict=True)]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """No process leaves the block before all have, and one's `UsageError` is raised in all.

    Otherwise the others would wait for a process that has given up. Blocks may be nested.
    """
    # The first exchange gives up after 30 seconds, so it must come before any long work.
    if not _connected:
        _connected.extend(from_every_process(b""))
    try:
        yield
    except UsageError as error:
        if not vars(error).get("shared"):
            from_every_process(json.dumps(str(error)).encode())
            vars(error)["shared"] = True
        raise
    for process, text in enumerate(from_every_process(b"")):
        if text:
            theirs = UsageError(f"Process {process}: {json.loads(text)}")
            vars(theirs)["shared"] = True
            raise theirs


_connected: list[bytes] = []


def check_agreement(facts: Mapping[str, Any]) -> None:
    """Refuses a job whose processes were given different things to do."""
    first, *others = map(json.loads, from_every_process(canonical(facts).encode()))
    for process, other in enumerate(others, 1):
        if differing := [name for name in first if other.get(name) != first[name]]:
            raise UsageError(
                f"The processes 0 and {process} differ in: {', '.join(differing)}. Give every "
                "machine the same command and files."
            )


@contextlib.contextmanager
def writing_to(
    folder: PathLike | None, names: Iterable[str] = (), overwrite: bool = False
) -> Iterator[None]:
    """Holds `folder` for this job, whose first process is going to write those files there."""
    with contextlib.ExitStack() as stack:
        with together():
            if folder is not None and is_first():
                stack.enter_context(sole_writer(folder))
                claim_files(folder, names, overwrite)
        yield

"""Brings together the episodes that the processes of a `jax.distributed` job have run."""

import io

import jax
import numpy as np

from mjxshift.evaluation.run.episode_table import EpisodeTable


def gather(table: EpisodeTable) -> None:
    """Gives every process the whole table. It fails if any process has died."""
    if jax.process_count() == 1:
        return
    from jax.experimental.multihost_utils import process_allgather

    buffer = io.BytesIO()
    parts = list(table.parts())
    arrays = [array for name, rows, values in parts for array in (np.array(name), rows, values)]
    np.savez(buffer, *arrays)
    mine = np.frombuffer(buffer.getvalue(), np.uint8)
    sizes = process_allgather(np.int32(len(mine)))
    gathered = process_allgather(np.pad(mine, (0, sizes.max() - len(mine))))
    for padded, size in zip(gathered, sizes, strict=True):
        stored = iter(np.load(io.BytesIO(padded[:size].tobytes())).values())
        for name, rows, values in zip(stored, stored, stored, strict=True):
            table.add(rows, {str(name): values})


def wait_for_all() -> None:
    if jax.process_count() > 1:
        from jax.experimental.multihost_utils import sync_global_devices

        sync_global_devices("mjxshift")

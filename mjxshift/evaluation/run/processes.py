"""Brings together the episodes that the processes of a `jax.distributed` job have run."""

import io

import jax
import numpy as np

from mjxshift.evaluation.run.episode_table import EpisodeTable
from mjxshift.job import from_every_process


def gather(table: EpisodeTable) -> None:
    """Gives every process the whole table. It fails if any process has died."""
    if jax.process_count() == 1:
        return
    buffer = io.BytesIO()
    parts = list(table.parts())
    arrays = [array for name, rows, values in parts for array in (np.array(name), rows, values)]
    np.savez(buffer, *arrays)
    for content in from_every_process(buffer.getvalue()):
        stored = iter(np.load(io.BytesIO(content)).values())
        for name, rows, values in zip(stored, stored, stored, strict=True):
            table.add(rows, {str(name): values})

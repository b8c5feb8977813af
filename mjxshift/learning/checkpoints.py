"""A learner's whole state as a safetensors file.

Version 2 names each array by its path in the state; version 1 numbered them in order.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from mjxshift.errors import UsageError
from mjxshift.files import write_atomically
from mjxshift.learning.collector import Lanes
from mjxshift.learning.progress import Row
from shifts.pytree import signature_of

VERSION = 2


def write_checkpoint(path: Path, state: Any, rows: Sequence[Row], notes: Mapping[str, Any]) -> None:
    tensors = {name: np.asarray(leaf, order="C") for name, leaf in by_name(state).items()}
    metadata = {"version": str(VERSION), "progress": json.dumps(rows)}
    metadata |= {"notes": json.dumps(notes)} if notes else {}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_checkpoint(
    path: Path, shapes: Any, algo: str
) -> tuple[list[np.ndarray], list[Row], dict[str, Any]]:
    """Returns the leaves of a state with those shapes, the progress, and the watchers' notes."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version = int(file.metadata()["version"])
            if version > VERSION:
                raise UsageError(f"{path} has the checkpoint format {version}; upgrade mjxshift.")
            rows = json.loads(file.metadata()["progress"])
            notes = json.loads(file.metadata().get("notes", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if version == 1:
            tensors = by_name(_from_version_1(tensors, shapes, algo))
        if signature_of(tensors) != signature_of(by_name(shapes)):
            raise ValueError("its arrays are not this learner's")
    except UsageError:
        raise
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"Cannot go on from {path} ({error}). Delete it to begin afresh."
        ) from error
    return [tensors[name] for name in by_name(shapes)], rows, notes


def by_name(state: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def _from_version_1(tensors: Mapping[str, np.ndarray], shapes: Any, algo: str) -> Any:
    leaves = [tensors[str(number)] for number in range(len(tensors))]
    if algo not in ("bc", "dagger"):
        return jax.tree.unflatten(jax.tree.structure(shapes), leaves)
    # Their lanes shared one pool of spare beginnings, with a count of those used and a key.
    new = shapes.lanes
    old = new.state, new.memory, new.episode_return, new.ended, new.spare, "used", "key"
    state = jax.tree.unflatten(jax.tree.structure(shapes.replace(lanes=old)), leaves)
    episodes, memory, returns, ended, spare, used, key = state.lanes
    keys, has_spare = jax.random.split(key, len(ended)), np.arange(len(ended)) >= used
    # From a lane's second episode on, `first_limit` has no effect.
    begun = limit = jnp.full(len(ended), 2, jnp.int32)
    lanes = Lanes(
        keys, episodes, spare, has_spare, begun, ended, returns, episodes.t, limit, memory
    )
    return state.replace(lanes=jax.device_get(lanes))

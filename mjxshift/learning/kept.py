"""Kept checkpoints: a folder with a policy, and beside it what else the learner has learnt."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from mjxshift.errors import UsageError
from mjxshift.files import write_atomically
from mjxshift.fingerprints import digest_of
from mjxshift.job import together
from mjxshift.json_values import canonical
from mjxshift.learning.run_folder import KEPT, KEPT_FILES, KEPT_STATE, kept_folders
from mjxshift.learning.watching import LiveRun, Watcher
from mjxshift.policies.files import RUN_POLICY, load_policy, save_policy
from mjxshift.policies.policy import Policy

VERSION = 1
EXTRA = re.compile(r"\W+extra\b")
"""Matches the names of the arrays in a method's own state."""

# Experience and optimisers belong to one run. So does the shape of a search that has converged.
_OF_ONE_RUN = re.compile(
    r"\b(lanes|replay|buffer|demonstrations)\b|optimizer|opt_state|^\.hidden$|^\.search\.(?!mean$)"
)
_COUNTER = re.compile(r"\b(key|updates)\b")


@dataclasses.dataclass(frozen=True)
class KeptState:
    """`arrays` are named by their paths in the learner's state. `method` is a `method_digest`."""

    arrays: Mapping[str, np.ndarray]
    method: str


class Keeper(Watcher):
    """Keeps a checkpoint every so many steps and at the end; without `every`, none."""

    def __init__(self, every: int | None) -> None:
        self._every, self._kept, self.facts = every, 0, {"keep_every": every}
        self.files = KEPT_FILES if every else ()

    def see(self, run: LiveRun) -> None:
        if not (self._every and run.is_due(self._every)) or run.steps == self._kept:
            return
        self._kept = run.steps
        with together():
            if run.folder is not None and not has_blown_up(policy := run.policy()):
                _write(run, policy, run.folder.path / KEPT / str(run.steps))

    end = see


def has_blown_up(policy: Policy) -> bool:
    return any(np.isnan(leaf).any() for leaf in jax.tree.leaves(policy))


def learnt_arrays(state: Any) -> dict[str, Any]:
    """Returns, by name, the arrays of a state, or of its shapes, that another run can begin with.

    Whole numbers are taken for keys and counters, except in a method's own state.
    """

    def is_of_optax(node: Any) -> bool:
        return type(node).__module__.startswith("optax.")

    named = {
        jax.tree_util.keystr(path): leaf
        for path, leaf in jax.tree.leaves_with_path(state, is_of_optax)
        if not is_of_optax(leaf)
    }
    return {
        name: leaf
        for name, leaf in named.items()
        # A network's layers may have any names.
        if not _OF_ONE_RUN.search(name.partition("params")[0])
        and (
            jnp.issubdtype(leaf.dtype, jnp.floating)
            or (EXTRA.match(name) and not _COUNTER.search(name))
        )
    }


def method_digest(config: Mapping[str, Any]) -> str:
    """Is equal for the runs in which a method's own state means the same."""
    return digest_of(canonical([config["algo"], config["shifts"]]))


def state_kept_with(path: Path, policy: Policy) -> KeptState | None:
    """Looks beside the file of `policy`, and in the last kept checkpoint of a run that it ends."""
    for folder in (path.parent, *kept_folders(path.parent)[-1:]):
        if not (found := folder / KEPT_STATE).is_file():
            continue
        try:
            with safetensors.safe_open(found, "numpy") as file:
                noted = json.loads(file.metadata()["mjxshift"])
                if (version := int(noted["version"])) > VERSION:
                    raise UsageError(f"{found} has the format {version}; upgrade mjxshift.")
                if noted["policy"] == _weights_digest(policy):
                    arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                    return KeptState(arrays, noted["method"])
        except UsageError:
            raise
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise UsageError(
                f"Cannot read {found} ({error}). Delete it to begin with the policy alone."
            ) from error
    return None


def _write(run: LiveRun, policy: Policy, folder: Path) -> None:
    config, path = run.config, folder / RUN_POLICY
    origin = f"{config['algo']} with the seed {config['seed']}, after {run.steps:,} steps"
    save_policy(policy, path, task=config["task"], origin=origin, overwrite=True)
    arrays = learnt_arrays(run.compiled.as_tree(run.compiled.at_hand(run.leaves)))
    noted = {
        "version": VERSION,
        # Of the file, since a policy that holds code is stored as a graph.
        "policy": _weights_digest(load_policy(path)),
        "method": method_digest(config),
    }
    tensors = {name: np.array(array, order="C") for name, array in arrays.items()}
    # Several entries would be written in no fixed order.
    metadata = {"mjxshift": json.dumps(noted)}
    write_atomically(folder / KEPT_STATE, safetensors.numpy.save(tensors, metadata))


def _weights_digest(policy: Policy) -> str:
    return digest_of(*(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(policy)))

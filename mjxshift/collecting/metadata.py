"""A data set's `metadata.json` has Minari's usual entries, and one called `mjxshift`.

The usual entries include the task's score anchors. The entry `mjxshift` has these keys.

- `version` is 1.
- `task`, `task_args`, `transforms` and `shifts` describe the recorded environment, with each
  transform as its text.
- `sampler` says whether a sampler has added starts or conditions of its own.
- `policies` lists each policy's `name`, `digest`, `observation` entry, `episodes`, `steps`,
  `mean_return` and `diverged` episodes.
- `steps`, `noise` and `seed` are what was asked for, and `engine` and `versions` what ran it.
- `diverged` counts the episodes that were left out, and `unphysical` those that are marked.
"""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import minari
from gymnasium.envs.registration import EnvSpec
from minari.dataset.minari_dataset import DATASET_ID_RE

from mjxshift.collecting.actions import UniformPolicy
from mjxshift.collecting.environment import NotStorableError, env_spec_of, registering_modules
from mjxshift.collecting.episodes import Share
from mjxshift.collecting.mix import Mix
from mjxshift.evaluation.evaluate import package_versions
from mjxshift.json_values import to_json
from mjxshift.policies.identity import policy_identity
from mjxshift.policies.provenance import provenance_of, trained_on
from mjxshift.tasks.registry import entries
from mjxshift.terminal import printable
from mjxshift.wrappers.observe_draws import ObserveDraws
from shifts.spec import as_spec

VERSION = 1


class DatasetCard:
    """Making one warns, before any long work, of what Minari will not be able to do.

    Attributes:
        env_spec: None if no spec can hold the environment.
    """

    def __init__(self, mix: Mix, out: Path, steps: int, seed: int) -> None:
        self._mix, self._steps, self._seed, self._id = mix, steps, seed, _dataset_id(out)
        self._digests = [policy_identity(*run.fitted_policy).digest for run in mix.runs]
        self.env_spec: EnvSpec | None = None
        try:
            self.env_spec = env_spec_of(mix.spec, mix.runs[0].engine)
        except NotStorableError as reason:
            text = f"Minari will not be able to recover this data set's environment: {reason}."
            warnings.warn(printable(text), stacklevel=3)
        if self.env_spec and "__main__" in registering_modules(mix.spec):
            warnings.warn(
                "This script registers the task or a mode, so only a program that does the same "
                "can recover the data set's environment. Define it in a module to avoid that.",
                stacklevel=3,
            )

    def metadata(self, shares: Sequence[Share]) -> dict[str, Any]:
        mix, versions = self._mix, package_versions()
        metadata = {
            "dataset_id": self._id,
            "minari_version": minari.__version__,
            "algorithm_name": ", ".join(mix.names),
            "description": " ".join([self._summary(), *self.caveats(shares)]),
            "requirements": _requirements(mix.spec.card.env_id, versions),
            "mjxshift": self._record(shares) | {"versions": versions},
        }
        if self.env_spec is not None and not any(map(_needs_draws, mix.spec.transforms)):
            unshifted = env_spec_of(mix.spec.replace(shifts=[]), mix.runs[0].engine)
            metadata["eval_env_spec"] = unshifted.to_json()
        if anchors := mix.spec.recipe.score_anchors:
            metadata |= {"ref_min_score": float(anchors[0]), "ref_max_score": float(anchors[1])}
        return metadata

    @staticmethod
    def caveats(shares: Sequence[Share]) -> Iterator[str]:
        played = sum(share.judged for share in shares)
        if diverged := sum(share.diverged for share in shares):
            yield f"{diverged:,} of {played:,} episodes diverged, and are left out of the data set."
        if unphysical := sum(share.unphysical for share in shares):
            yield (
                f"In {unphysical:,} episodes of the data set a shift has made a mass, an inertia "
                "or a size non-positive. Their metadata has 'unphysical'."
            )

    def _summary(self) -> str:
        mix = self._mix
        modes = dict.fromkeys(f"{one.target}/{one.mode}" for one in map(as_spec, mix.spec.shifts))
        under = f" under {', '.join(modes)}" if modes else ""
        noise = f", with action noise of {mix.noise.level:g}" if mix.noise.level else ""
        players = mix.names[0] if len(mix.names) == 1 else f"{len(mix.names)} policies"
        return f"{mix.spec.recipe.name}{under}, played by {players}{noise}. Recorded by mjxshift."

    def _record(self, shares: Sequence[Share]) -> dict[str, Any]:
        mix = self._mix
        # A policy that learns from the data has been trained on this.
        origin = provenance_of(trained_on(UniformPolicy(), mix.spec, None))
        policies = [
            {
                "name": name,
                "digest": digest,
                "observation": run.observation,
                "episodes": share.episodes,
                "steps": share.steps,
                "mean_return": share.earned / share.episodes,
                "diverged": share.diverged,
            }
            for name, digest, run, share in zip(
                mix.names, self._digests, mix.runs, shares, strict=True
            )
        ]
        return {
            "version": VERSION,
            "task": origin.task,
            "task_args": origin.task_args,
            "transforms": origin.texts,
            "shifts": to_json(mix.spec.shifts),
            "sampler": mix.spec.recipe.sampler is not None,
            "policies": policies,
            "noise": mix.noise.level,
            "seed": self._seed,
            "steps": self._steps,
            "engine": "+".join(dict.fromkeys(run.engine for run in mix.runs)),
            "diverged": sum(share.diverged for share in shares),
            "unphysical": sum(share.unphysical for share in shares),
        }


def _dataset_id(out: Path) -> str:
    """Within Minari's folder it must be the path from there, or Minari does not list it."""
    # Minari's own function for this path would create the folder.
    root = os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets")
    root, folder = Path(root).resolve(), out.resolve()
    is_inside = root in folder.parents
    name = folder.relative_to(root).as_posix() if is_inside else folder.name
    if (match := DATASET_ID_RE.fullmatch(name)) and match["version"]:
        return name
    valid = re.sub(r"[^\w-]+", "-", folder.name) or "dataset"
    valid += "" if re.search(r".-v\d+$", valid) else "-v0"
    if is_inside:
        text = f"Minari cannot list its data sets while one is named {name!r}. Use a name such as "
        warnings.warn(printable(f"{text}{valid!r}."), stacklevel=4)
    return valid


def _requirements(task: Any, versions: Mapping[str, str]) -> list[str]:
    extra = entries()[task].extra if isinstance(task, str) and task in entries() else None
    least = f">={versions['mjxshift']}" if "mjxshift" in versions else ""
    return [f"mjxshift[{extra}]{least}" if extra else f"mjxshift{least}"]


def _needs_draws(transform: Any) -> bool:
    """Such a transform has nothing to show in the task without its shifts."""
    return isinstance(transform, ObserveDraws) and not isinstance(transform.names, Mapping)

"""A warm start begins a run with what another run has learnt. The source decides how much.

- From a policy alone, the run takes the actor and the statistics of the observation. This needs one
  of the built-in dense networks, or `cmaes`. An imported policy that scales no observations is
  trained without scaling.
- From a kept checkpoint, or a run that was given `keep_every`, it also takes the critics and the
  exploration. This serves any network. If you set `initial_std` or `initial_temperature`, your
  value replaces the kept one.
- If that checkpoint is from the same method under the same shifts, the run also takes the method's
  own state, such as an adversary.

Before it starts, the run checks that it acts as the source does. The statistics of the observation
count as at least 100 updates, so that they do not jump. The count of steps, the learning rate's
schedule, the optimiser and the replay memory begin anew. `config.json` holds a digest of what was
taken, so a run resumes only with the same source.

A network of another size or activation is refused, with the settings that would fit. PPO and SAC
refuse each other's policies, because one clips its actions and the other squashes them. A critic's
layer that does not fit begins anew, with a warning.

For a learner of your own, the arrays of floats in its state are kept, and matched by their paths.
Optax's states and the fields `lanes`, `replay`, `buffer`, `optimizer` and `opt_state` are left out.
"""

import os
import re
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.errors import UsageError, located
from mjxshift.files import PathLike
from mjxshift.fingerprints import digest_of
from mjxshift.learning.checkpoints import by_name
from mjxshift.learning.compiled import CompiledLearner
from mjxshift.learning.kept import (
    EXTRA,
    KeptState,
    has_blown_up,
    learnt_arrays,
    method_digest,
    state_kept_with,
)
from mjxshift.learning.policy_arrays import OBS_BATCHES, as_arrays_of_state
from mjxshift.learning.run_folder import CHECKPOINT, KEPT, KEPT_STATE, kept_folders
from mjxshift.policies.files import RUN_POLICY
from mjxshift.policies.find import find_policy
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.policy import Policy
from mjxshift.policies.probes import actions_on, check_same, probes
from mjxshift.policies.provenance import provenance_of
from shifts.spaces import shapes_in

# The observation's statistics count as so many updates or more, so the next moves them little.
_SETTLED_BATCHES = 100.0
# A hyperparameter that is given goes over what was kept.
_SET_BY = {
    ".params['log_std']": "initial_std",
    ".factor": "initial_std",
    ".agent.params[1]": "initial_temperature",
}


class WarmStart:
    """Making one checks that the learner then acts as the source does.

    Args:
        source: a run's folder, a kept checkpoint, or anything that `evaluate` takes as a policy.
        blank: the learner's policy for a state of zeros, with its provenance.
        env: what the learner trains in.
        given: the names of the hyperparameters that the user has set.

    Attributes:
        arrays: what goes over the first state, by name.
    """

    def __init__(
        self,
        source: Any,
        compiled: CompiledLearner,
        blank: Policy,
        env: Any,
        config: Mapping[str, Any],
        given: Collection[str],
    ) -> None:
        self._compiled, self._path = compiled, _policy_file(source)
        is_named = isinstance(source, str | os.PathLike)
        with located(f"The warm start from {source}" if is_named else "The warm start"):
            _refuse_unfinished(source)
            policy = find_policy(self._path or source, config["task"])[0]
            if has_blown_up(policy):
                raise UsageError("the policy's weights hold NaN.")
            kept = state_kept_with(self._path, policy) if self._path else None
            fitted = fitted_policy(policy, env.observation_space, env.action_space)
            shapes = learnt_arrays(compiled.shapes)
            mapped, fitted = as_arrays_of_state(fitted, blank, shapes, env.action_space)
            taken, unfit = _fitting(kept, shapes, method_digest(config))
            taken = {name: one for name, one in taken.items() if _SET_BY.get(name) not in given}
            if not (arrays := mapped | taken) and not unfit:
                raise UsageError(_nothing_to_take(kept, config["algo"]))
            if OBS_BATCHES in arrays:
                arrays[OBS_BATCHES] = np.maximum(arrays[OBS_BATCHES], _SETTLED_BATCHES)
            self.arrays = {name: np.array(arrays[name], shapes[name].dtype) for name in arrays}
            self._check_actions(fitted, env, unfit)
        _warn_of_differences(policy, blank, unfit)

    @property
    def digest(self) -> str:
        named = sorted(self.arrays.items())
        return digest_of(*(part for name, array in named for part in (name, array.tobytes())))

    def check_outside(self, out: PathLike) -> None:
        """A run that replaces its own source could not be taken up again."""
        own = [folder.resolve() for folder in (Path(out), *kept_folders(Path(out)))]
        if self._path and self._path.name == RUN_POLICY and self._path.parent.resolve() in own:
            raise UsageError(
                f"A run in {out} would replace its own warm start, {self._path}. Choose another "
                "folder."
            )

    def applied(self, leaves: list[np.ndarray]) -> list[np.ndarray]:
        names = by_name(self._compiled.shapes)
        return [self.arrays.get(name, leaf) for name, leaf in zip(names, leaves, strict=True)]

    def _check_actions(self, source: Policy, env: Any, unfit: list[str]) -> None:
        """Equal names and shapes do not show that two networks compute the same."""
        own = self._compiled.own_policy(self.applied(self._compiled.zeros()))
        own = fitted_policy(own, env.observation_space, env.action_space)
        observations = probes(shapes_in(env.observation_space))
        try:
            check_same(actions_on(own, observations), actions_on(source, observations), "")
        except UsageError:
            cause = unfit[0] if unfit else "with its arrays this learner would act otherwise"
            raise UsageError(
                f"{cause}. Give the network, and the hyperparameters that shape it, as in the run "
                "that made the policy."
            ) from None


def _policy_file(source: Any) -> Path | None:
    if not (isinstance(source, str | os.PathLike) and os.path.exists(source)):
        return None
    path = Path(source)
    if path.is_dir():
        return path / RUN_POLICY
    return path.with_name(RUN_POLICY) if path.name == KEPT_STATE else path


def _refuse_unfinished(source: Any) -> None:
    if not isinstance(source, str | os.PathLike):
        return
    if not os.fspath(source):
        raise UsageError("no folder or file is named.")
    folder = Path(source).parent if Path(source).name == CHECKPOINT else Path(source)
    if (folder / CHECKPOINT).exists() and not (folder / RUN_POLICY).exists():
        last = "".join(f", such as {one}" for one in kept_folders(folder)[-1:])
        raise UsageError(f"that run is unfinished. Finish it, or name a kept checkpoint{last}.")
    if folder.name == KEPT and (kept := kept_folders(folder.parent)):
        raise UsageError(f"name one of its checkpoints, such as {kept[-1]}.")


def _fitting(
    kept: KeptState | None, shapes: Mapping[str, Any], method: str
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Returns the kept arrays that have a place in `shapes`, and says which have another shape."""
    if kept is None:
        return {}, []
    own = {name: one.shape for name, one in shapes.items()}
    theirs = {name: one.shape for name, one in kept.arrays.items()}
    # A curriculum's ranges or an adversary are of use only whole, and under the same shifts.
    extras = [{k: v for k, v in side.items() if EXTRA.match(k)} for side in (own, theirs)]
    takes_extra = kept.method == method and extras[0] == extras[1]
    shared = [name for name in own if name in theirs and (takes_extra or not EXTRA.match(name))]
    unfit = [name for name in shared if own[name] != theirs[name]]
    # A bias goes with its kernel, and a count with its mean.
    broken = {_parent(name) for name in unfit} - {""}
    taken = [name for name in shared if name not in unfit and _parent(name) not in broken]
    words = [f"{name} has the shape {theirs[name]} there and {own[name]} here" for name in unfit]
    return {name: kept.arrays[name] for name in taken}, words


def _parent(name: str) -> str:
    return re.sub(r"(\.\w+|\[[^\[]*\])$", "", name)


def _nothing_to_take(kept: KeptState | None, algo: str) -> str:
    if kept is not None:
        return f"none of its arrays has a place in the state of {algo} with this network."
    return (
        f"{algo} with this network cannot begin with this kind of policy alone. It needs the "
        "state that a run with the same network keeps under 'keep_every' (--keep-every)."
    )


def _warn_of_differences(source: Policy, own: Policy, unfit: list[str]) -> None:
    if unfit:
        warnings.warn(
            f"The warm start takes the policy, but not all that was kept with it: {unfit[0]}.",
            stacklevel=2,
        )
    theirs, ours = provenance_of(source), provenance_of(own)
    if theirs.task and theirs.texts != ours.texts:
        warnings.warn(
            f"The warm start's policy was trained with the transforms [{', '.join(theirs.texts)}], "
            f"and this run has [{', '.join(ours.texts)}].",
            stacklevel=2,
        )

"""From a policy back to the arrays of a learner's state: the inverse of `Mlp.as_policy`."""

import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.learning.networks.actions import Continuous
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.policy import ConstantPolicy, Policy

OBS_BATCHES = ".obs_moments.batches"

# Where a policy's layers lie: in PPO and the offline learners, TD3's target, SAC, DQN with its
# target, and the episodic search.
_NETWORKS = (
    ".params['actor']",
    ".target['actor']",
    ".agent.params[0]['actor']",
    ".agent.params",
    ".agent.target",
    ".params",
)
_SEARCH_MEAN = ".search.mean"
_HEADS = {
    "clip": "clips its actions, as PPO does",
    "squash": "squashes its actions, as SAC does",
    "choice": "chooses among discrete actions",
}
_FROZEN_BATCHES = 1e12


def as_arrays_of_state(
    policy: Policy, blank: Policy, shapes: Mapping[str, Any], actions: gymnasium.Space
) -> tuple[dict[str, np.ndarray], Policy]:
    """Returns arrays by name, and `policy` as the learner will then have it.

    `blank` is a policy of the learner's. There are no arrays where the state's layout is unknown.
    """
    if type(policy) is type(blank) is ConstantPolicy and _SEARCH_MEAN in shapes:
        centre, radius = _centre_and_radius(actions)
        return {_SEARCH_MEAN: (np.ravel(policy.action) - centre) / radius}, policy
    if not (type(policy) is MlpPolicy and type(blank) is MlpPolicy):
        return {}, policy
    _check_alike(policy, blank)
    networks = [name for name in _NETWORKS if f"{name}['layer0']['kernel']" in shapes]
    if not (networks and OBS_BATCHES in shapes):
        return {}, policy
    weights, biases = list(map(np.asarray, policy.weights)), list(map(np.asarray, policy.biases))
    if policy.head == "clip":
        centre, radius = _centre_and_radius(actions)
        weights[-1], biases[-1] = weights[-1] / radius, (biases[-1] - centre) / radius
    arrays = _statistics(policy)
    for network in networks:
        for layer, pair in enumerate(zip(weights, biases, strict=True)):
            for part, array in zip(("kernel", "bias"), pair, strict=True):
                name = f"{network}['layer{layer}']['{part}']"
                # SAC's deviations and DQN's value come last. At 0 they are as in a new run.
                arrays[name] = np.zeros(shapes[name].shape)
                arrays[name][..., : array.shape[-1]] = array
    if not np.array_equal(policy.obs_clip, blank.obs_clip):
        warnings.warn(
            f"The learner cuts scaled observations off at {blank.obs_clip:g}, and the warm start's "
            f"policy at {np.max(policy.obs_clip):g}, so beyond the lesser their actions differ.",
            stacklevel=2,
        )
    return arrays, policy.replace(obs_clip=blank.obs_clip)


def _centre_and_radius(actions: Any) -> tuple[np.ndarray, np.ndarray]:
    centre, radius = Continuous(actions).centre_and_radius
    return centre, np.where(radius > 0, radius, 1)


def _statistics(policy: MlpPolicy) -> dict[str, np.ndarray]:
    size = len(policy.weights[0])
    mean, std = (np.full(size, np.asarray(x), float) for x in (policy.obs_mean, policy.obs_std))
    # A policy that was trained without scaling would be spoilt by statistics that catch up.
    is_unscaled = not mean.any() and (std == 1).all()
    return {
        ".obs_moments.mean": mean,
        ".obs_moments.variance": np.maximum(std**2 - 1e-8, 0),
        OBS_BATCHES: np.array(_FROZEN_BATCHES if is_unscaled else 0.0),
    }


def _check_alike(theirs: MlpPolicy, ours: MlpPolicy) -> None:
    if theirs.head != ours.head:
        raise UsageError(
            f"the policy {_HEADS[theirs.head]}, and this learner's {_HEADS[ours.head]}. Choose an "
            "algorithm of the policy's kind."
        )
    inputs = [len(one.weights[0]) for one in (theirs, ours)]
    if inputs[0] != inputs[1] or (theirs.obs_keys and ours.obs_keys not in ((), theirs.obs_keys)):
        entries = f"[{','.join(theirs.obs_keys)}]" if theirs.obs_keys else "all"
        raise UsageError(
            f"the policy reads other entries of the observation. Set actor_obs={entries}."
        )
    hidden, own = ([len(bias) for bias in one.biases[:-1]] for one in (theirs, ours))
    if hidden != own or (hidden and theirs.activation != ours.activation):
        remedy = "A learner's hidden layers all have one width."
        if len(set(hidden)) <= 1:
            shape = f", width={hidden[0]}, activation={theirs.activation}" if hidden else ""
            remedy = f"Set depth={len(hidden)}{shape}."
        raise UsageError(
            f"the policy has the hidden layers {hidden} with {theirs.activation}, and this "
            f"learner {own} with {ours.activation}. {remedy}"
        )
    if not np.allclose([theirs.low, theirs.high], [ours.low, ours.high]):
        raise UsageError(
            f"the policy acts from {theirs.low} to {theirs.high}, and this task's actions go from "
            f"{ours.low} to {ours.high}. Give the transforms that it was trained with."
        )

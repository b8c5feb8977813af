"""Any Stable-Baselines3 policy, behind its wrappers, as a `GraphPolicy`."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
import torch

from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.pytorch.attributes import state_digest
from mjxshift.policies.pytorch.conversion import check, probes, recorded
from mjxshift.policies.pytorch.modules import borrowed
from mjxshift.policies.pytorch.recorder import refusal
from mjxshift.policies.sb3_model import Sb3Model, is_from_library
from mjxshift.policies.sb3_pipeline import (
    Normalize,
    StackOnZeros,
    Stage,
    TransposeImages,
    joined,
    normalization_after,
    parts_of,
    run_stages,
)

_MIN_STEPS = 6
_OWN_PREDICT = "has a `predict` of its own, which need not be PyTorch code"


def model_policy(model: Sb3Model, stages: Sequence[Stage], shapes: Any) -> GraphPolicy:
    """`sb3_policy` for a live model."""
    if model.predictor is not model.network:
        raise refusal(_OWN_PREDICT)
    return sb3_policy(model.network, stages, shapes)


def sb3_policy(network: Any, stages: Sequence[Stage], shapes: Any) -> GraphPolicy:
    """Returns what `network.predict` does behind `stages` to observations of these shapes."""
    if not is_from_library(network.predict):
        raise refusal(_OWN_PREDICT)
    depth = sum(stage.count for stage in stages if isinstance(stage, StackOnZeros))
    episodes = _around_the_mean(probes(shapes, max(depth + 1, _MIN_STEPS)), stages)

    def play(episode: list[Any]) -> list[Any]:
        actions, frames, state = [], None, None
        for obs in episode:
            seen, frames = run_stages(stages, jax.tree.map(lambda x: x[None], obs), frames)
            action, state = network.predict(seen, state, deterministic=True)
            actions.append(action[0])
        return actions

    def step(obs: Any, memory: list[torch.Tensor]) -> Any:
        parts = {key: part[None].to(network.device) for key, part in parts_of(obs).items()}
        waiting, after = list(memory), list[torch.Tensor]()
        for stage in stages:
            parts = _staged(stage, parts, waiting, after)
        action, state = _predicted(network, joined(parts), waiting)
        return action, [*after, *state]

    with borrowed(network):
        initial = [
            torch.tensor(part).to(network.device)
            for part in _blank(network, stages, episodes[0][0])
        ]
        policy = recorded(step, episodes[2][0], initial, lambda: state_digest(network))
        check(policy, play, episodes)
    return policy


def _around_the_mean(episodes: list[list[Any]], stages: Sequence[Stage]) -> list[list[Any]]:
    """Far from it, normalising clips every number, and so hides any fault."""
    first = next((stage for stage in stages if type(stage) is not Stage), None)
    if isinstance(first, StackOnZeros) and (last := normalization_after(stages)):
        scaling = {
            key: np.split(part, first.count, 1 if first.axes[key] == 0 else -1)[-1]
            for key, part in last[0].scaling.items()
            if key in first.axes
        }
    else:
        scaling = first.scaling if isinstance(first, Normalize) else {}

    def moved(key: str, part: np.ndarray) -> np.ndarray:
        if key not in scaling or part.dtype.kind != "f" or scaling[key].shape[1:] != part.shape:
            return part
        return (scaling[key][0] + scaling[key][1] * part).astype(part.dtype)

    return [
        [joined({key: moved(key, part) for key, part in parts_of(obs).items()}) for obs in episode]
        for episode in episodes
    ]


def _blank(network: Any, stages: Sequence[Stage], obs: Any) -> list[np.ndarray]:
    """Returns the first memory, in the order in which a step takes it."""
    parts, blank = {key: part[None] for key, part in parts_of(obs).items()}, []
    for stage in stages:
        if isinstance(stage, StackOnZeros):
            blank += [
                np.zeros_like(parts[k]) for k in sorted(parts) for _ in range(stage.count - 1)
            ]
        parts = stage(parts, None)[0]
    if hasattr(network, "lstm_actor"):
        blank += [np.zeros(network.lstm_hidden_state_shape, np.float32)] * 2
    return blank


def _staged(stage: Stage, parts: dict[str, Any], waiting: list[Any], after: list[Any]) -> Any:
    """Does in PyTorch what `stage` does. It takes frames from `waiting` and adds to `after`."""
    parts = dict(sorted(parts.items()))
    for key, part in parts.items():
        if isinstance(stage, Normalize) and key in stage.scaling:
            mean, std, clip = torch.tensor(stage.scaling[key]).float().to(part.device)
            parts[key] = ((part - mean) / std).clamp(-clip, clip)
        elif isinstance(stage, StackOnZeros):
            frames = [*(waiting.pop(0) for _ in range(stage.count - 1)), part]
            parts[key] = torch.cat(frames, 1 if stage.axes[key] == 0 else -1)
            after += frames[1:]
        elif isinstance(stage, TransposeImages) and key in stage.keys:
            parts[key] = part.movedim(-1, 1)
    return parts if isinstance(stage, StackOnZeros | TransposeImages) else stage.arranged(parts)


def _predicted(network: Any, obs: Any, state: list[Any]) -> tuple[Any, Sequence[Any]]:
    """`predict` without NumPy."""
    if hasattr(network, "lstm_actor"):
        # The memory is cleared from outside, so to the network no episode ever starts.
        goes_on = torch.zeros(1, device=network.device)
        action, state = network._predict(obs, tuple(state), goes_on, deterministic=True)
    else:
        action = network._predict(obs, deterministic=True)
    space = network.action_space
    action = action.reshape(space.shape)
    if not isinstance(space, gymnasium.spaces.Box):
        return action.long(), state
    low, high = map(action.new_tensor, (space.low, space.high))
    if network.squash_output:
        return low + (action + 1) / 2 * (high - low), state
    return action.clamp(low, high), state

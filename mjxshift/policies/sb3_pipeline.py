"""What Stable-Baselines3's wrappers do to an observation on its way to the network.

The stages work on NumPy batches and keep no state, so the wrappers themselves are only read.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

Parts = dict[str, np.ndarray]
"""A batch of observations, by entry. An observation that is no dict has the one entry `WHOLE`."""

WHOLE = ""


def parts_of(value: Any) -> dict[str, Any]:
    """Takes an observation or its space."""
    return dict(value.items()) if isinstance(value, Mapping) else {WHOLE: value}


def joined(parts: Mapping[str, Any]) -> Any:
    return parts.get(WHOLE, parts)


def shapes_of(space: gymnasium.Space) -> dict[str, Any]:
    return {key: part.shape for key, part in parts_of(space).items()}


class Stage:
    def __call__(self, parts: Parts, memory: Any) -> tuple[Parts, Any]:
        """`memory` is None at an episode's first step."""
        return self.arranged(parts), ()

    def arranged(self, parts: Parts) -> Parts:
        """Returns where the numbers of an observation that never changes end up."""
        return parts


@dataclasses.dataclass(frozen=True, eq=False)
class Normalize(Stage):
    """`scaling` has, for each entry that is normalised, its mean, deviation and clip, stacked."""

    scaling: Parts

    def __call__(self, parts: Parts, memory: Any) -> tuple[Parts, Any]:
        scaled = {
            key: np.clip((parts[key] - mean) / std, -clip, clip).astype(np.float32)
            for key, (mean, std, clip) in self.scaling.items()
        }
        return parts | scaled, ()

    def agrees_with(self, other: "Normalize") -> bool:
        mine, theirs = self.scaling, other.scaling
        return mine.keys() == theirs.keys() and all(
            mine[key].shape == theirs[key].shape and np.allclose(mine[key], theirs[key], 1e-2, 1e-3)
            for key in mine
        )


@dataclasses.dataclass(frozen=True, eq=False)
class StackOnZeros(Stage):
    """`VecFrameStack`: the last `count` frames, oldest first, and zeros before the episode began.

    `axes` has 0 or -1 for each entry: the axis of one observation along which frames are joined.
    """

    count: int
    axes: Mapping[str, int]

    def __call__(self, parts: Parts, memory: Any) -> tuple[Parts, Any]:
        if memory is None:
            memory = self.arranged({key: np.zeros_like(part) for key, part in parts.items()})
        stacked = {}
        for key, part in parts.items():
            axis = self._axis(key)
            _, kept = np.split(memory[key], [part.shape[axis]], axis)
            stacked[key] = np.concatenate([kept, part], axis)
        return stacked, stacked

    def arranged(self, parts: Parts) -> Parts:
        return {k: np.concatenate([part] * self.count, self._axis(k)) for k, part in parts.items()}

    def _axis(self, key: str) -> int:
        return 1 if self.axes[key] == 0 else -1


@dataclasses.dataclass(frozen=True, eq=False)
class TransposeImages(Stage):
    """`VecTransposeImage`, on these entries."""

    keys: tuple[str, ...]

    def arranged(self, parts: Parts) -> Parts:
        return {
            k: np.moveaxis(part, -1, 1) if k in self.keys else part for k, part in parts.items()
        }


@dataclasses.dataclass(frozen=True, eq=False)
class ExtractEntry(Stage):
    """`VecExtractDictObs`."""

    key: str

    def arranged(self, parts: Parts) -> Parts:
        return {WHOLE: parts[self.key]} if self.key in parts else {}


def run_stages(stages: Sequence[Stage], obs: Any, memories: Any = None) -> tuple[Any, Any]:
    """Returns the network's input for a batch of observations, and the stages' next memories."""
    parts, after = parts_of(obs), []
    for stage, memory in zip(stages, memories or [None] * len(stages), strict=True):
        parts, memory = stage(parts, memory)
        after.append(memory)
    return joined(parts), tuple(after)


def normalization_after(stages: Sequence[Stage]) -> list[Normalize]:
    """Returns what is left of `stages` to do if a task has already arranged its observations so."""
    left: list[Normalize] = []
    for stage in stages:
        left = [Normalize(stage.arranged(one.scaling)) for one in left]
        left += [stage] if isinstance(stage, Normalize) else []
    return left


def stage_of(wrapper: Any) -> Stage | None:
    """Returns what a `VecEnvWrapper` does to observations; None for one that is not known."""
    from stable_baselines3.common import vec_env

    if isinstance(wrapper, vec_env.VecNormalize):
        return normalization_of(wrapper) or Stage()
    if isinstance(wrapper, vec_env.VecFrameStack):
        stack = wrapper.stacked_obs
        stacks = getattr(stack, "sub_stacked_observations", {WHOLE: stack})
        return StackOnZeros(stack.n_stack, {key: one.repeat_axis for key, one in stacks.items()})
    if isinstance(wrapper, vec_env.VecTransposeImage):
        keys = vars(wrapper).get("image_space_keys", [WHOLE])
        return TransposeImages(() if wrapper.skip else tuple(keys))
    if isinstance(wrapper, vec_env.VecExtractDictObs):
        return ExtractEntry(wrapper.key)
    watches = vec_env.VecMonitor | vec_env.VecCheckNan | vec_env.VecVideoRecorder
    return Stage() if isinstance(wrapper, watches) else None


def normalization_of(normalizer: Any) -> Normalize | None:
    """Takes a `VecNormalize`. One for rewards alone gives None."""
    if not normalizer.norm_obs:
        return None
    moments, settings = parts_of(normalizer.obs_rms), (normalizer.clip_obs, normalizer.epsilon)
    keys = [WHOLE] if WHOLE in moments else normalizer.norm_obs_keys
    return Normalize({k: scaling(moments[k].mean, moments[k].var, *settings) for k in keys})


def scaling(mean: Any, var: Any, clip: Any, epsilon: Any) -> np.ndarray:
    mean, var, clip = (np.asarray(value, float) for value in (mean, var, clip))
    return np.stack(np.broadcast_arrays(mean, np.sqrt(var + epsilon), clip))

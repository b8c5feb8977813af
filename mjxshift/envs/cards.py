"""A task card is RobustRLlib's YAML or JSON description of a task.

Its path, or its content as a mapping, works wherever a task's id does. It has these keys:

- `env_id`, `env_kwargs` and `max_episode_steps` give the task and its arguments, which those of the
  call override. `env_kwargs` may also hold the `engine` and the arguments for rendering.
- `score: {min, max}` gives the returns that score 0 and 100.
- `observation` says what a learner sees, after all shifts have acted. In it, `keys` joins those
  entries of a dict into one float32 vector, and `relative_goal` subtracts `observation[:3]` from
  `desired_goal`. `frames` stacks that many images with the channel first, and `gray` greys them.
- `dataset` is what an offline method learns from unless it is given another. It is a Minari id, or
  a path from the current folder.
- `name` and `binary_obs_dims` are not used.

An experiment card also works as a task. Its `task` is a task card, written inline or as a path from
a folder above the card. `evaluate` and `search` also take its `eval` as the grid. Only a benchmark
reads its algorithm and its `train.steps`.

The Pusher card's `xml_file: pusher_r.xml` names the model that `Pusher-v5s` has built in.
`CarRacing-v2` runs Gymnasium's `CarRacing-v3` with a warning, and the arguments that RobustRLlib
adds to it, such as `morphology_scale`, do not exist here.
"""

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import Space, spaces

from mjxshift.envs.shift_files import training_shifts
from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.files import PathLike
from mjxshift.wrappers.filter import Filter
from mjxshift.wrappers.standard_filters import CastObservation, FlattenObservation, StackFrames
from mjxshift.yaml_files import Document, read_yaml
from shifts.arguments import convert

_SUFFIXES = (".yaml", ".yml", ".json")
_CARD_KEYS = (
    "name",
    "env_id",
    "env_kwargs",
    "max_episode_steps",
    "score",
    "dataset",
    "binary_obs_dims",
    "observation",
)
_OBSERVATION_KEYS = ("keys", "relative_goal", "frames", "gray")
_LUMA = np.array([0.299, 0.587, 0.114])


class RelativeGoal(Filter):
    """Subtracts `observation[:3]`, a gripper's position, from `desired_goal`."""

    def observation(self, obs: Any) -> Any:
        return {**obs, "desired_goal": obs["desired_goal"] - obs["observation"][:3]}

    def transform_observation_space(self, space: Any) -> Space:
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        if "observation" not in parts or getattr(parts.get("desired_goal"), "shape", ()) != (3,):
            raise UsageError(
                "'relative_goal' needs a dict observation with 'observation' and a 'desired_goal' "
                f"of 3 numbers, not {space}."
            )
        return super().transform_observation_space(space)


@dataclasses.dataclass(frozen=True)
class ChannelsFirst(Filter):
    """Turns an image of (height, width, channels) into (channels, height, width).

    With `gray` an RGB image gets one channel, of its luma.
    """

    gray: bool = False

    def observation(self, obs: Any) -> Any:
        if self.gray:
            return (obs * _LUMA).sum(-1).astype(obs.dtype)[None]
        return jnp.moveaxis(obs, -1, 0)

    def transform_observation_space(self, space: Any) -> Space:
        shape = space.shape if isinstance(space, spaces.Box) else ()
        if len(shape) != 3 or (self.gray and shape[-1] != 3):
            kind = "an RGB image" if self.gray else "an image"
            raise UsageError(f"'frames' and 'gray' need {kind} as the observation, not {space}.")
        shape = (1 if self.gray else shape[2], *shape[:2])
        return spaces.Box(space.low.min(), space.high.max(), shape, space.dtype)


@dataclasses.dataclass(frozen=True)
class Card:
    """A task card, the task of an experiment card, or any other task with nothing beside it.

    Attributes:
        filters: what the card's `observation` stands for.
        experiment: the card as it was given, if it also names a grid under `eval`.
        names_training_shifts: whether it is an experiment card that lists shifts to train under.
        dataset: what an offline learner reads unless it is given another.
    """

    env_id: Any
    env_kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    engine: str = "auto"
    score_anchors: tuple[float, float] | None = None
    filters: Sequence[Filter] = ()
    experiment: PathLike | Mapping[str, Any] | None = None
    names_training_shifts: bool = False
    dataset: Any = None

    def with_task(self, task: Any) -> "Card":
        """Returns the card with `task` in place of its own, if one is given."""
        return dataclasses.replace(self, env_id=task or self.env_id)


def as_card(task: Any) -> Card:
    """Reads a card's path or content. Whatever else names a task becomes the `env_id`."""
    if isinstance(task, str | os.PathLike) and os.fspath(task).lower().endswith(_SUFFIXES):
        whole = read_yaml(task)
    elif isinstance(task, Mapping):
        whole = Document(task, "The task card")
    else:
        return task if isinstance(task, Card) else Card(task)
    card = whole.included("task") if "task" in _mapping(whole, "A task card") else whole
    entries = _mapping(card, "A task card", _CARD_KEYS)
    if "env_id" not in entries:
        raise card.error("a task card has an 'env_id', and an experiment card has a 'task'.")
    kwargs = _mapping(card["env_kwargs"], "'env_kwargs'") if "env_kwargs" in entries else {}
    if "max_episode_steps" in entries:
        kwargs["max_episode_steps"] = _typed(card, "max_episode_steps", int)
    engine = kwargs.pop("engine", "auto")
    return Card(
        entries["env_id"],
        kwargs,
        engine,
        _anchors(card["score"]) if "score" in entries else None,
        _observation_filters(card["observation"]) if "observation" in entries else (),
        task if "eval" in whole.value else None,
        any(listed.value for listed in training_shifts(whole).values()),
        entries.get("dataset"),
    )


def _anchors(score: Document) -> tuple[float, float]:
    if not {"min", "max"} <= set(_mapping(score, "'score'", ("min", "max"))):
        raise score.error("'score' needs both 'min' and 'max', the returns that score 0 and 100.")
    return _typed(score, "min", float), _typed(score, "max", float)


def _observation_filters(adapter: Document) -> list[Filter]:
    entries, filters = _mapping(adapter, "'observation'", _OBSERVATION_KEYS), list[Filter]()
    if "relative_goal" in entries and _typed(adapter, "relative_goal", bool):
        filters.append(RelativeGoal())
    if keys := entries.get("keys"):
        if not isinstance(keys, str | list | tuple):
            raise adapter["keys"].error(f"'keys' must be a list of names, not {keys!r}.")
        filters += [FlattenObservation(keys), CastObservation(np.float32)]
    gray = "gray" in entries and _typed(adapter, "gray", bool)
    frames = _typed(adapter, "frames", int) if "frames" in entries else 0
    if frames or gray:
        filters += [ChannelsFirst(gray), StackFrames(frames or 1, axis=0)]
    return filters


def _mapping(document: Document, what: str, known: tuple[str, ...] = ()) -> dict[str, Any]:
    """Returns the entries, leaving out those of the `known` keys that are null."""
    if not isinstance(document.value, Mapping):
        raise document.error(f"{what} must be a mapping, not {document.value!r}.")
    if not known:
        return dict(document.value)
    for key in document.value:
        if key not in known:
            message = f"{document[key].place}: {unknown_name('key', key, known)} It is ignored."
            warnings.warn(message, stacklevel=2)
    return {key: value for key, value in document.value.items() if value is not None}


def _typed(document: Document, key: str, kind: type) -> Any:
    with located(document[key].place):
        return convert(key, document.value[key], kind)

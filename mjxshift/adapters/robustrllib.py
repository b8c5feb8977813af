"""Environments from RobustRLlib's configuration files and task cards."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import gymnasium

from mjxshift.adapters.make import Shifts, make_robust
from mjxshift.adapters.render_modes import VIEW_ARGUMENTS
from mjxshift.envs.cards import recipe_from_card
from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.grids.read import card_part
from mjxshift.hosted.resets import ResampleAttributes
from mjxshift.tasks.registry import entries
from mjxshift.yaml_files import Document, read_yaml
from shifts import ShiftError, ShiftSpec
from shifts.errors import unknown_name
from shifts.spec import as_spec


@dataclasses.dataclass
class RobustConfig:
    """The arguments of `make_robust`."""

    env_id: str
    shifts: list[ShiftSpec] = dataclasses.field(default_factory=list)
    seed: int | None = None
    make_kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> "RobustConfig":
        return cls(**_read_config(Document(d, "The configuration")))

    def make(self) -> gymnasium.Env:
        return make_robust(self.env_id, self.shifts, self.seed, **self.make_kwargs)


def load_config(path: PathLike) -> RobustConfig:
    """Reads a YAML or JSON file with the keys `env_id`, `shifts`, `seed` and `make_kwargs`."""
    return RobustConfig(**_read_config(read_yaml(path)))


def make_env(
    task: PathLike | Mapping[str, Any],
    shifts: Shifts = None,
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    resample: Mapping[str, Any] | None = None,
) -> gymnasium.Env:
    """Returns the task of a card under `shifts`. `task` is the card, its path, or just an id.

    An experiment card gives its task. `env_kwargs` override the card's. `resample` maps attributes
    of a Gymnasium environment to `[low, high]`, from which each is drawn before every reset; such a
    task is hosted.
    """
    card = _read_card(task)
    if resample and isinstance(card.value, Mapping):
        env_id = str(card.value.get("env_id"))
        if env_id in entries() and env_id in gymnasium.registry:
            card = dataclasses.replace(card, value={**card.value, "env_id": f"gymnasium:{env_id}"})

    def recipe_for(**kwargs: Any) -> Any:
        recipe = recipe_from_card(card, kwargs)
        if not resample:
            return recipe
        if not recipe.hosted:
            raise UsageError(
                f"{recipe.name} has no Gymnasium class whose attributes 'resample' could set. "
                "Use a dynamics/uniform shift."
            )
        hosted = functools.partial(_resampled, recipe.task, resample, seed)
        return dataclasses.replace(recipe, task=hosted)

    stated = card.value.get("env_kwargs") if isinstance(card.value, Mapping) else None
    kwargs = dict(env_kwargs or {})
    if isinstance(stated, Mapping):
        # What is not the task's own has to pass through `make_robust`.
        outer = {k: v for k, v in stated.items() if k in ("engine", "render_mode", *VIEW_ARGUMENTS)}
        inner = {k: v for k, v in stated.items() if k not in outer}
        card = dataclasses.replace(card, value={**card.value, "env_kwargs": inner})
        kwargs = outer | kwargs
    if isinstance(card.value, Mapping):
        recipe_for.__name__ = str(card.value.get("env_id"))
    return make_robust(recipe_for, shifts, seed, **kwargs)


def _resampled(make: Any, ranges: Mapping[str, Any], seed: int | None) -> gymnasium.Env:
    return ResampleAttributes(make(), ranges, seed)


def _read_card(task: Any) -> Document:
    if not isinstance(task, str | os.PathLike):
        card = Document(task, "The task card")
    elif os.fspath(task).endswith((".yaml", ".yml", ".json")):
        card = read_yaml(task)
    else:
        card = Document({"env_id": os.fspath(task)}, "The task card")
    is_experiment = isinstance(card.value, Mapping) and "task" in card.value
    return card_part(card, "task") if is_experiment else card


def _read_config(config: Document) -> dict[str, Any]:
    kinds = {
        "env_id": (str, "an id, such as Hopper-v5"),
        "shifts": (list | tuple, "a list"),
        "seed": (int, "a whole number"),
        "make_kwargs": (Mapping, "a mapping"),
    }
    if not isinstance(config.value, Mapping):
        raise config.error(f"expected a mapping with the keys {', '.join(kinds)}.")
    given: dict[str, Any] = {}
    for key, value in config.value.items():
        if key not in kinds:
            raise config[key].error(unknown_name("key", key, kinds))
        if value is None:
            continue
        if not isinstance(value, kinds[key][0]):  # type: ignore[arg-type]
            raise config[key].error(f"{key!r} must be {kinds[key][1]}, not {value!r}.")
        given[key] = value
    if "env_id" not in given:
        raise config.error("'env_id' is missing; it names the task, such as Hopper-v5.")
    specs = []
    for position, shift in enumerate(given.get("shifts", ())):
        try:
            specs.append(as_spec(shift))
        except ShiftError as error:
            raise config["shifts"][position].error(f"shift {position + 1}: {error}") from None
    return given | {"shifts": specs}

"""Environments from RobustRLlib's configuration files and task cards."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium

from mjxshift.adapters.make import make_robust
from mjxshift.adapters.registration import has_gymnasium_original
from mjxshift.core.recipe import Recipe
from mjxshift.core.task import Task
from mjxshift.envs.cards import as_card
from mjxshift.envs.resolve import CardLike, resolve, with_types
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.files import PathLike
from mjxshift.hosted.resets import ResampleAttributes
from mjxshift.switch_words import holds_switch_words
from mjxshift.tasks.originals.ids import original_id
from mjxshift.yaml_files import Document, read_yaml
from shifts import ShiftSpec
from shifts.spec import as_spec


@dataclasses.dataclass
class RobustConfig:
    """The arguments of `make_robust`, as RobustRLlib's configuration files hold them.

    Attributes:
        env_id: the task.
        shifts: its list of shifts.
        seed: seeds the shifts that have no seed of their own.
        make_kwargs: any other arguments, such as `max_episode_steps`.
    """

    env_id: str
    shifts: list[ShiftSpec] = dataclasses.field(default_factory=list)
    seed: int | None = None
    make_kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> "RobustConfig":
        """Reads a mapping with the same keys as a configuration file."""
        return cls(**_read_config(Document(d, "The configuration")))

    def make(self) -> gymnasium.Env:
        """Returns the Gymnasium environment."""
        return make_robust(self.env_id, self.shifts, self.seed, **self.make_kwargs)


def load_config(path: PathLike) -> RobustConfig:
    """Reads a YAML or JSON file with the keys `env_id`, `shifts`, `seed` and `make_kwargs`."""
    return RobustConfig(**_read_config(read_yaml(path)))


def make_env(
    task: CardLike,
    shifts: ShiftsLike = None,
    seed: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    resample: Mapping[str, Any] | None = None,
) -> gymnasium.Env:
    """Returns the task of a card under `shifts`, as a Gymnasium environment.

    Args:
        task: a task card or an experiment card, its path, or just an id.
        shifts: a list of shifts, or their file.
        seed: seeds the shifts that have no seed of their own, and the draws of `resample`.
        env_kwargs: arguments of the task, which override the card's.
        resample: maps attributes of the Gymnasium class to `[low, high]`, as in `{"g": [5, 15]}`.
            Each is drawn from its range before every reset. The task then runs hosted, by
            Gymnasium's own code.
    """
    if not resample:
        return make_robust(task, shifts, seed, **(env_kwargs or {}))
    card = as_card(task)
    env_id = original_id(card.env_id) or card.env_id
    if has_gymnasium_original(env_id):
        env_id = f"gymnasium:{env_id}"
    # `resampled` hides the signature by which the words among the arguments are read.
    card, env_kwargs = with_types(card.with_task(env_id), env_kwargs or {})

    def resampled(**kwargs: Any) -> Recipe:
        recipe = resolve(env_id, kwargs)
        make = recipe.task
        if isinstance(make, Task):
            raise UsageError(
                f"{recipe.name} has no Gymnasium class whose attributes 'resample' could set. "
                "Use a dynamics/uniform shift."
            )
        return dataclasses.replace(recipe, task=lambda: ResampleAttributes(make(), resample, seed))

    resampled.__name__ = str(env_id)
    return make_robust(card.with_task(resampled), shifts, seed, **env_kwargs)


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
    if holds_switch_words(given.get("make_kwargs")):
        given["make_kwargs"] = with_types(as_card(given["env_id"]), given["make_kwargs"])[1]
    specs = []
    for position, shift in enumerate(given.get("shifts", ())):
        with located(f"{config['shifts'][position].place}: shift {position + 1}"):
            specs.append(as_spec(shift))
    return given | {"shifts": specs}

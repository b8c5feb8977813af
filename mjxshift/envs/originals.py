"""Decides whether an id runs as the native task or as its suite's own environment."""

import contextlib
import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from mjxshift.core.recipe import Recipe
from mjxshift.envs.cards import Card
from mjxshift.envs.resolve import resolve_with_view
from mjxshift.errors import UsageError
from mjxshift.hosted.resets import GivenState
from mjxshift.physics.selection import HOSTED
from mjxshift.tasks.originals.ids import original_id, was_hosted

Standing = Literal["first", "if needed", "never"]


def native_or_original(
    card: Card,
    arguments: Mapping[str, Any],
    transforms: Sequence[Any],
    engine: str,
    draws: bool,
    original: Standing,
) -> tuple[Recipe, dict[str, Any]]:
    """Returns what `resolve_with_view` does.

    An id that was once hosted still is wherever a program may depend on that. The original comes
    first for one Gymnasium environment, since no compiled task can stand in for the attributes
    and methods of its class. It is needed for a transform or an argument that only it takes.
    """
    task = card.env_id
    if engine == HOSTED and original_id(task):
        return _original(card, arguments, draws)
    if engine != "auto" or original == "never" or not was_hosted(task):
        return resolve_with_view(card, arguments, draws)
    if original == "first" or not all(hasattr(transform, "wrap") for transform in transforms):
        try:
            return _original(card, arguments, draws)
        except UsageError:
            # The native task has arguments that its original lacks.
            with contextlib.suppress(UsageError):
                return resolve_with_view(card, arguments, draws)
            raise
    try:
        return resolve_with_view(card, arguments, draws)
    except UsageError as refusal:
        with contextlib.suppress(UsageError):
            found = _original(card, arguments, draws)
            warnings.warn(
                f"{original_id(task)} runs instead of the native task, one episode at a time and "
                f"with other starts for the same seeds. Name that to silence this. {refusal}",
                stacklevel=2,
            )
            return found
        raise


def _original(
    card: Card, arguments: Mapping[str, Any], draws: bool
) -> tuple[Recipe, dict[str, Any]]:
    """It keeps the name that was asked for, which stored runs and policies hold."""
    recipe, view = resolve_with_view(card.with_task(original_id(card.env_id)), arguments, draws)
    make: Any = recipe.task
    return dataclasses.replace(recipe, name=card.env_id, task=lambda: GivenState(make())), view

"""Builds what a movement-primitive id stands for."""

from collections.abc import Mapping
from typing import Any

from mjxshift.core.recipe import Recipe
from mjxshift.envs.resolve import resolve
from mjxshift.wrappers.black_box.config import take_layers
from mjxshift.wrappers.black_box.transform import BlackBox


def primitive_task(variant: Mapping[str, Any], **kwargs: Any) -> Recipe:
    """`kwargs` holds configuration dictionaries, and the arguments of the step-based task."""
    layers = (*variant["layers"], *take_layers(kwargs))
    black_box = BlackBox(variant["mp_wrapper"], variant["mp_type"], *layers)
    return resolve(variant["base_id"], kwargs).with_transforms(black_box)

"""What an edit by hand changes in a compiled environment."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.core.env import Env
from mjxshift.physics.engine import model_digest
from shifts import Writes
from shifts.model.fields import get_field


def can_replace(old: Env, new: Env, is_running: bool) -> bool:
    """Whether both have the same model and spaces and, for a running episode, the same state."""

    def build(env: Env) -> Any:
        state = jax.eval_shape(env.reset, jax.random.key(0)) if is_running else ()
        constants = jax.tree.map(lambda part: np.asarray(part).tolist(), dict(env.task.constants()))
        model = env.mj_model and model_digest(env.mj_model)
        shapes = [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(state)]
        return env.observation_space, env.action_space, constants, model, shapes

    return build(old) == build(new)


def departures(nominal: Any, fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    masks = {path: value != np.asarray(get_field(nominal, path)) for path, value in fields.items()}
    return {path: np.asarray(mask) for path, mask in masks.items() if mask.any()}


def element_count(writes: Writes) -> int:
    return sum(int(mask.sum()) for mask in (*writes.model.values(), *writes.data.values()))

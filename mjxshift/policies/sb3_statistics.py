"""A Stable-Baselines3 model or checkpoint is checked for missing observation statistics.

You get a warning if it was trained under `VecNormalize` and the statistics are missing or new, or
if it was trained without one and one is given. A trained PPO or A2C model always shows that it had
a `VecNormalize`. An off-policy model shows it only if its observations were float64, or if the last
normalised one left their bounds. Where it cannot be told, the import commands say so in place of
"Its actions match", but the Python functions say nothing. A trained `policy` whose model no longer
exists shows nothing either, and gives a warning.

RobustRLlib saves the statistics in the model, as an attribute `obs_normalization` with `mean`,
`var`, `clip` and `epsilon`. They are applied. If a `VecNormalize` is given too, it is applied
instead, with a warning if the two differ.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.sb3_pipeline import WHOLE, Normalize, normalization_of, parts_of, scaling

Record = Mapping[str, Any]
"""A model's attributes, or the data of its checkpoint, which are the same."""


def choose_statistics(record: Record, normalizer: Any, remedy: str) -> tuple[Normalize | None, str]:
    """Returns the normalisation to apply, and what speaks against it, if anything does.

    `normalizer` is the `VecNormalize` that came with the model, or None. `remedy` says how to
    give one.
    """
    recorded = recorded_statistics(record)
    given = None if normalizer is None else normalization_of(normalizer)
    is_trained = record.get("num_timesteps", 0) > 0
    is_blank = given is not None and all(m.count < 1 for m in parts_of(normalizer.obs_rms).values())
    if recorded is not None and (given is None or is_blank):
        return recorded, ""
    if normalizer is None and shows_normalization(record):
        problem = (
            "The model was trained under VecNormalize, but its statistics are missing. If that "
            f"normalised the observations, the policy now acts on wrong ones. {remedy}"
        )
    elif given is None:
        return None, ""
    elif not is_blank and shows_normalization(record) is False:
        problem = (
            "The model was trained without VecNormalize, yet one comes with it and is applied. "
            "Leave it out."
        )
    elif is_trained and is_blank and not any(map(_is_set, given.scaling.values())):
        problem = f"The model's VecNormalize is a new one, without the statistics. {remedy}"
    elif recorded is not None and not recorded.agrees_with(given):
        problem = (
            "The model's `obs_normalization` differs from its VecNormalize, which is the one "
            "applied. To apply the other, leave the VecNormalize out."
        )
    else:
        problem = ""
    return given, problem


def recorded_statistics(record: Record) -> Normalize | None:
    """RobustRLlib keeps them in the model, as `obs_normalization`."""
    stored = record.get("obs_normalization")
    if not stored:
        return None
    shape = record["observation_space"].shape
    try:
        found = scaling(*(stored[name] for name in ("mean", "var", "clip", "epsilon")))
        return Normalize({WHOLE: np.stack([np.broadcast_to(row, shape) for row in found])})
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            "The model's `obs_normalization` must map mean, var, clip and epsilon to numbers for "
            f"observations of the shape {shape} ({error!r})."
        ) from error


def shows_normalization(record: Record) -> bool | None:
    """Whether the last observations of its training show a `VecNormalize`; None if they cannot.

    An on-policy model keeps an original observation only under one. An off-policy model always
    does: under one it is the last observation before normalising, and otherwise the one before.
    """
    original, last = record.get("_last_original_obs"), record.get("_last_obs")
    if original is None:
        return False if record.get("num_timesteps", 0) > 0 else None
    on_policy = "buffer_size" not in record
    if last is None:
        return on_policy or None
    originals, spaces = parts_of(original), parts_of(record["observation_space"])
    if originals.keys() != spaces.keys():
        return True
    signs = {_sign(originals[key], part, spaces[key]) for key, part in parts_of(last).items()}
    if True in signs or signs == {False}:
        return True in signs
    return on_policy or None


def _sign(original: np.ndarray, last: np.ndarray, space: gymnasium.Space) -> bool | None:
    if not isinstance(space, gymnasium.spaces.Box):
        return False
    if original.shape != last.shape:
        return None
    # Normalising gives float32, whatever it is given.
    if last.dtype != np.float32 or np.array_equal(original, last):
        return False
    inside = [((part >= space.low) & (part <= space.high)).all() for part in (original, last)]
    return True if original.dtype != last.dtype or inside == [True, False] else None


def _is_set(scaled: np.ndarray) -> bool:
    """Statistics that were copied in by hand have no count, but are not those of a new one."""
    mean, std, _ = scaled
    return bool(mean.any() or not np.allclose(std, 1, atol=1e-3))

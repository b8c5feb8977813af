"""Chooses and creates an engine."""

import warnings
from collections.abc import Collection

import jax

from mjxshift.errors import UsageError
from mjxshift.physics.engine import Engine, EngineCheckError, UnsupportedModel
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.mjx_engine import MjxEngine
from mjxshift.physics.mujoco_engine import MujocoEngine
from mjxshift.physics.pytrees import DERIVED_FIELDS, Pytrees
from shifts.errors import unknown_name
from shifts.fields import Writes

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (FusedEngine, MujocoEngine, MjxEngine)
}


class EngineFallback(UserWarning):
    """`auto` could not take the fastest engine. The message names the features in the way."""


def check_engine_name(name: str) -> None:
    if name not in ("auto", *ENGINES):
        raise UsageError(unknown_name("engine", name, ["auto", *ENGINES]))


def create_engine(
    name: str, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()
) -> Engine:
    """`auto` takes `fused` where it can, else `mjx` on an accelerator if it can, else `mujoco`."""
    check_engine_name(name)
    if name != "auto":
        return ENGINES[name](pytrees, varying, outputs)
    preferred = [FusedEngine] if jax.default_backend() == "cpu" else [FusedEngine, MjxEngine]
    reasons = []
    for kind in preferred:
        try:
            engine: Engine = kind(pytrees, varying, outputs)
            break
        except UnsupportedModel as refusal:
            reasons.append(f"The {kind.name} engine does not cover {', '.join(refusal.features)}.")
        except EngineCheckError as failure:
            reasons.append(str(failure))
    else:
        engine = MujocoEngine(pytrees, varying, outputs)
    # Where nothing moves, no engine is faster than another.
    if reasons and pytrees.mj_model.nv:
        remedy = f"Using the {engine.name} engine; ask for it by name to silence this."
        warnings.warn(" ".join([*reasons, remedy]), EngineFallback, stacklevel=2)
    return engine


def full_forward(engine: Engine) -> Engine:
    """Returns an engine for the same model whose `forward` fills in every derived field."""
    general = MjxEngine if isinstance(engine, MjxEngine) else MujocoEngine
    return general(engine.pytrees, engine.varying, DERIVED_FIELDS)

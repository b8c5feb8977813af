"""Chooses and creates an engine."""

import logging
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

_log = logging.getLogger(__name__)


def check_engine_name(name: str) -> None:
    if name not in ("auto", *ENGINES):
        raise UsageError(unknown_name("engine", name, ["auto", *ENGINES]))


def create_engine(
    name: str, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()
) -> Engine:
    """`auto` takes `fused` where it can, else `mujoco` on a CPU and `mjx` on an accelerator."""
    check_engine_name(name)
    if name != "auto":
        return ENGINES[name](pytrees, varying, outputs)
    general = MujocoEngine if jax.default_backend() == "cpu" else MjxEngine
    try:
        return FusedEngine(pytrees, varying, outputs)
    except UnsupportedModel as refusal:
        _log.info("Using %s: fused does not cover %s.", general.name, ", ".join(refusal.features))
    except EngineCheckError as failure:
        warnings.warn(f"{failure} Using the {general.name} engine instead.", stacklevel=2)
    return general(pytrees, varying, outputs)


def full_forward(engine: Engine) -> Engine:
    """Returns an engine for the same model whose `forward` fills in every derived field."""
    general = MjxEngine if isinstance(engine, MjxEngine) else MujocoEngine
    return general(engine.pytrees, engine.varying, DERIVED_FIELDS)

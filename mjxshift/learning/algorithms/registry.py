"""The table of algorithms, and which of them fit a task."""

import dataclasses
import inspect
from typing import Any

import gymnasium

from mjxshift.errors import UsageError, unknown_name
from mjxshift.learning.learner import Learner
from mjxshift.references import import_reference, is_reference

AlgoLike = str | type[Learner]

# `auto` takes the first that fits.
_GENERAL = {
    "episodic": "mjxshift.learning.algorithms.episodic:Episodic",
    "ppo": "mjxshift.learning.algorithms.ppo:Ppo",
    "sac": "mjxshift.learning.algorithms.sac:Sac",
    "dqn": "mjxshift.learning.algorithms.dqn:Dqn",
    "cmaes": "mjxshift.learning.algorithms.cmaes:CmaEs",
    "bc": "mjxshift.learning.algorithms.imitation:Cloning",
    "dagger": "mjxshift.learning.algorithms.imitation:Dagger",
}
_ROBUST = {
    "rarl": "mjxshift.learning.methods.rarl:Rarl",
    "atla": "mjxshift.learning.methods.atla:Atla",
    "atla_sa": "mjxshift.learning.methods.atla_sa:AtlaSa",
    "action_robust": "mjxshift.learning.methods.action_robust:ActionRobust",
    "rsc": "mjxshift.learning.methods.rsc:Rsc",
    "epopt": "mjxshift.learning.methods.epopt:EpOpt",
    "adr": "mjxshift.learning.methods.adr:Adr",
    "plr": "mjxshift.learning.methods.plr:Plr",
    "ppo_lagrangian": "mjxshift.learning.methods.ppo_lagrangian:PpoLagrangian",
}
OFFLINE = {
    "iql": "mjxshift.learning.offline.iql:Iql",
    "td3_bc": "mjxshift.learning.offline.td3_bc:Td3Bc",
    "rorl": "mjxshift.learning.offline.rorl:Rorl",
    "atla_iql": "mjxshift.learning.offline.atla_iql:AtlaIql",
    "offline_bc": "mjxshift.learning.offline.cloning:OfflineCloning",
}
ALGORITHMS = _GENERAL | _ROBUST | OFFLINE
_NAMES = {reference: name for name, reference in ALGORITHMS.items()}
_SPELLINGS = {"cma_es": "cmaes", "cma": "cmaes", "td3bc": "td3_bc", "td3+bc": "td3_bc"}
_WITH_DATASET = {"auto": "iql", "bc": "offline_bc"}


def named_algorithm(algo: AlgoLike, has_dataset: bool = False) -> type[Learner] | None:
    """Takes a name in the table, a class or its `module:Class`. `auto` may give None."""
    if not isinstance(algo, str):
        return _checked(algo)
    if is_reference(algo):
        return _checked(import_reference(algo))
    name = algo.lower().replace("-", "_")
    name = _SPELLINGS.get(name, name)
    name = _WITH_DATASET.get(name, name) if has_dataset else name
    if name not in ("auto", *ALGORITHMS):
        remedy = "A learner of your own is named as module:Class."
        raise UsageError(f"{unknown_name('algorithm', algo, ['auto', *ALGORITHMS])} {remedy}")
    return None if name == "auto" else import_reference(ALGORITHMS[name])


def name_of(kind: type) -> str:
    reference = f"{kind.__module__}:{kind.__qualname__}"
    return _NAMES.get(reference, reference)


def is_built_in(kind: type) -> bool:
    return name_of(kind) in ALGORITHMS


def built_in_bases(kind: type[Learner]) -> dict[str, Any]:
    """Returns the classes of the table that `kind` is or derives from, the most general first."""
    return {name_of(base): base for base in kind.__mro__[::-1] if is_built_in(base)}


def fitting_algorithm(kind: type[Learner] | None, env: Any) -> type[Learner]:
    """Returns `kind`, or without one the first that fits `env`; or says which fit instead."""
    reason = "finds no algorithm" if kind is None else _unsupported_reason(kind, env)
    if kind is not None and reason is None:
        return kind
    general = map(import_reference, _GENERAL.values())
    fitting = (other for other in general if _unsupported_reason(other, env) is None)
    if kind is None and (first := next(fitting, None)):
        return first
    name = "auto" if kind is None else name_of(kind)
    remedies = [f"These fit: {names}."] if (names := ", ".join(map(name_of, fitting))) else []
    if name == "dqn":
        remedies.append("--discretize N, or an ActionDiscretizer, makes the actions discrete.")
    found = f"{name} {reason}; this task's action space is {env.action_space}."
    raise UsageError(" ".join([found, *remedies]))


def _unsupported_reason(kind: type[Learner], env: Any) -> str | None:
    if isinstance(env, gymnasium.Env) and not kind.takes_hosted:
        return "needs a native task, and this one is hosted"
    return kind.unsupported_reason(env)


def _checked(kind: Any) -> type[Learner]:
    if not (isinstance(kind, type) and issubclass(kind, Learner)):
        raise UsageError(
            f"An algorithm is a name, or a subclass of mjxshift.Learner, Ppo or Sac, not {kind!r}."
        )
    if inspect.isabstract(kind):
        lacking = ", ".join(sorted(kind.__abstractmethods__))
        raise UsageError(f"The learner {kind.__name__} must define {lacking}.")
    settings = kind.settings_type
    if set(inspect.get_annotations(settings)) - {f.name for f in dataclasses.fields(settings)}:
        raise UsageError(
            f"{settings.__name__} adds hyperparameters, so it needs the decorator "
            "@dataclasses.dataclass(frozen=True, kw_only=True)."
        )
    return kind

"""The table of algorithms, and how a task and hyperparameters become a learner."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from mjxshift.core.env import wrapper_chain
from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.learning.learner import Learner
from mjxshift.references import import_reference
from mjxshift.wrappers.black_box.native import BlackBoxEnv
from shifts.arguments import convert, read_arguments

# `auto` takes the first that fits.
ALGORITHMS = {
    "episodic": "mjxshift.learning.algorithms.episodic:Episodic",
    "ppo": "mjxshift.learning.algorithms.ppo:Ppo",
    "sac": "mjxshift.learning.algorithms.sac:Sac",
    "dqn": "mjxshift.learning.algorithms.dqn:Dqn",
    "cmaes": "mjxshift.learning.algorithms.cmaes:CmaEs",
    "bc": "mjxshift.learning.algorithms.imitation:Cloning",
    "dagger": "mjxshift.learning.algorithms.imitation:Dagger",
}
_SPELLINGS = {"cma-es": "cmaes", "cma_es": "cmaes", "cma": "cmaes"}


def fitting_algorithm(algo: str, env: Any) -> str:
    """Returns the algorithm's name in the table, or says which ones fit `env` instead."""
    name = _SPELLINGS.get(str(algo).lower(), str(algo).lower())
    if name not in ("auto", *ALGORITHMS):
        raise UsageError(unknown_name("algorithm", algo, ["auto", *ALGORITHMS]))
    reason = "finds no algorithm" if name == "auto" else _unsupported_reason(name, env)
    if reason is None:
        return name
    fitting = (other for other in ALGORITHMS if _unsupported_reason(other, env) is None)
    if name == "auto" and (first := next(fitting, None)):
        return first
    remedies = [f"These fit: {names}."] if (names := ", ".join(fitting)) else []
    if isinstance(env, gymnasium.Env):
        remedies.append("On a hosted task, only a movement primitive can be searched for.")
    elif name == "dqn":
        remedies.append("--discretize N, or an ActionDiscretizer, makes the actions discrete.")
    found = f"{name} {reason}; this task's action space is {env.action_space}."
    raise UsageError(" ".join([found, *remedies]))


def learner_for(env: Any, algo: str, steps: Any, hyperparameters: Mapping[str, Any]) -> Learner:
    kind = import_reference(ALGORITHMS[algo])
    defaults = kind.defaults(env) | _task_defaults(env, algo, kind.settings_type)
    default_steps = defaults.pop("steps")
    with located(algo):
        steps = convert("steps", default_steps if steps is None else steps, int)
        given = read_arguments(kind.settings_type, hyperparameters, "hyperparameter")
    if steps < 1:
        raise UsageError(f"'steps' must be at least 1, not {steps}.")
    return kind(env, steps, kind.settings_type(**defaults | given))


def _task_defaults(env: Any, algo: str, settings_type: Any) -> dict[str, Any]:
    if isinstance(env, gymnasium.Env):
        return {}
    boxes = (layer for layer in wrapper_chain(env) if isinstance(layer, BlackBoxEnv))
    primitive = next((type(box.generator).__name__ for box in boxes), None)
    stated = dict(env.task.training_defaults(algo, primitive))
    steps = {"steps": stated.pop("steps")} if "steps" in stated else {}
    with located(f"{type(env.task).__name__}.training_defaults"):
        return steps | read_arguments(settings_type, stated, "hyperparameter")


def _unsupported_reason(algo: str, env: Any) -> str | None:
    kind = import_reference(ALGORITHMS[algo])
    if isinstance(env, gymnasium.Env) and not kind.takes_hosted:
        return "needs a native task, and this one is hosted"
    return kind.unsupported_reason(env)

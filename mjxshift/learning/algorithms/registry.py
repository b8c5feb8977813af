"""The table of algorithms, and how a task and hyperparameters become a learner."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium

from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.errors import UsageError
from mjxshift.learning.learner import Learner
from mjxshift.learning.problems import Problem
from mjxshift.references import import_reference
from shifts import ShiftError
from shifts.arguments import convert, read_arguments
from shifts.errors import unknown_name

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


def learner(
    task_id: TaskLike,
    algo: str = "ppo",
    shifts: ShiftsLike = (),
    steps: int | None = None,
    *,
    transforms: Iterable[Any] = (),
    start: Mapping[str, Any] | None = None,
    task_kwargs: Mapping[str, Any] | None = None,
    engine: str = "auto",
    **hyperparameters: Any,
) -> Learner:
    """Returns the training of `train` as a pure function: `policy, progress = learner(key)`.

    It can be jitted, and vmapped over keys. `init`, `update` and `policy` are its parts.
    """
    env = Problem(task_id, shifts, transforms, start, task_kwargs, engine).env
    return learner_for(env, fitting_algorithm(algo, env), steps, hyperparameters)


def fitting_algorithm(algo: str, env: Any) -> str:
    """Returns the algorithm's name in the table, or says which ones fit `env` instead."""
    name = _SPELLINGS.get(str(algo).lower(), str(algo).lower())
    if name not in ("auto", *ALGORITHMS):
        raise UsageError(unknown_name("algorithm", algo, ["auto", *ALGORITHMS]))
    objection = "finds no algorithm" if name == "auto" else _objection(name, env)
    if objection is None:
        return name
    fitting = (other for other in ALGORITHMS if _objection(other, env) is None)
    if name == "auto" and (first := next(fitting, None)):
        return first
    remedies = [f"These fit: {names}."] if (names := ", ".join(fitting)) else []
    if isinstance(env, gymnasium.Env):
        remedies.append("On a hosted task, only a movement primitive can be searched for.")
    elif name == "dqn":
        remedies.append("--discretize N, or an ActionDiscretizer, makes the actions discrete.")
    found = f"{name} {objection}; this task's action space is {env.action_space}."
    raise UsageError(" ".join([found, *remedies]))


def learner_for(env: Any, algo: str, steps: Any, hyperparameters: Mapping[str, Any]) -> Learner:
    kind = import_reference(ALGORITHMS[algo])
    defaults = kind.defaults(env)
    default_steps = defaults.pop("steps")
    try:
        steps = convert("steps", default_steps if steps is None else steps, int)
        given = read_arguments(kind.settings_type, hyperparameters, "hyperparameter")
    except ShiftError as error:
        raise UsageError(f"{algo}: {error}") from None
    if steps < 1:
        raise UsageError(f"'steps' must be at least 1, not {steps}.")
    return kind(env, steps, kind.settings_type(**defaults | given))


def _objection(algo: str, env: Any) -> str | None:
    kind = import_reference(ALGORITHMS[algo])
    if isinstance(env, gymnasium.Env) and not kind.takes_hosted:
        return "needs a native task, and this one is hosted"
    return kind.objection(env)

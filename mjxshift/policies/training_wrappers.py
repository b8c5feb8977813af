"""Finds wrappers that a policy was trained under, and that a task lacks."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import gymnasium
from gymnasium import wrappers

from mjxshift.core.env import wrapper_chain
from mjxshift.references import is_instance
from mjxshift.wrappers import standard_filters as filters
from mjxshift.wrappers.filter import FilteredEnv, HostedFilter


class Alteration(NamedTuple):
    """A wrapper or a filter that changes what a policy sees or does."""

    name: str
    of: Literal["observations", "actions", "both"]
    is_filter: bool = False


_KINDS: dict[type, Any] = {
    gymnasium.ObservationWrapper: "observations",
    wrappers.FrameStackObservation: "observations",
    gymnasium.ActionWrapper: "actions",
    wrappers.MaxAndSkipObservation: "both",
    wrappers.AtariPreprocessing: "both",
}
# They change no number, or else a space, whose own check then says more.
_HARMLESS = (
    *(wrappers.ClipAction, wrappers.RescaleAction),
    *(wrappers.DtypeObservation, wrappers.FlattenObservation),
    *(filters.ClipAction, filters.RescaleAction, filters.CastAction),
    *(filters.CastObservation, filters.FlattenObservation),
)


def alterations_of(vector_env: Any) -> list[Alteration]:
    """Takes the innermost of Stable-Baselines3's vector environments, or None."""
    if is_instance(vector_env, "stable_baselines3.common.vec_env:DummyVecEnv"):
        return _alterations(vector_env.envs[0])
    is_remote = is_instance(vector_env, "stable_baselines3.common.vec_env:SubprocVecEnv")
    if not is_remote or vector_env.closed or vector_env.waiting:
        return []

    # Another process says only whether it has a wrapper of a given class.
    def has(kind: type) -> bool:
        return vector_env.env_is_wrapped(kind, 0)[0]

    known = {getattr(wrappers, name): name for name in wrappers.__all__ if name in vars(wrappers)}
    found = []
    for base, of in _KINDS.items():
        kinds = [k for k in known if isinstance(k, type) and issubclass(k, base) and has(k)]
        kinds = [k for k in kinds if not any(k in other.__mro__[1:] for other in kinds)]
        kinds = kinds or [base] * has(base)
        found += [Alteration(k.__name__, of) for k in kinds if not issubclass(k, _HARMLESS)]
    return found


def check_alterations(trained: Sequence[Alteration], env: Any) -> None:
    """Warns of those that `env` lacks. A filter of the user's is trusted to stand in for one."""
    if not trained:
        return
    names = {base.__name__ for layer in wrapper_chain(env) for base in type(layer).__mro__}
    filtered = {one.of for one in _alterations(env) if one.is_filter}
    missing = [
        one.name
        for one in trained
        if not (one.name in names or filtered & {one.of, "both"} or (filtered and one.of == "both"))
    ]
    if missing:
        warnings.warn(
            f"The model's environment has {', '.join(missing)}, which may change observations or "
            "actions and which this task lacks. Do the same with `transforms=[...]`, or give the "
            "wrapped environment as the task.",
            stacklevel=2,
        )


def _alterations(env: Any) -> list[Alteration]:
    layers = wrapper_chain(env)
    # The Gymnasium adapter of a native task keeps its transforms in the pure environment.
    layers += wrapper_chain(vars(layers[-1]).get("pure"))
    found = []
    for layer in layers:
        if isinstance(layer, FilteredEnv | HostedFilter):
            hooks = layer.hooks
            sees, acts = hooks.filters_observations, hooks.filters_actions
            if (sees or acts) and not isinstance(hooks, _HARMLESS):
                of: Any = "both" if sees and acts else "observations" if sees else "actions"
                found.append(Alteration(type(hooks).__name__, of, is_filter=True))
        elif not isinstance(layer, _HARMLESS):
            name = type(layer).__name__
            found += [Alteration(name, of) for k, of in _KINDS.items() if isinstance(layer, k)]
    return found

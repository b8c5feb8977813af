"""What an environment needs of the physics and what it keeps, found by tracing it without any."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from mjxshift.errors import UsageError, described
from mjxshift.physics.pytrees import DERIVED_FIELDS, INPUT_FIELDS, STATE_FIELDS, Pytrees
from mjxshift.tasks.playground.bridge import refuse, run_bridged
from shifts.draws import KEY_SHAPE
from shifts.model.fields import get_fields, set_fields

GIVEN_FIELDS = (*STATE_FIELDS, *INPUT_FIELDS)
_KEPT = ("obs", "reward", "done", "metrics", "info")


def kept_of(state: Any) -> dict[str, Any]:
    """Returns all of Playground's `State` but its `data`."""
    return {name: getattr(state, name) for name in _KEPT}


@dataclasses.dataclass(frozen=True)
class Survey:
    """The facts about one environment.

    Attributes:
        blank: what `make_data` returns, whose derived fields are zero.
        reads: the derived fields of the data on which anything depends.
        writes, driven: the fields of the state and the inputs that it sets at all, and in a step.
        calls: the physics steps of each call that one of its steps makes.
        kept: a shape and a dtype for each leaf, which hold what both `reset` and `step` put there.
        kind: the class of its state.
    """

    blank: Any
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    driven: tuple[str, ...]
    calls: tuple[int, ...]
    kept: dict[str, Any]
    kind: type


class _Probe:
    """Returns `computed` in place of whatever the physics computes, and notes what it is given."""

    def __init__(self, blank: Any, computed: dict[str, Any]) -> None:
        self._blank, self._computed = blank, computed
        self.given: list[Any] = []
        self.calls: list[Any] = []
        self.begins_anew = False

    def blank(self) -> Any:
        self.begins_anew = True
        return self._blank

    def step(self, data: Any, steps: Any) -> Any:
        self.calls.append(steps)
        self.given.append(data)
        return self.forward(data)

    def forward(self, data: Any) -> Any:
        return set_fields(self._blank, get_fields(data, GIVEN_FIELDS) | self._computed)


def survey(env: Any, pytrees: Pytrees) -> Survey:
    with jax.ensure_compile_time_eval():
        derived = get_fields(pytrees.data, DERIVED_FIELDS)
        blank = set_fields(pytrees.data, jax.tree.map(jnp.zeros_like, derived))
    found: dict[str, Any] = {}

    def trace(computed: dict[str, Any], given: dict[str, Any], key: Any, action: Any) -> Any:
        first, later = _Probe(blank, computed), _Probe(blank, computed)
        begun = run_bridged(env, pytrees.model, first, lambda env: env.reset(key))
        _check_state(env, begun)
        # Its step changes the dicts of its state in place.
        before = jax.tree.map(jnp.asarray, kept_of(begun))
        data = set_fields(blank, given | computed)
        after = run_bridged(
            env, pytrees.model, later, lambda env: env.step(begun.replace(data=data), action)
        )
        _check_state(env, after)
        made, stepped = [*first.given, begun.data], [*later.given, after.data]
        driven = _written(data, stepped)
        found.update(
            writes=tuple(sorted({*_written(blank, made), *driven})),
            driven=driven,
            calls=_counts(env, later),
            kept=_common_types(env, before, kept_of(after)),
            kind=type(begun),
        )
        return before, kept_of(after), [get_fields(one, GIVEN_FIELDS) for one in made + stepped]

    computed = derived | {"_impl": blank._impl}
    action = jax.ShapeDtypeStruct((env.action_size,), jnp.result_type(float))
    try:
        closed = jax.make_jaxpr(trace)(computed, get_fields(blank, GIVEN_FIELDS), KEY_SHAPE, action)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{type(env).__name__} fails under `jit`: {described(error)}") from error
    # A `cond` or a `tree.map` over the whole state touches many fields that nothing comes of.
    _, used = dce_jaxpr(closed.jaxpr, [True] * len(closed.jaxpr.outvars))
    paths = [path for path, _ in jax.tree.leaves_with_path(computed)]
    names = {_dotted(path) for path, is_used in zip(paths, used, strict=False) if is_used}
    if private := sorted(names.difference(DERIVED_FIELDS)):
        refuse(
            env,
            f"reads `data.{private[0]}`, which belongs to MJX's own solver. Read a sensor "
            "instead, such as `contact`, `force` or `subtreelinvel`",
        )
    return Survey(blank, tuple(sorted(names)), **found)


def _written(before: Any, versions: list[Any]) -> tuple[str, ...]:
    return tuple(
        name
        for name, nominal in get_fields(before, GIVEN_FIELDS).items()
        if nominal.size and any(getattr(data, name) is not nominal for data in versions)
    )


def _check_state(env: Any, state: Any) -> None:
    names = {field.name for field in dataclasses.fields(state)}
    if names != {"data", *_KEPT}:
        refuse(env, f"has a state of {sorted(names)}, and not Playground's `State`")
    if jnp.ndim(state.reward) or jnp.ndim(state.done):
        refuse(env, "runs a batch of episodes. Give the environment without its training wrappers")


def _counts(env: Any, probe: _Probe) -> tuple[int, ...]:
    calls = probe.calls
    if probe.begins_anew and len(calls) > 1:
        refuse(env, "resets and settles itself in its `step`. Return `done`, and leave that out")
    if not calls or any(isinstance(steps, jax.core.Tracer) for steps in calls):
        refuse(env, "takes no fixed number of physics steps in its `step`")
    return tuple(map(int, calls))


def _common_types(env: Any, begun: dict[str, Any], stepped: dict[str, Any]) -> dict[str, Any]:
    first, second = (
        {_dotted(path): jnp.shape(x) for path, x in jax.tree.leaves_with_path(kept)}
        for kept in (begun, stepped)
    )
    if unlike := sorted(first.items() ^ second.items()):
        refuse(env, f"does not give `{unlike[0][0]}` one shape in both `reset` and `step`")
    return jax.tree.map(
        lambda x, y: jax.ShapeDtypeStruct(x.shape, jnp.result_type(x, y)), begun, stepped
    )


def _dotted(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")

"""Turns a policy that is JAX code into one that is a graph, and checks that against it."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.policy import Policy, check_memory
from mjxshift.policies.probes import actions_on, check_same, probes
from mjxshift.policies.tracing.builder import TYPE_CODES, Builder, NoOperator, narrowed
from mjxshift.policies.tracing.interpreter import in_full, interpret
from shifts.draws import KEY_SHAPE

ONE_ARRAY = "obs"
_DIFFERS = (
    "The conversion is refused: its actions differ from the policy's own by {}. The policy may "
    "keep a state or draw numbers outside JAX, or need more than float32."
)


class _Random(NoOperator):
    pass


def traced_policy(policy: Policy, shapes: Any, checked: bool = True) -> GraphPolicy:
    """Returns the graph of `policy` on observations like `shapes`, an array's or a dict of them.

    Every tensor of the graph has the batch as its first axis, and no node fixes its length.
    """
    entries = dict(sorted(shapes.items())) if isinstance(shapes, Mapping) else {ONE_ARRAY: shapes}
    if not all(hasattr(one, "shape") for one in entries.values()):
        raise UsageError(
            "A graph takes an array or a dict of arrays, and this observation is nested. Give the "
            "task the transform FlattenObservation."
        )
    try:
        program, states = _traced(policy, shapes)
        with jax.enable_x64(False):
            graph = Builder()
            memory = {f"memory_{i}_in": f"memory_{i}_out" for i in range(len(states))}
            names = [*entries, *memory]
            inputs = [
                graph.input(name, like.shape, like.dtype)
                for name, like in zip(names, program.in_avals, strict=False)
            ]
            results = interpret(graph, program, [*inputs, _Random()])
            action, *after = in_full(graph, results, program.out_avals)
    except _Random:
        raise UsageError(
            "The policy draws random numbers from its key, which a graph cannot do. Give its "
            "deterministic form, such as the mean of its distribution. If its second argument is a "
            "memory, wrap it in mjxshift.with_memory."
        ) from None
    except NoOperator as error:
        raise UsageError(
            f"The policy uses {error}, which cannot be converted. `evaluate` runs it as it is; to "
            "save or to export it, write that part in another way."
        ) from None
    output = "continuous_actions" if action.dtype.kind == "f" else "discrete_actions"
    outputs = {output: action, **dict(zip(memory.values(), after, strict=True))}
    finished = graph.finished(outputs, len(entries))
    keys = tuple(port.name for port in finished.inputs if port.name not in memory)
    converted = GraphPolicy(
        finished, action.shape, tuple(memory.items()), keys if isinstance(shapes, Mapping) else ()
    )
    if checked:
        observations = probes(shapes)
        check_same(actions_on(converted, observations), actions_on(policy, observations), _DIFFERS)
    return converted


def _traced(policy: Policy, shapes: Any) -> tuple[Any, list[Any]]:
    """Returns the jaxpr of a step, from (observation, states, key) to (action, states)."""
    first, structure = _first_memory(policy)
    # A graph's memory begins as zeros. For any other beginning it also remembers that it has begun.
    has_flag = any(np.any(part) for part in first)

    def step(obs: Any, states: list[Any], key: jax.Array) -> list[Any]:
        if has_flag:
            states = [jnp.where(states[-1] > 0, *pair) for pair in zip(states, first, strict=False)]
        memory = jax.tree.unflatten(structure, states)
        action, after = policy.act(obs, memory, key)
        if not isinstance(action, jax.Array | np.ndarray | np.generic | int | float):
            raise UsageError(
                f"The policy returns a {type(action).__name__}, not an action. Wrap it in a "
                "function that returns the action alone."
            )
        check_memory(memory, after)
        pairs = zip(jax.tree.leaves(after), first, strict=True)
        kept = [jnp.asarray(new, old.dtype) for new, old in pairs]
        return [jnp.asarray(action), *kept, *[jnp.ones(1)] * has_flag]

    states = [*first, *[np.zeros(1, np.float32)] * has_flag]
    single = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, narrowed(x.dtype)), shapes)
    program = jax.make_jaxpr(step)(
        dict(single) if isinstance(single, Mapping) else single, states, KEY_SHAPE
    )
    for like in (*program.in_avals, *program.out_avals):
        if str(narrowed(like.dtype)) not in TYPE_CODES:
            raise NoOperator(f"the type {like.dtype}")
    return program, states


def _first_memory(policy: Policy) -> tuple[list[np.ndarray], Any]:
    program, like = jax.make_jaxpr(policy.start, return_shape=True)(KEY_SHAPE)
    if any(jax.dtypes.issubdtype(one.dtype, jax.dtypes.prng_key) for one in program.out_avals):
        raise _Random
    graph = Builder()
    with jax.enable_x64(False):
        first = in_full(graph, interpret(graph, program, [_Random()]), program.out_avals)
    return first, jax.tree.structure(like)

"""Turns a policy that is JAX code into one that is a graph, and checks that against it."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.policy import Policy, check_memory
from mjxshift.policies.tracing.builder import TYPE_CODES, Builder, NoOperator, narrowed
from mjxshift.policies.tracing.interpreter import in_full, interpret
from shifts.draws import KEY_SHAPE

ONE_ARRAY = "obs"
_EPISODES, _STEPS, _TOLERANCE = 16, 4, 1e-3


class _Random(NoOperator):
    pass


def traced_policy(policy: Policy, shapes: Any) -> GraphPolicy:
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
    observations = probes(shapes, bool(memory))
    check_same(actions_on(converted, observations), actions_on(policy, observations), "conversion")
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


def probes(shapes: Any, remembers: bool) -> Any:
    """Returns observations of (steps, episodes, ...), from small to large."""
    random, size = np.random.default_rng(0), (_STEPS if remembers else 1, _EPISODES)

    def drawn(like: Any) -> np.ndarray:
        if jnp.issubdtype(like.dtype, jnp.floating):
            scales = np.geomspace(0.01, 3, _EPISODES).reshape(-1, *[1] * len(like.shape))
            return (scales * random.normal(size=size + like.shape)).astype(np.float32)
        values = random.integers(256 if like.dtype == np.uint8 else 2, size=size + like.shape)
        return values.astype(like.dtype)

    return jax.tree.map(drawn, shapes)


def actions_on(policy: Policy, observations: Any) -> np.ndarray:
    """Plays `probes`, with the memory carried along. Returns (steps, episodes, ...)."""
    key = jnp.zeros(KEY_SHAPE.shape, KEY_SHAPE.dtype)

    def step(memory: Any, obs: Any) -> tuple[Any, Any]:
        action, after = policy.act(obs, memory, key)
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, memory), action

    def episode(seen: Any) -> Any:
        return jax.lax.scan(step, jax.tree.map(jnp.asarray, policy.start(key)), seen)[1]

    with jax.default_matmul_precision("highest"):
        return np.asarray(jax.jit(jax.vmap(episode, 1, 1))(observations))


def check_same(found: np.ndarray, expected: np.ndarray, what: str) -> None:
    """Takes actions on `probes`. One episode may differ, as rounding can tip a choice."""
    found, expected = np.asarray(found, float).reshape(expected.shape), expected.astype(float)
    if np.isnan(expected).all():
        raise UsageError("The policy's actions are NaN. Check its weights and its statistics.")
    # Rounding follows the size of the whole action, also in an entry that is near zero.
    finite = np.where(np.isfinite(expected), abs(expected), 0)
    size = finite.max(tuple(range(2, finite.ndim)), keepdims=True, initial=1)
    same = np.isclose(found, expected, _TOLERANCE, size * _TOLERANCE / 10, equal_nan=True)
    if np.sum(~same.swapaxes(0, 1).reshape(_EPISODES, -1).all(1)) > 1:
        gap = np.nan_to_num(abs(found - expected), nan=np.inf)[~same].max()
        raise UsageError(
            f"The {what} is refused: its actions differ from the policy's own by up to {gap:.2g}. "
            "The policy may keep a state or draw numbers outside JAX, or need more than float32."
        )

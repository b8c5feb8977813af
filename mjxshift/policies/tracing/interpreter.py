"""Walks through a jaxpr: folds what is constant, and adds nodes for the rest."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from mjxshift.policies.tracing import arithmetic, indexing
from mjxshift.policies.tracing.builder import TYPE_CODES, Builder, NoOperator, Varying, narrowed

_LONGEST_LOOP = 256
_CALLS = {
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
}
_UNCHANGED = ("copy", "device_put", "name", "optimization_barrier", "stop_gradient")
_PRINTS = ("debug_callback", "debug_print")


def interpret(graph: Builder, program: ClosedJaxpr | Jaxpr, values: Sequence[Any]) -> list[Any]:
    """Returns the outputs.

    What cannot be converted gives a `NoOperator` in place of a value, and so does all that follows
    from it. It thus does no harm where the action does not need it, as with an unused sample.
    """
    jaxpr: Any = program.jaxpr if isinstance(program, ClosedJaxpr) else program
    known = dict(zip(jaxpr.constvars, map(_constant, getattr(program, "consts", ())), strict=True))
    known.update(zip(jaxpr.invars, values, strict=True))

    def read(atom: Any) -> Any:
        return known[atom] if not isinstance(atom, Literal) else _constant(atom.val, atom.aval)

    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name in _PRINTS:
            continue
        if equation.effects and name not in (*_CALLS, "cond", "scan"):
            raise NoOperator(f"`{name}`, which has side effects")
        try:
            results = _apply(graph, equation, [read(atom) for atom in equation.invars])
        except NoOperator as refusal:
            if equation.effects:
                raise
            results = [refusal] * len(equation.outvars)
        results = results if isinstance(results, list) else [results]
        for variable, result in zip(equation.outvars, results, strict=True):
            shape, dtype = variable.aval.shape, narrowed(variable.aval.dtype)
            # An empty tensor could not be reshaped with a free batch.
            known[variable] = np.zeros(shape, dtype) if 0 in shape else result
    return [read(atom) for atom in jaxpr.outvars]


def in_full(graph: Builder, values: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
    """Returns the values with their broadcasts carried out, or raises the first refusal."""
    _raise_refusal(values)
    return [graph.expanded(x, like.shape) for x, like in zip(values, shapes, strict=True)]


def _apply(graph: Builder, equation: Any, values: list[Any]) -> Any:
    name, given = equation.primitive.name, equation.params
    if name in _CALLS:
        program = given[_CALLS[name]]
        return _whole_function(graph, program, values) or interpret(graph, program, values)
    if name == "cond":
        return _branches(graph, given["branches"], *values)
    if name in _UNCHANGED:
        return values
    _raise_refusal(values)
    varies = any(isinstance(one, Varying) for one in values)
    is_plain = all(isinstance(one, Varying | np.ndarray) for one in values)
    if varies:
        for atom in (*equation.invars, *equation.outvars):
            if str(narrowed(atom.aval.dtype)) not in TYPE_CODES and name != "scan":
                raise NoOperator(f"`{name}` with the type {atom.aval.dtype}")
    if name == "broadcast_in_dim" and is_plain:
        return indexing.broadcast(graph, *values, **given)
    if name in arithmetic.ELEMENTWISE and (varies or (name == "convert_element_type" and is_plain)):
        return _ranked(arithmetic.ELEMENTWISE[name](graph, *values, **given), equation)
    values = in_full(graph, values, [atom.aval for atom in equation.invars])
    if name == "scan":
        return _unrolled(graph, values, **given)
    if name in indexing.RULES and is_plain:
        return indexing.RULES[name](graph, *values, **given)
    if not varies:
        return jax.tree.map(_constant, equation.primitive.bind(*values, **given))
    if name in arithmetic.RULES:
        return arithmetic.RULES[name](graph, *values, **given)
    if name in arithmetic.REWRITES:
        return _call(graph, functools.partial(arithmetic.REWRITES[name], **given), *values)
    if name in indexing.INDEXED:
        return indexing.INDEXED[name](graph, functools.partial(_call, graph), *values, **given)
    raise NoOperator(f"the JAX primitive `{name}`")


def _ranked(result: Any, equation: Any) -> Any:
    """A result may lack first axes of length 1, where only a constant had them."""
    missing = len(equation.outvars[0].aval.shape) - len(result.shape)
    return result.reshape((1,) * missing + result.shape)


def _call(graph: Builder, function: Callable[..., Any], *values: Any) -> Any:
    program = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in values))
    return in_full(graph, interpret(graph, program, values), program.out_avals)[0]


def _whole_function(graph: Builder, program: Any, values: list[Any]) -> list[Any] | None:
    """Some of JAX's own functions are one operator, though they trace to many primitives."""
    source = getattr(program, "jaxpr", program).debug_info.func_src_info.replace("\\", "/")
    if "/jax/_src/" not in source or not values or not isinstance(values[0], Varying):
        return None
    name, (x, *others) = source.partition(" ")[0], values
    if x.dtype.kind != "f" or others:
        return None
    if name == "signbit":
        return [graph.elementwise("Less", [x, np.zeros((), x.dtype)], bool)]
    if name in ("elu", "softplus"):
        return [graph.elementwise(name.capitalize(), [x], x.dtype)]
    return None


def _branches(graph: Builder, branches: Any, which: Any, *values: Any) -> list[Any]:
    _raise_refusal([which])
    if not isinstance(which, Varying):
        return interpret(graph, branches[int(which)], values)
    results = [in_full(graph, interpret(graph, one, values), one.out_avals) for one in branches]
    return [arithmetic.select(graph, which, *cases) for cases in zip(*results, strict=True)]


def _unrolled(graph: Builder, values: list[Any], jaxpr: ClosedJaxpr, **given: Any) -> list[Any]:
    length, fixed, carried = given["length"], given["num_consts"], given["num_carry"]
    if not 0 < length <= _LONGEST_LOOP:
        raise NoOperator(f"a `scan` of {length} steps (at most {_LONGEST_LOOP} are unrolled)")
    carry, rows = values[fixed : fixed + carried], {}
    inputs = [indexing.unstack(graph, x, 0) for x in values[fixed + carried :]]
    for step in range(length)[:: -1 if given["reverse"] else 1]:
        results = interpret(graph, jaxpr, [*values[:fixed], *carry, *(x[step] for x in inputs)])
        results = in_full(graph, results, jaxpr.out_avals)
        carry, rows[step] = results[:carried], results[carried:]
    outputs = zip(*(rows[step] for step in range(length)), strict=True)
    return [*carry, *(indexing.stack(graph, *steps, axis=0) for steps in outputs)]


def _raise_refusal(values: Sequence[Any]) -> None:
    for value in values:
        if isinstance(value, NoOperator):
            raise value


def _constant(value: Any, like: Any = None) -> Any:
    """A key stays JAX's array; NumPy has no type for it."""
    dtype = (like or jax.typeof(value)).dtype
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return value
    return np.asarray(value, narrowed(dtype))

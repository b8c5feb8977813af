"""Copies of an environment that hold another `mjx_model`, which no other thread can see."""

import functools
import types
from typing import Any

import jax
from mujoco_playground import MjxEnv


def twin_of(env: Any, model: Any) -> Any:
    """Also the methods, partials and closures that it has stored lead to the copy and `model`."""
    copies: dict[int, Any] = {id(env.mjx_model): model}

    def copied(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, MjxEnv):
            twin = copies[id(value)] = object.__new__(type(value))
            vars(twin).update(copied(vars(value)))
            return twin
        if isinstance(value, types.FunctionType) and value.__closure__:
            return with_closure(value, value.__closure__)
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, copied(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(
                copied(value.func), *copied(value.args), **copied(value.keywords)
            )
        if isinstance(value, jax.stages.Wrapped) and hasattr(value, "__wrapped__"):
            return copied(value.__wrapped__)
        if type(value) is dict:
            return {name: copied(part) for name, part in value.items()}
        return type(value)(map(copied, value)) if type(value) in (list, tuple) else value

    def with_closure(function: types.FunctionType, closure: tuple[types.CellType, ...]) -> Any:
        cells = tuple(types.CellType() for _ in closure)
        twin = copies[id(function)] = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, cells
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        for cell, original in zip(cells, closure, strict=True):
            if original != types.CellType():
                cell.cell_contents = copied(original.cell_contents)
        return twin

    return copied(env)

"""Finds out how a module is called: with which observation, and with which state."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from mjxshift.errors import UsageError
from mjxshift.policies.pytorch.recorder import refusal
from mjxshift.policies.torch_modules import cause_of, like

_MAX_SIZE = 100_000


@dataclasses.dataclass(frozen=True)
class Call:
    """Calls a module on one observation.

    Attributes:
        rows: the length of the batch that it takes; None if it takes no batch.
        state: its further arguments at the start of an episode. It returns their next values after
            the action.
    """

    module: torch.nn.Module
    rows: int | None = 1
    state: tuple[Any, ...] = ()

    def __call__(self, obs: Any, state: Sequence[Any]) -> tuple[torch.Tensor, Sequence[Any]]:
        result = self.raw(obs, state)
        action, *after = result if state else (result,)
        is_batch = self.rows is not None and action.shape[:1] == (self.rows,)
        return action[0] if is_batch else action, after

    def raw(self, obs: Any, state: Sequence[Any]) -> Any:
        weight = next(self.module.parameters(), None)

        def given(part: Any) -> torch.Tensor:
            tensor = like(weight, part if isinstance(part, torch.Tensor) else torch.tensor(part))
            return tensor if self.rows is None else torch.stack([tensor] * self.rows)

        return self.module(jax.tree.map(given, obs), *state)


def call_of(module: torch.nn.Module, obs: Any, example: Sequence[Any]) -> Call:
    """`example` holds the arguments that the module was exported with, if any."""
    failures, others = [], []
    exported = [len(one) for one in tree_leaves(example[:1])[:1] if one.ndim > 1]
    for rows in dict.fromkeys([1, None, *exported]):
        call = Call(module, rows)
        try:
            result = call.raw(obs, ())
        except Exception as error:
            failures.append(error)
        else:
            if isinstance(result, torch.Tensor):
                return call
            others.append(type(result).__name__)
        for state in _states(call, obs, example[1:]):
            with contextlib.suppress(Exception):
                action, *after = result = call.raw(obs, state)
                is_whole = isinstance(result, tuple | list) and isinstance(action, torch.Tensor)
                if is_whole and _shapes(tuple(after)) == _shapes(state):
                    return Call(module, rows, state)
    forms = "Its `forward` must take an observation and return the action, or take (obs, state) "
    forms += "and return (action, state)"
    if others:
        raise refusal(f"returns a {others[0]}. {forms}")
    cause = cause_of(failures[0]).rstrip(".")
    shapes = jax.tree.map(np.shape, obs)
    raise refusal(f"fails on an observation of the shape {shapes}: {cause}. {forms}") from failures[
        0
    ]


def _states(call: Call, obs: Any, example: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Yields the first states that the module itself suggests, which are all zeros."""
    if example:
        yield tree_map(torch.zeros_like, tuple(example))
    for count in (1, 2):
        try:
            action, *after = call.raw(obs, (None,) * count)
            zeros = tree_map(torch.zeros_like, tuple(after))
            is_same = torch.allclose(action, call.raw(obs, zeros)[0], equal_nan=True)
        except Exception:
            continue
        if not is_same:
            raise refusal("begins with a state other than zeros; hold that state in buffers")
        yield zeros
    layers = [
        weight
        for name, weight in call.module.named_parameters()
        if name.rpartition(".")[2].startswith("weight_hh")
    ]
    if layers:
        row = (call.rows,) * (call.rows is not None) + layers[0].shape[1:]
        for shape in ((len(layers), *row), row):
            hidden, cell = layers[0].new_zeros(shape), layers[0].new_zeros(shape)
            yield from ((hidden,), ((hidden, cell),), (hidden, cell))


def _shapes(state: Any) -> Any:
    return tree_map(lambda part: str(part.shape), state)


def own_shape(module: torch.nn.Module, example: Sequence[Any]) -> Any:
    """Returns the shape of the one observation that the module takes, as `shapes_in` does."""
    if example:
        return jax.tree.map(
            lambda one: jax.ShapeDtypeStruct(one.shape[one.ndim > 1 :], np.float32), example[0]
        )

    def takes(size: int) -> bool:
        try:
            return bool(call_of(module, np.zeros(size, np.float32), ()))
        except UsageError as error:
            if error.__cause__ is None:
                raise
            return False

    sizes = {one.shape[-1] for one in module.state_dict().values() if getattr(one, "ndim", 0)}
    # One that slices its observation, or spreads a single number, takes other sizes too.
    taken = [size for size in sorted(sizes) if 1 < size <= _MAX_SIZE and takes(size)]
    taken = taken or [1] * (1 in sizes and takes(1))
    if len(taken) != 1 or takes(taken[0] + 1):
        raise refusal("does not show which observations it takes. Give its `task` (--task)")
    return jax.ShapeDtypeStruct((taken[0],), np.float32)

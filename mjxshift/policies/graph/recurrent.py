"""ONNX's recurrent layers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.policies.graph.elementwise import ELEMENTWISE
from mjxshift.policies.graph.layers import product

_TAKE_NUMBERS = {"LeakyRelu": 1, "ThresholdedRelu": 1, "Elu": 1, "HardSigmoid": 2}


class _Cell(NamedTuple):
    """One direction's hidden weights (hidden, gates * hidden), bias, peepholes and activations."""

    weights: Any
    bias: Any
    peepholes: Any
    activations: Sequence[Callable[[Any], Any]]


def _plain_step(cell: _Cell, x: Any, h: Any) -> tuple[Any, ...]:
    return (cell.activations[0](x + product(h, cell.weights) + cell.bias),)


def _gru_step(cell: _Cell, x: Any, h: Any, linear_before_reset: int = 0) -> tuple[Any, ...]:
    (gate, squash), gates = cell.activations, 2 * h.shape[-1]
    hidden = product(h, cell.weights) + cell.bias
    keep, reset = jnp.split(gate(x[:, :gates] + hidden[:, :gates]), 2, -1)
    if linear_before_reset:
        recalled = reset * hidden[:, gates:]
    else:
        recalled = product(reset * h, cell.weights[:, gates:]) + cell.bias[gates:]
    return ((1 - keep) * squash(x[:, gates:] + recalled) + keep * h,)


def _lstm_step(cell: _Cell, x: Any, h: Any, c: Any, input_forget: int = 0) -> tuple[Any, ...]:
    gate, squash, emit = cell.activations
    enter, leave, keep, new = jnp.split(x + product(h, cell.weights) + cell.bias, 4, -1)
    if cell.peepholes is not None:
        to_enter, to_leave, to_keep = jnp.split(cell.peepholes, 3)
        enter, keep = enter + to_enter * c, keep + to_keep * c
    c = (1 - gate(enter) if input_forget else gate(keep)) * c + gate(enter) * squash(new)
    return gate(leave if cell.peepholes is None else leave + to_leave * c) * emit(c), c


def _activations(names: Sequence[str], *numbers: Sequence[float]) -> Sequence[Callable[[Any], Any]]:
    """`numbers` are the alphas and the betas, which the activations that take one use up."""
    by_name = {name.lower(): name for name in ELEMENTWISE}
    left, functions = [list(one) for one in numbers], []
    for given in names:
        if (name := by_name.get(given.lower())) is None:
            raise NotImplementedError(f"the activation {given}")
        pairs = zip(("alpha", "beta")[: _TAKE_NUMBERS.get(name, 0)], left, strict=False)
        own = {key: values.pop(0) for key, values in pairs if values}
        functions.append(functools.partial(ELEMENTWISE[name], jnp, **own))
    return functions


def _layer(step: Callable[..., Any], usual: tuple[str, ...], states: int) -> Callable[..., Any]:
    def operator(
        xp: Any,
        x: Any,
        input_weights: Any,
        hidden_weights: Any,
        biases: Any = None,
        lengths: Any = None,
        h: Any = None,
        c: Any = None,
        peepholes: Any = None,
        *,
        hidden_size: int = 0,
        direction: str = "forward",
        layout: int = 0,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        **options: int,
    ) -> tuple[Any, ...]:
        if "clip" in options:
            raise NotImplementedError("`clip`")
        x, h, c = (v.swapaxes(0, 1) if layout and v is not None else v for v in (x, h, c))
        if lengths is not None and not (isinstance(lengths, np.ndarray) and all(lengths == len(x))):
            raise NotImplementedError("sequences of several lengths")
        ways, width, size = hidden_weights.shape
        functions = _activations(activations or usual * ways, activation_alpha, activation_beta)
        zeros = np.zeros((ways, x.shape[1], size), np.float32)
        biases = np.zeros((ways, 2 * width), np.float32) if biases is None else biases
        results = []
        for way in range(ways):
            cell = _Cell(
                hidden_weights[way].T,
                biases[way, width:],
                None if peepholes is None else peepholes[way],
                functions[way * len(usual) : (way + 1) * len(usual)],
            )
            entering = product(x, input_weights[way].T) + biases[way, :width]
            first = tuple((zeros if v is None else v)[way] for v in (h, c)[:states])
            advance = functools.partial(step, cell, **options)
            results.append(_scan(advance, first, entering, way == 1 or direction == "reverse"))
        every, *last = (jnp.stack(parts) for parts in zip(*results, strict=True))
        if layout:
            return every.transpose(2, 1, 0, 3), *(state.swapaxes(0, 1) for state in last)
        return every.swapaxes(0, 1), *last

    return operator


def _scan(step: Callable[..., Any], first: Any, xs: Any, reverse: bool) -> tuple[Any, ...]:
    """Returns the hidden state at every step, and then each part of the last state."""

    def advance(state: Any, x: Any) -> tuple[Any, Any]:
        state = step(x, *state)
        return state, state[0]

    last, every = jax.lax.scan(advance, first, xs, reverse=reverse, unroll=len(xs) == 1)
    return every, *last


RECURRENT: dict[str, Callable[..., Any]] = {
    "GRU": _layer(_gru_step, ("Sigmoid", "Tanh"), 1),
    "LSTM": _layer(_lstm_step, ("Sigmoid", "Tanh", "Tanh"), 2),
    "RNN": _layer(_plain_step, ("Tanh",), 1),
}

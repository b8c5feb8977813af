"""A Flax module of either kind, linen or NNX, as pure functions from observations to features."""

import abc
import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError, described
from mjxshift.json_values import to_json
from mjxshift.policies.policy import for_evaluation
from mjxshift.references import import_reference, is_instance, is_reference
from shifts.draws import KEY_SHAPE

_NNX = "flax.nnx:Module"


class Body(abc.ABC):
    """A module with `initialize_carry` is called as a cell: `carry, features = module(carry, x)`.

    Attributes:
        inputs, features: how many numbers it reads and gives for one observation.
        first_memory: one episode's first carry; () without one.
    """

    def __init__(self, module: Any, shape: tuple[int, ...]) -> None:
        self.module, self.shape, self.inputs = module, shape, math.prod(shape)
        self.is_recurrent = hasattr(module, "initialize_carry")
        try:
            with jax.ensure_compile_time_eval():
                self._carry = jax.device_get(self._first_carry()) if self.is_recurrent else ()
            x = jnp.zeros((1, self.inputs))
            found = jax.eval_shape(lambda key: self.run(self.init(key), x, self._carry), KEY_SHAPE)
        except Exception as error:
            raise UsageError(
                f"The network fails on a batch of observations of the shape {(1, *shape)}, with "
                f"{described(error)}. It must map that array alone to an array of features, "
                "without dropout or statistics of the batch."
            ) from error
        self.features = found[0].shape[1]
        self.first_memory = jax.tree.map(lambda part: part[0], self._carry)

    def init(self, key: jax.Array) -> Any:
        return self._init(key, *[self._carry] * self.is_recurrent, jnp.zeros((1, *self.shape)))

    def run(self, variables: Any, x: jax.Array, memory: Any) -> tuple[jax.Array, Any]:
        """From (batch, inputs) and the batch's carries to (batch, features) and the next ones."""

        # Each row is a batch of its own. A module that takes the first axis for a picture's or a
        # sequence's would otherwise mix the lanes, and act differently once it runs alone.
        def one(x: jax.Array, memory: Any) -> tuple[jax.Array, Any]:
            x = x.reshape(1, *self.shape)
            if not self.is_recurrent:
                return self._apply(variables, x).ravel(), memory
            after, features = self._apply(variables, jax.tree.map(lambda m: m[None], memory), x)
            after = jax.tree.map(lambda new, old: new[0].astype(old.dtype), after, memory)
            return features.ravel(), after

        return jax.vmap(one)(x, memory)

    @abc.abstractmethod
    def _first_carry(self) -> Any: ...

    @abc.abstractmethod
    def _init(self, key: jax.Array, *arguments: Any) -> Any: ...

    @abc.abstractmethod
    def _apply(self, variables: Any, *arguments: Any) -> Any: ...


class _Linen(Body):
    def _first_carry(self) -> Any:
        return self.module.initialize_carry(jax.random.key(0), (1, *self.shape))

    def _init(self, key: jax.Array, *arguments: Any) -> Any:
        variables = dict(self.module.init(key, *arguments))
        variables.pop("intermediates", None)
        return variables

    def _apply(self, variables: Any, *arguments: Any) -> Any:
        fixed = {k: v if k == "params" else jax.lax.stop_gradient(v) for k, v in variables.items()}
        return self.module.apply(fixed, *arguments)


class _Nnx(Body):
    """It holds its first weights, so every seed and every network begins with those."""

    def __init__(self, module: Any, shape: tuple[int, ...]) -> None:
        from flax import nnx

        self._graph, params, self._rest = nnx.split(for_evaluation(module), nnx.Param, ...)
        self._params = nnx.to_pure_dict(params)
        super().__init__(module, shape)

    def _first_carry(self) -> Any:
        from flax import nnx

        return self.module.initialize_carry((1, *self.shape), nnx.Rngs(0))

    def _init(self, key: jax.Array, *arguments: Any) -> Any:
        return self._params

    def _apply(self, variables: Any, *arguments: Any) -> Any:
        from flax import nnx

        return nnx.merge(self._graph, variables, self._rest, copy=True)(*arguments)


def module_of(network: Any) -> Any:
    """Takes a module, a linen class without arguments, or the `module:name` of either."""
    if isinstance(network, str) and is_reference(network):
        network = import_reference(network)
    if isinstance(network, type) and issubclass(network, nn.Module):
        try:
            network = network()
        except TypeError as error:
            raise UsageError(f"Give 'network' as a module with its arguments: {error}.") from error
    if not (isinstance(network, nn.Module) or is_instance(network, _NNX)):
        raise UsageError(f"'network' must be a Flax module, or its module:name, not {network!r}.")
    return network


def body_of(network: Any, shape: tuple[int, ...]) -> Body:
    module = module_of(network)
    return (_Linen if isinstance(module, nn.Module) else _Nnx)(module, shape)


def definition_of(value: Any) -> Any:
    """Returns what defines a module, without the counters by which Flax tells its objects apart."""
    if isinstance(value, nn.Module):
        names = [field.name for field in dataclasses.fields(value) if field.name != "parent"]
        return [type(value), *(definition_of(getattr(value, name)) for name in names)]
    if is_instance(value, _NNX):
        from flax import nnx

        weights = jax.device_get(jax.tree.leaves(nnx.state(value, nnx.Param)))
        kinds = [type(part) for _, part in nnx.iter_modules(value)]
        return [kinds, to_json(nnx.graphdef(value)), weights]
    return list(map(definition_of, value)) if isinstance(value, list | tuple) else value


class _Gru(nn.Module):
    """Flax's own cells have a layer for each gate, which makes a small one several times slower."""

    size: int

    @nn.compact
    def __call__(self, h: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        gates = jax.nn.sigmoid(nn.Dense(2 * self.size, name="gates")(jnp.hstack([x, h])))
        keep, read = jnp.split(gates, 2, -1)
        new = jnp.tanh(nn.Dense(self.size, name="candidate")(jnp.hstack([x, read * h])))
        h = keep * h + (1 - keep) * new
        return h, h

    @nn.nowrap
    def initialize_carry(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        return np.zeros((shape[0], self.size), np.float32)


class _Lstm(nn.Module):
    size: int

    @nn.compact
    def __call__(self, carry: Any, x: jax.Array) -> tuple[Any, jax.Array]:
        c, h = carry
        gates = nn.Dense(4 * self.size, name="gates")(jnp.hstack([x, h]))
        write, keep, read, new = jnp.split(gates, 4, -1)
        # A cell that begins by keeping most of what it holds learns long gaps sooner.
        c = jax.nn.sigmoid(keep + 1) * c + jax.nn.sigmoid(write) * jnp.tanh(new)
        h = jax.nn.sigmoid(read) * jnp.tanh(c)
        return (c, h), h

    @nn.nowrap
    def initialize_carry(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        return (np.zeros((shape[0], self.size), np.float32),) * 2


def recurrent_cell(kind: str, size: int, inputs: int) -> Body:
    return _Linen({"gru": _Gru, "lstm": _Lstm}[kind](size), (inputs,))

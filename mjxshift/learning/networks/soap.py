"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's gradient covariances.

For networks this small its matrix products cost little beside a minibatch's gradient, and it
learns much more from each one than Adam does. Optax does not have it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

_B1, _B2, _COVARIANCE_DECAY, _EPSILON = 0.9, 0.99, 0.99, 1e-8


class _Layer(NamedTuple):
    """For a gradient (m, n). Moments are in the eigenbases; `left` is (m, m), `right` (n, n)."""

    first: jax.Array
    second: jax.Array
    left: jax.Array
    right: jax.Array
    left_basis: jax.Array
    right_basis: jax.Array


class SoapState(NamedTuple):
    updates: jax.Array
    layers: list[_Layer]


def scale_by_soap(refresh_every: int = 32) -> optax.GradientTransformation:
    """Takes a flax tree. A dense layer's bias counts as one more row of its kernel."""

    def init(params: Any) -> SoapState:
        def layer(matrix: jax.Array) -> _Layer:
            # In NumPy, since each of JAX's would be a function for XLA to compile.
            left, right = (np.eye(side, dtype=matrix.dtype) for side in matrix.shape)
            arrays = [np.zeros(matrix.shape, matrix.dtype)] * 2 + [0 * left, 0 * right, left, right]
            return _Layer(*map(jnp.asarray, arrays))

        return SoapState(jnp.int32(0), [layer(matrix) for matrix in _matrices(params)])

    def update(gradients: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        layers = jax.lax.cond(
            (state.updates % refresh_every == 0) & (state.updates > 0),
            lambda: [_refreshed(layer) for layer in state.layers],
            lambda: state.layers,
        )
        count = state.updates + 1
        correction = _correction(count)
        stepped = [
            _step(layer, gradient, correction)
            for layer, gradient in zip(layers, _matrices(gradients), strict=True)
        ]
        directions, layers = zip(*stepped, strict=True)
        return _shaped_like(gradients, directions), SoapState(count, list(layers))

    return optax.GradientTransformation(init, update)


def scale_by_one_sided_soap(
    refresh_every: int = 128, sample_every: int = 4
) -> optax.GradientTransformation:
    """For wide layers, where SOAP's products cost more than the gradient does.

    It rotates only the side of a layer's inputs, which are what is strongly correlated, and
    estimates their covariance from every `sample_every`-th gradient. The state is SOAP's.
    """

    def refreshed(left: jax.Array, basis: jax.Array, first: jax.Array, second: jax.Array) -> Any:
        fresh = jnp.linalg.eigh(left, symmetrize_input=False)[1]
        turn = fresh.T @ basis
        return fresh, turn @ first, turn**2 @ second

    def step(layer: _Layer, gradient: jax.Array, count: jax.Array) -> tuple[jax.Array, _Layer]:
        left = jax.lax.cond(
            count % sample_every == 0,
            lambda: _COVARIANCE_DECAY**sample_every * layer.left + gradient @ gradient.T,
            lambda: layer.left,
        )
        kept = layer.left_basis, layer.first, layer.second
        basis, first, second = jax.lax.cond(
            count % refresh_every == 0, lambda: refreshed(left, *kept), lambda: kept
        )
        rotated = basis.T @ gradient
        first, second = _B1 * first + (1 - _B1) * rotated, _B2 * second + (1 - _B2) * rotated**2
        direction = _correction(count) * first / (jnp.sqrt(second) + _EPSILON)
        layer = layer._replace(first=first, second=second, left=left, left_basis=basis)
        return basis @ direction, layer

    def update(gradients: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        count, given = state.updates + 1, zip(state.layers, _matrices(gradients), strict=True)
        directions, layers = zip(*(step(*pair, count) for pair in given), strict=True)
        return _shaped_like(gradients, directions), SoapState(count, list(layers))

    return optax.GradientTransformation(scale_by_soap().init, update)


def _correction(count: jax.Array) -> jax.Array:
    """Adam's, for moments that begin at 0."""
    return jnp.sqrt(1 - _B2**count) / (1 - _B1**count)


def _step(layer: _Layer, gradient: jax.Array, correction: jax.Array) -> tuple[jax.Array, _Layer]:
    rotated = layer.left_basis.T @ gradient @ layer.right_basis
    layer = layer._replace(
        first=_B1 * layer.first + (1 - _B1) * rotated,
        second=_B2 * layer.second + (1 - _B2) * rotated**2,
        left=_COVARIANCE_DECAY * layer.left + gradient @ gradient.T,
        right=_COVARIANCE_DECAY * layer.right + gradient.T @ gradient,
    )
    direction = correction * layer.first / (jnp.sqrt(layer.second) + _EPSILON)
    return layer.left_basis @ direction @ layer.right_basis.T, layer


def _refreshed(layer: _Layer) -> _Layer:
    left, right = (jnp.linalg.eigh(m, symmetrize_input=False)[1] for m in (layer.left, layer.right))
    to_left, to_right = left.T @ layer.left_basis, layer.right_basis.T @ right
    return layer._replace(
        first=to_left @ layer.first @ to_right,
        second=to_left**2 @ layer.second @ to_right**2,
        left_basis=left,
        right_basis=right,
    )


def is_dense(node: Any) -> bool:
    is_layer = isinstance(node, dict) and node.keys() == {"kernel", "bias"}
    return is_layer and getattr(node["kernel"], "ndim", None) == 2


def _matrices(tree: Any) -> list[jax.Array]:
    return [
        jnp.vstack([node["kernel"], node["bias"]]) if is_dense(node) else node.reshape(1, -1)
        for node in jax.tree.leaves(tree, is_dense)
    ]


def _shaped_like(tree: Any, matrices: Any) -> Any:
    nodes, structure = jax.tree.flatten(tree, is_dense)
    shaped = [
        {"kernel": matrix[:-1], "bias": matrix[-1]}
        if is_dense(node)
        else matrix.reshape(node.shape)
        for node, matrix in zip(nodes, matrices, strict=True)
    ]
    return jax.tree.unflatten(structure, shaped)

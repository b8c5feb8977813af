"""JAX functions as graphs. The function itself is the oracle, for JAX and for ONNX Runtime."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from jax import lax

import mjxshift
from mjxshift.policies.jax_import import function_policy
from mjxshift.policies.tracing.policy import traced_policy
from mjxshift.policies.tracing.to_onnx import onnx_model

onnxruntime = pytest.importorskip("onnxruntime")

RANDOM = np.random.default_rng(1)
TABLE = RANDOM.normal(size=(12, 12)).astype(np.float32)
ACTIVATIONS = "celu elu gelu glu hard_sigmoid hard_swish hard_tanh leaky_relu log_sigmoid "
ACTIVATIONS += (
    "log_softmax mish relu relu6 selu sigmoid silu soft_sign softmax softplus standardize"
)


def flat(*parts):
    return jnp.concatenate([jnp.ravel(part).astype(float) for part in parts])


def activations(x):
    plain = [getattr(jax.nn, name)(x) for name in ACTIVATIONS.split()]
    return flat(*plain, jax.nn.elu(x, 0.3), jax.nn.gelu(x, False), jax.nn.logsumexp(x))


def arithmetic(x):
    whole = (5 * x).astype(int)
    return flat(
        *(x**3, (2 + x * x) ** -2, abs(x) ** 0.7, 2**x, jnp.exp2(x), jnp.tan(x / 4), 0 - x, 1 / x),
        *(jnp.arctan2(x, x[::-1]), jnp.round(3 * x), x % 0.7, whole // 2, whole % 3, x != x[0]),
        *(jnp.copysign(2.0, x), jnp.clip(x, -0.5, TABLE[0] ** 2), lax.clamp(-0.2, x, 0.3)),
        *(jnp.isfinite(x), jnp.where(x > 0, x < 1, x < -1), (x > 1).any(), (x > -1).all()),
        *(x.prod(), x.min(), x.std(), x.argmin(), (x > 0).argmax(), jnp.linalg.norm(x)),
        *(jnp.cumsum(x.reshape(3, 4), 0), lax.cumsum(x, reverse=True), jnp.nan_to_num(x)),
    )


def broadcasts(x):
    grid = x.reshape(3, 4)
    return flat(
        *(x[0] + TABLE[:2, :3], x[0] * np.ones((2, 3)), grid - grid.mean(0), x[:3, None] * x[3:7]),
        *(jnp.broadcast_to(x[:4], (3, 4)).sum(0), jnp.full((2, 2), x[1]), TABLE[1], x[:0]),
        *(grid[None] + TABLE[:3, :4], jnp.where(TABLE[0] > 0, x[0], 1.0), x[0] + jnp.zeros(3)),
    )


def products(x):
    grid, cube = x.reshape(3, 4), x.reshape(2, 3, 2)
    return flat(
        *(x @ TABLE, TABLE[:5] @ x, x @ x, grid @ TABLE[:4], TABLE[:5, :3] @ grid, grid @ grid.T),
        jnp.einsum("abc,adc->dba", cube, cube**2),
        jnp.einsum("abc,abd->adc", TABLE[:2].reshape(2, 3, 4), cube),
        jnp.einsum("abc,cbd->ad", cube, TABLE[:2].reshape(2, 3, 4)),
    )


def moves(x):
    grid = x.reshape(3, 4)
    return flat(
        *(grid.T, grid[1:, ::2], grid[::-1], grid[:, [3, 0]], x[np.array([[1, 5], [0, -1]])]),
        *(*grid, *jnp.unstack(grid, axis=1), *jnp.split(x, [2, 2, 7]), jnp.stack([x, -x], 1)),
        *(jnp.tile(grid, (2, 1)), jnp.repeat(x, 2), jnp.roll(x, 3), grid.reshape(12, order="F")),
        *(
            jnp.pad(grid, ((1, 0), (0, 2)), constant_values=3),
            jnp.pad(x, 2, "edge"),
            jnp.tril(grid),
        ),
        *(grid.at[1].set(x[:4]), grid.at[:, 1:3].add(2.0), x.at[np.array([1, 1, 20])].add(x[:3])),
    )


def lookups(x):
    grid, best = x.reshape(3, 4), x.argmax()
    return flat(
        *(x[best], jnp.asarray(TABLE)[best], grid[:, best % 4], jax.nn.one_hot(best, 12)),
        jnp.take(x, best + jnp.arange(6), fill_value=7.0),
        jnp.take_along_axis(grid, grid.argmin(1)[:, None], 1),
        *(x.at[best + 3].set(9.0), grid.at[best % 3].add(x[:4])),
        lax.dynamic_slice(grid, (best, best // 4), (2, 2)),
        lax.dynamic_update_slice(x, x[:3], (best,)),
    )


def control(x):
    last, rows = lax.scan(
        lambda c, row: (jnp.tanh(c + row), c), x[:4], x.reshape(3, 4), reverse=True
    )
    jax.debug.callback(lambda _: None, x)
    return flat(
        *(last, rows, lax.fori_loop(0, 3, lambda i, y: y * 0.5 + i, x), jax.checkpoint(jnp.sin)(x)),
        *(lax.cond(x[0] > 0, jnp.sin, jnp.cos, x), lax.stop_gradient(x)),
        lax.switch(x[:3].argmax(), [jnp.sin, jnp.cos, jnp.zeros_like], x),
        jax.random.normal(jax.random.key(0), (3,)) + (jnp.sort(x), x[:3])[1],
    )


class Pictures(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(4, (3, 2), strides=(2, 1))(x))
        x = nn.GroupNorm(2)(nn.max_pool(x, (2, 2), (2, 2), "SAME"))
        x = nn.Conv(6, (2, 2), kernel_dilation=2, feature_group_count=2)(jnp.stack([x, -x]))
        x = nn.BatchNorm(use_running_average=True)(nn.avg_pool(x, (2, 3), padding="SAME"))
        return nn.Dense(3)(x.ravel())


class Sequences(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.LayerNorm()(nn.Dense(8)(x))
        x += nn.MultiHeadDotProductAttention(2)(x, mask=nn.make_causal_mask(x[:, 0]))
        x = nn.RNN(nn.GRUCell(4))(nn.RMSNorm()(x))
        return nn.RNN(nn.OptimizedLSTMCell(4))(nn.Conv(4, (2,), padding="CAUSAL")(x))[-1]


def with_weights(module, shape):
    like = jax.eval_shape(module.init, jax.random.key(0), np.zeros(shape, np.float32))
    weights = jax.tree.map(lambda x: RANDOM.normal(0, 0.4, x.shape).astype(np.float32), like)
    weights["batch_stats"] = jax.tree.map(abs, weights.get("batch_stats", {}))
    return lambda x: module.apply(weights, x)


def assert_converts(function, shape):
    policy = traced_policy(function_policy(function), jax.ShapeDtypeStruct(shape, np.float32))
    session = onnxruntime.InferenceSession(onnx_model(policy, {}).SerializeToString())
    batch = RANDOM.normal(size=(7, *shape)).astype(np.float32)
    expected = jax.jit(jax.vmap(function))(batch)
    for rows in (1, 7):
        found = session.run(None, {"obs": batch[:rows]})[0]
        np.testing.assert_allclose(found, expected[:rows], rtol=1e-4, atol=2e-5)


@pytest.mark.slow_except("products")
@pytest.mark.parametrize(
    "function", [activations, arithmetic, broadcasts, products, moves, lookups, control]
)
def test_a_function_gives_the_same_numbers(function):
    assert_converts(function, (12,))


@pytest.mark.slow
@pytest.mark.parametrize(("module", "shape"), [(Pictures(), (9, 8, 3)), (Sequences(), (3, 5))])
def test_flax_layers_give_the_same_numbers(module, shape):
    assert_converts(with_weights(module, shape), shape)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (jnp.sort, "primitive `sort`"),
        (lambda x: lax.while_loop(lambda y: y[0] < 0, abs, x), "primitive `while`"),
        (lambda x: x.astype(jnp.bfloat16).astype(float), "bfloat16"),
        (lambda x: x.astype(int) & 3, "bitwise"),
        (lambda x: jax.pure_callback(np.sin, x, x), "pure_callback"),
        (lambda x, key: x + jax.random.normal(key, x.shape), "draws random numbers"),
        (lambda x: (x, x), "returns a tuple"),
        (lambda x: x + RANDOM.normal(), "differ from the policy's own"),
    ],
)
def test_what_no_graph_holds_is_refused_by_name(function, words):
    with pytest.raises(mjxshift.UsageError, match=words):
        traced_policy(function_policy(function), jax.ShapeDtypeStruct((3,), np.float32))


@pytest.mark.slow
def test_a_function_of_64_bits_becomes_a_graph_of_32():
    with jax.enable_x64():
        weights = jnp.asarray(TABLE, float)
        assert_converts(lambda x: jnp.tanh(x @ weights) + x[x.argmax()] * jnp.arange(12), (12,))

"""Counted loops, buffers, tables, packed lists and the dense matrix, against NumPy."""

import numpy as np
import pytest

from mjxshift.physics.fused.algebra import array
from mjxshift.physics.fused.codegen.cpu import CpuKernel
from mjxshift.physics.fused.codegen.memory import Buffer, Table, fold_range, for_range, spread
from mjxshift.physics.fused.codegen.runtime_list import PackedList
from mjxshift.physics.fused.codegen.tracer import Graph
from mjxshift.physics.fused.solvers.dense import DenseMatrix
from tests.physics.fused import oracle

EPISODES = 37


def run(program, **values):
    """Returns what `program(graph, **inputs)` gives for each episode's `values`."""
    graph, shapes = Graph(64), {name: value.shape[1:] for name, value in values.items()}
    inputs = {
        name: array(*(graph.input(name, i, False) for i in range(np.prod(shape)))).reshape(shape)
        for name, shape in shapes.items()
    }
    kernel = CpuKernel(graph, shapes, {"result": program(graph, **inputs)}, np.dtype(float))
    return oracle.in_kernel(kernel, values)["result"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(EPISODES, *shape))


@pytest.mark.parametrize("bounds", [(0, 5, 1), (1, 8, 3), (6, -1, -2), (3, 3, 1), (4, 2, 1)])
def test_a_counted_loop_visits_what_range_does_in_its_order(bounds):
    def program(graph, x):
        return array(fold_range(graph, bounds, lambda i, total: total * 2.0 + spread(i), x[0]))

    expected = x = normal(1)
    for i in range(*bounds):
        expected = expected * 2 + i
    np.testing.assert_allclose(run(program, x=x), expected)


def test_a_buffer_is_read_after_what_was_written_before():
    def program(graph, x):
        buffer = Buffer(graph, 6)
        for place, value in enumerate(x):
            buffer[place] = value
        before = buffer[5]

        def accumulate(i):
            buffer[i + 1] += buffer[i]

        for_range(graph, 0, 5, accumulate)
        return array(before, *(buffer[place] for place in range(6)))

    x = normal(6)
    np.testing.assert_allclose(run(program, x=x), np.c_[x[:, 5], x.cumsum(1)])


def test_each_lane_looks_up_its_own_entry_of_a_table():
    def program(graph, x, key):
        table = Table(graph, {k: (x[k], k / 4, 7.0, 5 - k) for k in (1, 2, 4)})
        traced, constant, shared, place = table[key[0]]
        assert shared == 7.0
        return array(traced, constant, Table(graph, list(x))[place])

    x, key = normal(5), np.resize([1, 4, 4, 2, 1], EPISODES)
    expected = np.c_[x[range(EPISODES), key], key / 4, x[range(EPISODES), 5 - key]]
    np.testing.assert_array_equal(run(program, x=x, key=key[:, None] * 1.0), expected)


def test_a_table_can_give_the_bounds_of_a_loop():
    def program(graph, x):
        spans, values = Table(graph, [(0, 2), (2, 2), (3, 6)]), Table(graph, list(x))

        def span(number, total):
            return fold_range(graph, (*spans[number], 1), lambda i, t: t + values[i], total)

        return array(fold_range(graph, (0, 3, 1), span, 0.0))

    x = normal(6)
    np.testing.assert_allclose(run(program, x=x)[:, 0], x.sum(1) - x[:, 2])


@pytest.mark.parametrize("capacity", [2, 6])
def test_a_packed_list_keeps_each_lanes_first_entries_in_order(capacity):
    def program(graph, x):
        kept = PackedList(graph, 0.0, capacity)
        for value in x:
            kept.push(value > 0.0, lambda value=value: value)
        total, _ = kept.fold(lambda entry, c: (c[0] + entry * c[1], c[1] * 10.0), (0.0, 1.0))
        return array(total, kept.count)

    x = normal(6)
    positive = [row[row > 0] for row in x]
    expected = [[p[:capacity] @ 10.0 ** np.arange(len(p[:capacity])), len(p)] for p in positive]
    np.testing.assert_allclose(run(program, x=x), expected)


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (3, 3), (7, 4), (11, 6)])
def test_a_dense_matrix_solves_as_numpy_does(size, rank):
    def program(graph, matrix, rows, b):
        dense = DenseMatrix(graph, np.tril(matrix))
        dense.add_products(rows, rows * 2.0)
        return dense.solve(b)

    root, rows, b = normal(size, size), normal(rank, size, seed=1), normal(size, seed=2)
    rows[:, :, 3:6] = rows[::2, :, :2] = 0
    matrix = root @ root.mT + np.eye(size)
    expected = np.linalg.solve(matrix + 2 * rows.mT @ rows, b[..., None])[..., 0]
    np.testing.assert_allclose(run(program, matrix=matrix, rows=rows, b=b), expected, atol=1e-12)

"""MuJoCo's islands: the sets of kinematic trees that constraints join, which it solves apart."""

import itertools
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, equal, maximum, minimum, select
from mjxshift.physics.fused.constraints.rows import Row, Rows, moved_dofs


class Islands:
    """`labels` holds, for each tree, the number of the first tree of its island.

    Args:
        trees: the tree of each degree of freedom, (nv,). All zeros make one island of the model.
    """

    def __init__(self, trees: np.ndarray, rows: Sequence[Rows]) -> None:
        self.trees, self.count = trees, int(trees.max()) + 1
        self.labels = array(*map(float, range(self.count)))
        for stack in rows:
            if len(spanned := np.unique(trees[moved_dofs(stack)]).tolist()) > 1:
                self.labels = stack.fold(partial(self._joined, spanned), self.labels)

    def sums(self, values: Array) -> Array:
        """Returns, for each tree, the sum of (nv,) `values` over its island."""
        own = array(*(values[self.trees == tree].sum() for tree in range(self.count)))
        totals = own.copy()
        for first, second in itertools.combinations(range(self.count), 2):
            together = equal(self.labels[first], self.labels[second])
            totals[first] += select(together, own[second], 0.0)
        # Only an island's first tree has met all the others. They take its sum, to the last bit.
        for first, second in itertools.combinations(range(self.count), 2):
            totals[second] = select(
                equal(self.labels[second], first), totals[first], totals[second]
            )
        return totals

    def first(self, wanted: Sequence[Mask]) -> list[Mask]:
        """Returns the trees of the first island among the `wanted` trees."""
        labels = [
            select(w, label, self.count) for w, label in zip(wanted, self.labels, strict=True)
        ]
        lowest = reduce(minimum, labels)
        return [w & equal(label, lowest) for w, label in zip(wanted, self.labels, strict=True)]

    def within(self, members: Sequence[Mask], values: Array) -> Array:
        """Returns (nv,) `values`, with zeros outside the trees that are `members`."""
        return array(*(select(members[t], v, 0.0) for t, v in zip(self.trees, values, strict=True)))

    def of(self, members: Sequence[Mask], sums: Array) -> Scalar:
        """Returns the entry of `sums` for the island whose trees are `members`."""
        found = sums[0]
        for is_member, value in zip(members, sums, strict=True):
            found = select(is_member, value, found)
        return found

    def constrained(self, rows: Sequence[Rows]) -> list[Mask]:
        """Returns, for each tree, the lanes in which some row acts on it."""
        held: list[Mask] = [False] * self.count
        for stack in rows:
            held = stack.fold(
                lambda row, so_far: [m | self._reaches(row, t) for t, m in enumerate(so_far)], held
            )
        return held

    def _reaches(self, row: Row, tree: int) -> Mask:
        return row.law.acts & (abs(row.basis[:, self.trees == tree]).sum() > 0.0)

    def _joined(self, spanned: list[int], row: Row, labels: Array) -> Array:
        reached = {tree: self._reaches(row, tree) for tree in spanned}
        lowest: Scalar = reduce(
            minimum, (select(reached[t], labels[t], self.count) for t in spanned)
        )
        absorbed = [select(reached[tree], labels[tree], -1.0) for tree in spanned]
        # A contact joins two trees, but a tendon may join any number.
        if len(row.basis) > 1:
            absorbed = [reduce(maximum, absorbed)]
        for gone in absorbed:
            labels = array(*(select(equal(label, gone), lowest, label) for label in labels))
        return labels

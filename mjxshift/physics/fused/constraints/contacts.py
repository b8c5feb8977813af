"""From contacts to constraint rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, cross, support, zeros
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, is_zero, select, sqrt
from mjxshift.physics.fused.collision.surfaces import GeomPair, Material
from mjxshift.physics.fused.constraints.cone import EllipticCone
from mjxshift.physics.fused.constraints.impedance import softness
from mjxshift.physics.fused.constraints.laws import Barrier, Law
from mjxshift.physics.fused.constraints.rows import Row, Rows
from mjxshift.physics.fused.smooth.kinematics import Pose

ELLIPTIC = int(mujoco.mjtCone.mjCONE_ELLIPTIC)


class Pair(NamedTuple):
    """`geoms` and `bodies` hold two numbers each. Positions are measured from `origin`."""

    geoms: Array
    bodies: Array
    origin: Array
    material: Material
    margin: Scalar
    inverse_weight: Scalar


class Touch(NamedTuple):
    """A contact, in the lanes in which it `exists`. It pushes only if `violation` is negative.

    `violation` is its distance less the margin, and zero in the other lanes. Contacts that come
    from tables have the `pair_number`, their pair's row there.
    """

    pair: Pair
    exists: Mask
    violation: Scalar
    point: Array
    normal: Array
    tangent: Array
    pair_number: Scalar = 0.0


class ContactRow(NamedTuple):
    """`wrenches` holds a unit force and torque on the second body for each row of the basis."""

    touch: Touch
    wrenches: Array
    row: Row


class ContactGroup:
    """The contacts of `pairs`, which have one `condim` and one power of `solimp`.

    Args:
        found: a list whose entries `touch` makes into contacts.
    """

    def __init__(
        self,
        pose: Pose,
        pairs: Sequence[GeomPair],
        found: RuntimeList[Any],
        touch: Callable[[Any], Touch],
        motion: tuple[Array, Array],
    ) -> None:
        self._pose, self.pairs = pose, pairs
        self._bodies = pose.model.mj.geom_bodyid[[pair.geoms for pair in pairs]]
        row = partial(self._contact_row, *motion)
        self.contacts = found.map(lambda entry: row(touch(entry)))
        self.rows: Rows = self.contacts.map(lambda contact: contact.row)

    def share(self, pair: Pair, bodies: range) -> Scalar:
        """Returns 1 if `bodies` has only the pair's second body, -1 if only its first, else 0."""
        inside = (self._bodies >= bodies.start) & (self._bodies < bodies.stop)
        shares = np.unique(np.diff(inside.astype(float)))
        if len(shares) == 1:
            return float(shares[0])
        middle, reach = (bodies.start + bodies.stop - 1) / 2, len(bodies) / 2
        first, second = (
            float(known[0])
            if known.all() or not known.any()
            else select(abs(body - middle) < reach, 1.0, 0.0)
            for body, known in zip(pair.bodies, inside.T, strict=True)
        )
        return second - first

    def _contact_row(self, qvel: Array, guess: Array, touch: Touch) -> ContactRow:
        model, (_, _, condim, power) = self._pose.model, self.pairs[0]
        material, inverse_weight = touch.pair.material, touch.pair.inverse_weight
        axes = [touch.normal, touch.tangent, cross(touch.normal, touch.tangent)]
        wrenches = array(*([*axis, 0, 0, 0] for axis in axes), *([0, 0, 0, *axis] for axis in axes))
        wrenches = wrenches[:condim] * 1.0
        basis = self._jacobian(touch, wrenches)
        kept = [0, *(row for row in range(1, condim) if support(basis[row]))]
        frictions = material.friction[[row - 1 for row in kept[1:]]]
        square, is_round = (
            material.friction[0] * material.friction[0],
            model.mj.opt.cone == ELLIPTIC,
        )
        if condim > 1 and not is_round:
            inverse_weight *= (1.0 + square) * square * 2.0 / model["opt.impratio"]
        solimp = array(*material.solimp, power)
        soft = softness(model, material.solref, solimp, inverse_weight, touch.violation)
        weight, damping = (
            select(touch.violation < 0.0, soft.weight, 0.0),
            array(*[soft.damping] * len(kept)),
        )
        law: Law
        if is_round and len(kept) > 1:
            law = EllipticCone.of(
                weight, material.friction[0] / sqrt(model["opt.impratio"]), frictions
            )
            if not is_zero(given := abs(material.solreffriction).sum()):
                own = softness(model, material.solreffriction, solimp, 1.0, 0.0).damping
                damping[1:] = select(given > 0.0, own, soft.damping)
        else:
            edges, copies = _pyramid(1 if is_round else condim, frictions)
            law = Barrier(edges, copies * weight)
        reference = -(basis[kept] @ qvel) * damping
        reference[0] -= soft.stiffness * touch.violation
        return ContactRow(
            touch, wrenches[kept], Row.guessed(model.graph, basis[kept], reference, law, guess)
        )

    def _jacobian(self, touch: Touch, wrenches: Array) -> Array:
        """Returns the joint force of each wrench on the second body together with its reaction."""
        model, jacobian = self._pose.model, zeros(len(wrenches), len(self._pose.links))
        forces, torques = wrenches[:, :3], wrenches[:, 3:]
        for dof, link in enumerate(self._pose.links):
            share = self.share(touch.pair, model.subtree(model.mj.dof_bodyid[dof]))
            if is_zero(share):
                continue
            if link.turns:
                arm = touch.point - (link.origin - touch.pair.origin) - link.point
                jacobian[:, dof] = (forces @ cross(link.axis, arm) + torques @ link.axis) * share
            else:
                jacobian[:, dof] = (forces @ link.axis) * share
        return jacobian


def _pyramid(condim: int, frictions: Array) -> tuple[Array, Array]:
    """Returns the pyramid's edges over the rows that can move, and how often each counts."""
    normal, *axes = np.eye(len(frictions) + 1).astype(object)
    edges = [
        normal + a * (f * s) for a, f in zip(axes, frictions, strict=True) for s in (1.0, -1.0)
    ]
    # Along a direction that nothing can move in, both edges equal the normal: one row serves.
    level = max(1, 2 * (condim - 1)) - len(edges)
    copies = [1.0] * len(edges) + [float(level)] * (level > 0)
    return array(*edges, *[normal] * (level > 0)), array(*copies)

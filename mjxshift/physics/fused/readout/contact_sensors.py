"""The contact sensor: it matches contacts, reduces them to its slots, and reads their fields."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, array, cross, norm, unit_vector, zeros
from mjxshift.physics.fused.codegen.memory import Buffer, Index, Table, fold_range
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, leaves, maximum, negate, select
from mjxshift.physics.fused.collision.detection import MAX_CONTACTS
from mjxshift.physics.fused.constraints.contacts import ContactRow
from mjxshift.physics.fused.readout.bodies import Bodies
from mjxshift.physics.fused.readout.contact_queries import Query, query
from mjxshift.physics.fused.readout.solids import in_site

_LAST = 1e37


class _Contact(NamedTuple):
    """A contact in the lanes in which it `exists`.

    Attributes:
        axes: its normal and two tangents, (3, 3).
        wrench: the force and the torque on the second geom, (2, 3), in world axes.
        motion: the velocity and the spin of the second geom against the first, likewise.
    """

    exists: Mask
    geoms: Array
    pair_number: Scalar
    distance: Scalar
    point: Array
    axes: Array
    wrench: Array
    motion: Array

    def seen_from(self, side: Scalar) -> "_Contact":
        """A `side` of -1 swaps the geoms, which turns the axes about the second tangent."""
        axes = self.axes * array([side], [side], [1.0])
        return self._replace(axes=axes, wrench=self.wrench * side, motion=self.motion * side)


_FIELDS: dict[str, Callable[[_Contact, Array], Array]] = {
    "force": lambda c, origin: c.axes @ c.wrench[0],
    "torque": lambda c, origin: c.axes @ c.wrench[1],
    "dist": lambda c, origin: array(c.distance),
    "pos": lambda c, origin: c.point + origin,
    "normal": lambda c, origin: c.axes[0],
    "tangent": lambda c, origin: c.axes[1],
    "linvel": lambda c, origin: c.axes @ c.motion[0],
    "angvel": lambda c, origin: c.axes @ c.motion[1],
}
_CRITERIA: dict[str, Callable[[_Contact], Scalar]] = {
    "none": lambda c: 0.0,
    "mindist": lambda c: c.distance,
    "maxforce": lambda c: -(c.wrench * c.wrench).sum(),
}


class _Rank(NamedTuple):
    """Contacts go by their `criterion`, and on a tie by their `order` in MuJoCo's list."""

    criterion: Scalar
    order: Scalar

    def precedes(self, other: "_Rank") -> Mask:
        is_no_worse = negate(other.criterion < self.criterion)
        return (self.criterion < other.criterion) | (is_no_worse & (self.order < other.order))


class ContactSensors:
    """All contacts go on one list, which each sensor reads. What none of them reads is dropped."""

    def __init__(self, bodies: Bodies) -> None:
        pose, self._graph = bodies.pose, bodies.model.graph
        self._pose, self._origin = pose, pose.links[-1].origin
        at_origin = (bodies.motion(f).at(-pose.position(f, self._origin)) for f in pose.bodies)
        motions = Table(self._graph, [array(m.velocity, m.spin) for m in at_origin])
        self._contacts: RuntimeList[_Contact] = RuntimeList(self._graph)

        def described(contact: ContactRow) -> _Contact:
            touch, pair = contact.touch, contact.touch.pair
            point = touch.point + (pair.origin - self._origin)
            velocity, spin = motions[pair.bodies[1]] - motions[pair.bodies[0]]
            return _Contact(
                touch.exists,
                pair.geoms,
                touch.pair_number,
                touch.violation + pair.margin,
                point,
                array(touch.normal, touch.tangent, cross(touch.normal, touch.tangent)),
                (bodies.result.solution.forces(contact.row) @ contact.wrenches).reshape(2, 3),
                array(velocity + cross(spin, point), spin),
            )

        for group in bodies.result.contacts:
            group.contacts.for_each(
                lambda each: self._contacts.push(each.touch.exists, partial(described, each))
            )

    def read(self, sensor: int) -> Array:
        mj = self._pose.model.mj
        asked = query(mj, sensor)
        readings = zeros(mj.sensor_dim[sensor]).reshape(asked.slots, -1)
        count = self._fold(asked, lambda _, count: count + 1.0, 0.0)
        if asked.reduction == "netforce":
            net = self._net(asked) | {"found": count}
            values = array(*leaves([net[field] for field in asked.fields]))
            readings[0] = select(count > 0.5, values, readings[0])
            return readings
        has_count = int("found" in asked.fields)
        if has_count:
            readings[:, 0] = [select(count > slot + 0.5, count, 0.0) for slot in range(asked.slots)]
        if size := readings.shape[1] - has_count:
            readings[:, has_count:] = self._foremost(asked, size)
        return readings

    def _fold(self, asked: Query, body: Callable[[_Contact, Any], Any], start: Any) -> Any:
        """Folds over the contacts that match, as the sensor sees them."""

        def visit(contact: _Contact, carry: Any) -> Any:
            side = asked.side(*contact.geoms)
            matches = contact.exists & (abs(side) > 0.5)
            if asked.site is not None:
                matches &= in_site(self._pose, asked.site, contact.point, self._origin)
            return select(matches, body(contact.seen_from(side), carry), carry)

        return self._contacts.fold(visit, start)

    def _foremost(self, asked: Query, size: int) -> Array:
        """Returns the fields but `found`, (slots, size). Each slot takes the next match in rank."""
        slots = Buffer(self._graph, asked.slots * size)
        fields = [_FIELDS[field] for field in asked.fields if field != "found"]

        def consider(previous: _Rank, contact: _Contact, carry: Any) -> Any:
            seen, best, values = carry
            # The contacts of one pair are listed in their order.
            order = contact.pair_number * MAX_CONTACTS + seen
            rank = _Rank(_CRITERIA[asked.reduction](contact), order)
            own = array(*leaves([field(contact, self._origin) for field in fields]))
            is_next = previous.precedes(rank) & rank.precedes(best)
            return seen + 1.0, *select(is_next, (rank, own), (best, values))

        def fill(slot: Index, previous: _Rank) -> _Rank:
            start = (0.0, _Rank(_LAST, _LAST), zeros(size))
            _, rank, values = self._fold(asked, partial(consider, previous), start)
            for place, value in enumerate(values):
                slots[slot * size + place] = value
            return rank

        fold_range(self._graph, (0, asked.slots, 1), fill, _Rank(-_LAST, -_LAST))
        return array(*(slots[place] for place in range(asked.slots * size))).reshape(-1, size)

    def _net(self, asked: Query) -> dict[str, Any]:
        """Returns one contact in world axes that acts as all the matches do, at their centroid."""

        def add(contact: _Contact, sums: Any) -> Any:
            (force, torque), point, weight = contact.wrench, contact.point, norm(contact.wrench[0])
            terms = (force, torque + cross(point, force), point * weight, weight)
            return tuple(total + term for total, term in zip(sums, terms, strict=True))

        force, torque, moment, weight = self._fold(asked, add, (*zeros(3, 3), 0.0))
        share = 1.0 / maximum(mujoco.mjMINVAL, weight)
        return {
            "force": force,
            "torque": torque - cross(moment * share, force),
            "dist": 0.0,
            "pos": (moment + self._origin * weight) * share,
            "normal": unit_vector(3, 0),
            "tangent": unit_vector(3, 1),
        }

"""A height field as MuJoCo collides it: two upright prisms in each cell, with triangles on top.

Lengths are along the field's axes, and from the centre of the geom that may touch it.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, array, cross, identity, norm
from mjxshift.physics.fused.codegen.arithmetic_text import float_type
from mjxshift.physics.fused.codegen.control import loop
from mjxshift.physics.fused.codegen.memory import Buffer, Foreign, for_range, spread
from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Scalar,
    maximum,
    minimum,
    nearest_integer,
    negate,
    select,
    sign,
)
from mjxshift.physics.fused.codegen.transfers import ADDRESS_PARTS, joined_address
from mjxshift.physics.fused.collision.borrowing import BORROWER
from mjxshift.physics.fused.collision.workspaces import WORKSPACE_FIELDS

MOST_HEIGHTS = 2**24
"""Float32 cannot number more."""

_MOST_CELLS = 400

# In cells from the middle of a cell: the corners of its first triangle, anticlockwise, then for
# each edge the far corner of the triangle across it. The second triangle is the first turned round.
_CORNERS = ((-0.5, 0.5), (-0.5, -0.5), (0.5, 0.5))
_ACROSS = ((-1.5, -0.5), (0.5, -0.5), (0.5, 1.5))

_SHARED_HEIGHTS = f"""%ring = load ptr, ptr @workspaces
  %workspace = load ptr, ptr %ring
  %heights.at = getelementptr %Workspace, ptr %workspace, i64 0,
    i32 {2 + WORKSPACE_FIELDS.index("heights")}
  %heights = load ptr, ptr %heights.at"""


class Field(NamedTuple):
    """`cells` and their `spacing` are along x and y. Its heights are those from `start` on.

    They are the model's, or else the episode's own, at `address`.
    """

    start: Scalar
    cells: Array
    spacing: Array
    height: Scalar
    base: Scalar
    radius: Scalar
    address: tuple[Scalar, ...] = ()

    @classmethod
    def of(cls, mj: mujoco.MjModel, geom: int) -> "Field":
        data = mj.geom_dataid[geom]
        cells = array(mj.hfield_ncol[data] - 1.0, mj.hfield_nrow[data] - 1.0)
        size, start = mj.hfield_size[data], float(mj.hfield_adr[data])
        return cls(start, cells, 2.0 * size[:2] / cells, size[2], size[3], mj.geom_rbound[geom])


class RoundedBox(NamedTuple):
    """All points within `rounding` of a box around the origin."""

    rotation: Array
    half: Array
    rounding: Scalar

    def extent(self, direction: Array) -> Scalar:
        """Returns how far it reaches along a unit vector."""
        return abs(direction @ self.rotation) @ self.half + self.rounding

    def farthest(self, direction: Array) -> Array:
        """Returns its farthest point along a unit vector."""
        signs = array(*map(sign, direction @ self.rotation))
        return self.rotation @ (signs * self.half) + direction * self.rounding


class Site(NamedTuple):
    """Names a prism by its cell, and a `turn` of 1 for the first in it or -1 for the second."""

    cell: Array
    turn: Scalar


class Prism(NamedTuple):
    """Edge `i` of its top runs from corner `i` to the next, and `normal` points up.

    `walls` holds the unit normal of the upright face under each edge, and its base is at `floor`.
    Where `turn` is -1, MuJoCo numbers the corners from the last.
    """

    corners: Array
    edges: Array
    normal: Array
    walls: Array
    floor: Scalar
    turn: Scalar

    def beyond_edges(self, point: Array) -> Array:
        """Returns how far `point` is outside each edge, in the plane of the top."""
        return array(*(self.outward(i) @ (point - self.corners[i]) for i in range(3)))

    def outward(self, edge: int) -> Array:
        return cross(self.edges[edge], self.normal) / norm(self.edges[edge])

    def height_of(self, point: Array) -> Scalar:
        """Returns how far `point` is above the plane of the top."""
        return (point - self.corners[0]) @ self.normal


class Ground:
    """The part of a field under a `solid` whose centre is at `position` in the field's frame."""

    def __init__(self, graph: Graph, field: Field, position: Array, solid: RoundedBox) -> None:
        self.graph, self.field, self._solid, self._level = graph, field, solid, position[2]
        self.floor = -field.base - position[2]
        self._centre = position[:2] / field.spacing
        self._extents = array(*map(solid.extent, identity()))
        reach = self._extents[:2] / field.spacing
        self._low, self._high = (self._centre + field.cells * 0.5 + r for r in (-reach, reach))

    def is_clear_of_rim_and_base(self) -> Mask:
        room = (*self._low, *(self.field.cells - self._high), -self._extents[2] - self.floor)
        return reduce(minimum, room) > 0.0

    def for_prisms_in_reach(self, lanes: Mask, visit: Callable[[Site, Mask], None]) -> Mask:
        """Calls `visit` on each prism under the solid, in MuJoCo's order, with the lanes in which
        the two may overlap. Returns the lanes that it left out, as they have too many cells.
        """
        first, last = (self._cell_at(place) for place in (self._low, self._high))
        is_wide = lanes & ((last - first + 1.0).prod() > _MOST_CELLS)

        def in_cell(carry: tuple[Array, Mask]) -> tuple[tuple[Array, Mask], Mask]:
            cell, is_open = carry

            def in_half(turn: Scalar) -> None:
                site = Site(cell, turn)
                visit(site, is_open & self._may_overlap(self.prism(site)))

            for_range(self.graph, 0, 2, lambda half: in_half(1.0 - 2.0 * spread(half)))
            in_row = cell[0] < last[0]
            goes_on = is_open & (in_row | (cell[1] < last[1]))
            following = select(in_row, cell + array(1.0, 0.0), array(first[0], cell[1] + 1.0))
            return (select(goes_on, following, cell), goes_on), goes_on

        loop(self.graph, in_cell, (first, lanes & negate(is_wide)))
        return is_wide

    def prism(self, site: Site) -> Prism:
        corners = self._points(site, _CORNERS)
        flat = array(*_CORNERS) * self.field.spacing
        runs = flat[[1, 2, 0]] - flat
        rises = corners[[1, 2, 0], 2] - corners[:, 2]
        edges = array(*([*(run * site.turn), z] for run, z in zip(runs, rises, strict=True)))
        slopes = array(-rises[2], -rises[0]) / self.field.spacing * site.turn
        upward = array(*-slopes, 1.0)
        walls = array(*(array(run[1], -run[0], 0.0) / norm(run) * site.turn for run in runs))
        return Prism(corners, edges, upward * (1.0 / norm(upward)), walls, self.floor, site.turn)

    def site_at(self, place: Array) -> Site:
        """Returns the prism under a `place`, which is in cells from the field's corner."""
        cell = self._cell_at(place)
        x, y = place - cell
        return Site(cell, select(x < y, 1.0, -1.0))

    def across(self, site: Site) -> Array:
        """Returns, for each edge of a prism's top, the far corner of the triangle across it."""
        return self._points(site, _ACROSS)

    def _may_overlap(self, prism: Prism) -> Mask:
        """False where the normal of a face of either, or the vertical, separates the two."""
        solid, corners = self._solid, prism.corners
        upward = [axis * sign(axis[2]) for axis in solid.rotation.T]
        overlaps = [
            corners[0] @ prism.normal + solid.extent(prism.normal),
            corners[1] @ prism.walls[1] + solid.extent(prism.walls[1]),
            reduce(maximum, corners[:, 2]) + self._extents[2],
            *(
                reduce(maximum, corners @ axis) + half + solid.rounding
                for axis, half in zip(upward, solid.half, strict=True)
            ),
        ]
        return reduce(minimum, overlaps) > 0.0

    def _cell_at(self, place: Array) -> Array:
        return array(*map(_within, map(nearest_integer, place - 0.5), self.field.cells - 1.0))

    def _points(self, site: Site, offsets: tuple[tuple[float, float], ...]) -> Array:
        field, buffer = self.field, Buffer(self.graph, len(offsets) + len(self.field.address))
        nodes = site.cell + 0.5 + array(*offsets) * site.turn
        for place, node in enumerate(nodes):
            column, row = map(_within, node, field.cells)
            buffer[place] = field.start + row * (field.cells[0] + 1.0) + column
        for place, part in enumerate(field.address, len(offsets)):
            buffer[place] = part
        buffer.pass_to(Foreign("heights", partial(_heights, bool(field.address)), (BORROWER,)))
        flat = (nodes - field.cells * 0.5 - self._centre) * field.spacing
        return array(*([*xy, buffer[i] * field.height - self._level] for i, xy in enumerate(flat)))


def _within(value: Scalar, most: Scalar) -> Scalar:
    """Unlike `clip`, it turns NaN into 0, so that the result is safe as an index."""
    return minimum(maximum(value, 0.0), most)


def _heights(is_own: bool, width: int, bits: int) -> str:
    """Replaces three places in `hfield_data` by the heights there, so that the code holds none.

    It only reads what all workspaces share, and so need not borrow one. If the heights are each
    episode's own, their address follows the places.
    """
    vector, singles = f"<{width} x {float_type(bits)}>", f"<{width} x float>"
    base = f"<{width} x ptr>" if is_own else "ptr"
    lookups = (
        f"""
  %slot{i} = getelementptr {vector}, ptr %buffer, i64 {i}
  %place{i} = load {vector}, ptr %slot{i}
  %index{i} = fptosi {vector} %place{i} to <{width} x i32>
  %at{i} = getelementptr float, {base} %heights, <{width} x i32> %index{i}
  %single{i} = call {singles} @llvm.masked.gather.v{width}f32.v{width}p0(
    <{width} x ptr> %at{i}, i32 4, <{width} x i1> splat (i1 true), {singles} poison)
  %height{i} = {"fpext" if bits == 64 else "bitcast"} {singles} %single{i} to {vector}
  store {vector} %height{i}, ptr %slot{i}"""
        for i in range(3)
    )
    return f"""
define internal void @heights(ptr %buffer) #0 {{
  {_own_heights(width, vector) if is_own else _SHARED_HEIGHTS}
  {"".join(lookups)}
  ret void
}}
"""


def _own_heights(width: int, vector: str) -> str:
    parts, wholes = [f"part{i}" for i in range(ADDRESS_PARTS)], f"<{width} x i64>"
    loads = [
        f"%{part}.at = getelementptr {vector}, ptr %buffer, i64 {place}\n"
        f"  %{part} = load {vector}, ptr %{part}.at"
        for place, part in enumerate(parts, len(_CORNERS))
    ]
    cast = f"%heights = inttoptr {wholes} %own to <{width} x ptr>"
    return "\n  ".join([*loads, joined_address("own", parts, vector, wholes), cast])

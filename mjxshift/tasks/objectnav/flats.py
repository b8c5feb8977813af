"""Flats of three rooms: one MuJoCo model, whose geoms each scene moves, sizes and colours.

A long living room lies along x = 0. Two smaller rooms lie beside it, and a door joins each pair.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts.draws import fold_in, uniform

CELL = 0.25
CELLS = 22
"""A flat fits into this many cells along each side."""
EYE_HEIGHT = 1.1
FIELD_OF_VIEW = 90.0

_CEILING, _WALL, _DOOR = 2.4, 0.1, 1.25
_WALLS, _FURNITURE = 9, 7
_GEOM = mujoco.mjtGeom


class ObjectClass(NamedTuple):
    """`size` is MuJoCo's for the shape, and `extent` half of the box around it."""

    shape: mujoco.mjtGeom
    size: tuple[float, float, float]
    extent: tuple[float, float, float]
    colour: tuple[float, float, float]


OBJECTS = {
    "Ball": ObjectClass(_GEOM.mjGEOM_SPHERE, (0.22, 0, 0), (0.22, 0.22, 0.22), (0.9, 0.1, 0.1)),
    "Bin": ObjectClass(_GEOM.mjGEOM_CYLINDER, (0.2, 0.24, 0), (0.2, 0.2, 0.24), (0.1, 0.2, 0.9)),
    "Box": ObjectClass(_GEOM.mjGEOM_BOX, (0.2, 0.2, 0.18), (0.2, 0.2, 0.18), (0.9, 0.85, 0.1)),
    "Plant": ObjectClass(_GEOM.mjGEOM_ELLIPSOID, (0.2, 0.2, 0.3), (0.2, 0.2, 0.3), (0.1, 0.8, 0.1)),
    "Vase": ObjectClass(_GEOM.mjGEOM_CAPSULE, (0.16, 0.15, 0), (0.16, 0.16, 0.31), (0.9, 0.1, 0.9)),
    "Cushion": ObjectClass(
        _GEOM.mjGEOM_BOX, (0.24, 0.24, 0.12), (0.24, 0.24, 0.12), (0.1, 0.9, 0.9)
    ),
}
BOXES = _WALLS + _FURNITURE
SOLIDS = BOXES + len(OBJECTS)
"""The model's first geoms are the walls, the furniture and the objects, in this order."""


class Flat(NamedTuple):
    """One scene. Arrays have a row for each solid, and `colours` one more, for the floor.

    Attributes:
        sides: (2,), the flat's length along x and y in metres.
        centres, extents: the box around each solid, as its centre and half its sides.
    """

    sides: jax.Array
    centres: jax.Array
    extents: jax.Array
    colours: jax.Array

    def model_fields(self, model: Any) -> dict[str, jax.Array]:
        return {
            "geom_pos": model.geom_pos.at[:SOLIDS].set(self.centres),
            "geom_size": model.geom_size.at[:BOXES].set(self.extents[:BOXES]),
            "geom_rgba": model.geom_rgba.at[: SOLIDS + 1, :3].set(self.colours),
        }


def make_model() -> mujoco.MjModel:
    """Nothing in it collides or moves by itself; the agent's head is a mocap body."""
    spec = mujoco.MjSpec()
    spec.default.geom.contype = spec.default.geom.conaffinity = 0
    spec.visual.headlight.active = 0
    middle = CELLS * CELL / 2
    spec.stat.center, spec.stat.extent = (middle, middle, 0), 2 * middle
    spec.visual.map.znear, spec.visual.map.zfar = 0.002, 2
    world = spec.worldbody

    def add(name: str, shape: mujoco.mjtGeom, size: Any, colour: Any, **more: Any) -> None:
        # Away from the origin, or the compiler would take the geom to share its body's frame.
        place = {"pos": (middle, middle, 0)} | more
        world.add_geom(name=name, type=shape, size=size, rgba=(*colour, 1), **place)

    for number in range(_WALLS):
        add(f"wall_{number}", _GEOM.mjGEOM_BOX, (0.1, 0.1, 0.1), (0.8, 0.75, 0.7))
    for number in range(_FURNITURE):
        add(f"furniture_{number}", _GEOM.mjGEOM_BOX, (0.1, 0.1, 0.1), (0.5, 0.35, 0.25))
    for name, kind in OBJECTS.items():
        add(f"object_{name}", kind.shape, kind.size, kind.colour)
    sheet = (middle, middle, 1)
    add("floor", _GEOM.mjGEOM_PLANE, sheet, (0.5, 0.45, 0.4))
    add(
        "ceiling",
        _GEOM.mjGEOM_PLANE,
        sheet,
        (1, 1, 1),
        pos=(middle, middle, _CEILING),
        quat=(0, 1, 0, 0),
    )

    lamps = {"window": ((0.7, 0.3, -0.6), 0.6), "lamp": ((-0.3, -0.7, -0.3), 0.4)}
    for name, (direction, brightness) in lamps.items():
        world.add_light(
            name=name,
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
            dir=direction,
            diffuse=[brightness] * 3,
            ambient=[0.25] * 3,
            specular=[0] * 3,
            castshadow=False,
        )
    head = world.add_body(name="head", mocap=True, pos=(middle, middle, EYE_HEIGHT))
    head.add_camera(name="eye", fovy=FIELD_OF_VIEW, xyaxes=(0, -1, 0, 0, 0, 1))
    # For those who watch from above. The eye is inside it, and so does not see it.
    head.add_geom(
        name="agent",
        type=_GEOM.mjGEOM_ELLIPSOID,
        size=(0.2, 0.1, 0.1),
        rgba=(1, 0.5, 0, 1),
        group=2,
    )
    world.add_camera(name="above", pos=(middle, middle, 9), fovy=48)
    return spec.compile()


def generate(number: Any) -> Flat:
    """Returns the scene with this number, the same on every machine."""
    # One call of the generator compiles much faster than a dozen.
    ends = np.cumsum([7, 13, 6, 21, 14, 12, 21, 18])
    shares = uniform(fold_in(np.zeros(2, np.uint32), number), (int(ends[-1]),))
    draws = iter(jnp.split(shares.astype(np.float32), ends[:-1]))
    sides, walls, slots = _plan(next(draws))
    slots = slots[jnp.argsort(next(draws))[: _FURNITURE + 1]]
    owners = jnp.argsort(next(draws))

    # The first slot holds no furniture, so the object that gets it stands on the floor.
    halves = _between(next(draws).reshape(-1, 3), (0.25, 0.25, 0.15), (0.36, 0.36, 0.5))
    halves = jnp.concatenate([np.array([[0.3, 0.3, 0]], np.float32), halves])
    gaps = jnp.pad(0.1 * next(draws).reshape(-1, 2), ((1, 0), (0, 0))) + _WALL / 2
    places = slots[:, :2] + slots[:, 2:] * (halves[:, :2] + gaps)
    furniture = jnp.column_stack([places, halves[:, 2]])
    extents = np.array([kind.extent for kind in OBJECTS.values()], np.float32)
    objects = jnp.column_stack([places[owners], 2 * halves[owners, 2] + extents[:, 2]])

    outer, inner, floor, shade = next(draws).reshape(4, 3)
    paints = _between(jnp.stack([outer] * 4 + [inner] * (_WALLS - 4)), 0.65, 0.9)
    woods = _between(next(draws).reshape(-1, 3), (0.35, 0.25, 0.2), (0.6, 0.45, 0.4))
    colours = np.array([kind.colour for kind in OBJECTS.values()], np.float32)
    own = colours + _between(next(draws).reshape(-1, 3), -0.1, 0.1)
    boards = _between(shade[0], 0.25, 0.45) + 0.12 * floor
    return Flat(
        sides,
        jnp.concatenate([walls[0], furniture[1:], objects]),
        jnp.concatenate([walls[1], halves[1:], extents]),
        jnp.concatenate([paints, woods, own, boards[None]]),
    )


def _plan(draws: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array], jax.Array]:
    """Returns the sides, the walls' centres and extents, and the slots for furniture.

    A slot is a point (x, y) on a wall, and the signs of the way into the room from there.
    """
    spans = CELL * (9 + jnp.floor(3 * draws[:4]))
    living, beside, first, second = spans
    width, depth = living + beside, first + second
    # Each door lies on the grid, at least half a metre from the corners of its rooms.
    leeway = (spans[1:] - _DOOR - 1) / CELL + 1
    across, lower, upper = 0.5 + CELL * jnp.floor(draws[4:] * leeway)
    across, upper = living + across, first + upper
    ends = jnp.array(
        [
            [0, 0, width, 0],
            [0, depth, width, depth],
            [0, 0, 0, depth],
            [width, 0, width, depth],
            [living, 0, living, lower],
            [living, lower + _DOOR, living, upper],
            [living, upper + _DOOR, living, depth],
            [living, first, across, first],
            [across + _DOOR, first, width, first],
        ]
    )
    height = jnp.full(_WALLS, _CEILING / 2)
    centres = jnp.column_stack([(ends[:, :2] + ends[:, 2:]) / 2, height])
    extents = jnp.column_stack([(ends[:, 2:] - ends[:, :2] + _WALL) / 2, height])
    rooms = [(0, living, 0, depth), (living, width, 0, first), (living, width, first, depth)]
    corners = [
        [x, y, inward_x, inward_y]
        for west, east, south, north in rooms
        for x, inward_x in ((west, 1), (east, -1))
        for y, inward_y in ((south, 1), (north, -1))
    ]
    return jnp.stack([width, depth]), (centres, extents), jnp.array([*corners, [0, first, 1, 0]])


def _between(share: Any, low: Any, high: Any) -> Any:
    return np.float32(low) + share * (np.float32(high) - np.float32(low))

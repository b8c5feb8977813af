"""Which geoms can touch, and the parameters of their contacts."""

from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.codegen.tracer import Scalar, maximum, minimum, select
from mjxshift.physics.fused.model import Model
from shifts.model.geom_pairs import colliding_pairs


class Surface(NamedTuple):
    """The parameters of a contact. `friction` holds sliding, torsional and rolling friction."""

    condim: int
    friction: Array
    solref: Array
    solimp: Array
    margin: Scalar
    inverse_weight: Scalar


def touching_pairs(model: Model) -> list[tuple[int, int]]:
    if not model.enabled("CONTACT") or not model.enabled("CONSTRAINT"):
        return []
    moves = model.mj.body_dofnum[model.mj.body_weldid[model.mj.geom_bodyid]] > 0
    return [pair for pair in colliding_pairs(model.mj) if moves[list(pair)].any()]


def mixed_surface(model: Model, pair: tuple[int, int]) -> Surface:
    mj, both = model.mj, list(pair)
    priorities = mj.geom_priority[both]
    ruling = both if priorities[0] == priorities[1] else [both[priorities.argmax()]] * 2
    friction = map(maximum, *model["geom_friction"][ruling])
    first, second = model["geom_solref"][ruling]
    is_standard = (first[0] > 0.0) & (second[0] > 0.0)
    return Surface(
        condim=int(max(mj.geom_condim[ruling])),
        friction=array(*(maximum(mujoco.mjMINMU, part) for part in friction)),
        solref=select(is_standard, (first + second) * 0.5, array(*map(minimum, first, second))),
        solimp=model["geom_solimp"][ruling].sum(0) * 0.5,
        margin=model["geom_margin"][both].sum(),
        inverse_weight=model["body_invweight0"][mj.geom_bodyid[both], 0].sum(),
    )

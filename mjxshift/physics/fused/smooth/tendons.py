"""The length of each tendon: a sum over joints, or a path through sites and around geoms."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, direction, norm, unit_vector, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import Fixture, Pose
from mjxshift.physics.fused.smooth.lines import Line, joint_line
from mjxshift.physics.fused.smooth.wrapping import Obstacle, around_cylinder, around_sphere

WRAPS = {
    int(mujoco.mjtWrap.mjWRAP_SPHERE): around_sphere,
    int(mujoco.mjtWrap.mjWRAP_CYLINDER): around_cylinder,
}
_JOINT = int(mujoco.mjtWrap.mjWRAP_JOINT)
_SITE = int(mujoco.mjtWrap.mjWRAP_SITE)
_PULLEY = int(mujoco.mjtWrap.mjWRAP_PULLEY)
STOPS = (_JOINT, _SITE, _PULLEY)


class Span(NamedTuple):
    """A tendon from one site to the next, of whose length `share` counts.

    `wrap` is the place in the model's `wrap_` fields of the geom between them, if there is one.
    """

    start: Fixture
    end: Fixture
    wrap: int | None
    share: Scalar


def tendon_lines(pose: Pose) -> list[Line]:
    return [_tendon(pose, tendon) for tendon in range(pose.model.mj.ntendon)]


def spans(pose: Pose, tendon: int) -> Iterator[Span]:
    """Yields nothing for a fixed tendon."""
    mj, share, start, wrap = pose.model.mj, 1.0, None, None
    for stop in _path(pose.model, tendon):
        if mj.wrap_type[stop] == _PULLEY:
            share, start = 1.0 / pose.model["wrap_prm"][stop], None
        elif mj.wrap_type[stop] in WRAPS:
            wrap = stop
        elif mj.wrap_type[stop] == _SITE:
            end = pose.fixture("site", mj.wrap_objid[stop])
            if start is not None:
                yield Span(start, end, wrap, share)
            start, wrap = end, None


def _path(model: Model, tendon: int) -> range:
    first = model.mj.tendon_adr[tendon]
    return range(first, first + model.mj.tendon_num[tendon])


def _tendon(pose: Pose, tendon: int) -> Line:
    model, mj = pose.model, pose.model.mj
    total = Line(0.0, zeros(mj.nv))
    for stop in _path(model, tendon):
        if mj.wrap_type[stop] == _JOINT:
            line = joint_line(pose, mj.wrap_objid[stop])
            total = total.plus(line.scaled(model["wrap_prm"][stop]))
    for start, end, wrap, share in spans(pose, tendon):
        line = _straight(pose, start, end) if wrap is None else _wrapped(pose, start, end, wrap)
        total = total.plus(line.scaled(share))
    return total


def _straight(pose: Pose, start: Fixture, end: Fixture) -> Line:
    between, relative = pose.between(start, end), pose.relative_jacobian(start, end)[0]
    return Line(norm(between), direction(between, unit_vector(3, 0)) @ relative)


def _wrapped(pose: Pose, start: Fixture, end: Fixture, stop: int) -> Line:
    model, mj = pose.model, pose.model.mj
    # Here `wrap_prm` holds the number of the side site.
    geom, side = mj.wrap_objid[stop], round(mj.wrap_prm[stop])
    frame = pose.fixture("geom", geom)
    beside = None if side < 0 else pose.seen_from(frame, pose.fixture("site", side))
    ends = pose.seen_from(frame, start), pose.seen_from(frame, end)
    obstacle = Obstacle(model["geom_size"][geom, 0], beside)
    length, leaving, arriving = WRAPS[mj.wrap_type[stop]](model.graph, *ends, obstacle)

    def drawn_out(site: Fixture, place: Array, heading: Array) -> Array:
        # The path is the shortest, so only how its ends move against the geom changes its length.
        return (frame.rotation @ heading) @ pose.relative_jacobian(frame.moved(place), site)[0]

    return Line(length, drawn_out(end, ends[1], arriving) - drawn_out(start, ends[0], leaving))

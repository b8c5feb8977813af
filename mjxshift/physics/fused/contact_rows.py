"""The constraint rows of contacts, with pyramidal friction."""

from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, zeros
from mjxshift.physics.fused.collision import Contact, Geom, collide
from mjxshift.physics.fused.impedance import softness
from mjxshift.physics.fused.kinematics import Pose
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rows import Barrier
from mjxshift.physics.fused.tracer import Scalar, is_zero, maximum, when
from shifts.geom_pairs import colliding_pairs


class Surface(NamedTuple):
    """The parameters of a contact, mixed from those of its two geoms."""

    condim: int
    friction: Scalar
    solref: Array
    solimp: Array
    margin: Scalar
    inverse_weight: Scalar


def mixed_surface(model: Model, pair: tuple[int, int]) -> Surface:
    mj, both = model.mj, list(pair)
    priorities = mj.geom_priority[both]
    first, second = both if priorities[0] == priorities[1] else [both[priorities.argmax()]] * 2
    solrefs = model["geom_solref"][[first, second]]
    friction = maximum(*model["geom_friction"][[first, second], 0])
    return Surface(
        condim=max(mj.geom_condim[[first, second]]),
        friction=maximum(mujoco.mjMINMU, friction),
        solref=solrefs.sum(0) * 0.5 if solrefs[:, 0].min() > 0 else solrefs.min(0),
        solimp=model["geom_solimp"][[first, second]].sum(0) * 0.5,
        margin=model["geom_margin"][both].sum(),
        inverse_weight=model["body_invweight0"][mj.geom_bodyid[both], 0].sum(),
    )


def contact_rows(pose: Pose, qvel: Array, guess: Array) -> list[Barrier]:
    pairs = colliding_pairs(pose.model.mj)
    return [row for pair in pairs for row in _pair_rows(pose, pair, qvel, guess)]


def _pair_rows(pose: Pose, pair: tuple[int, int], qvel: Array, guess: Array) -> list[Barrier]:
    model = pose.model
    surface = mixed_surface(model, pair)
    frames = [pose.geom(geom) for geom in pair]
    links = (frames[0].link, frames[1].link)
    origin = pose.link(max(links)).origin
    first, second = (
        Geom(pose.position(frame, zeros(3), origin), frame.rotation, model["geom_size"][geom])
        for geom, frame in zip(pair, frames, strict=True)
    )
    types = (int(model.mj.geom_type[pair[0]]), int(model.mj.geom_type[pair[1]]))

    def build(contact: Contact) -> Barrier:
        jacobian = _relative_jacobian(pose, links, contact.point, origin)
        return _pyramid(model, surface, contact, jacobian, qvel, guess)

    rows = []
    for contact in collide(types, first, second, surface.margin):
        present = contact.exists & (contact.distance < surface.margin)
        if not is_zero(present):
            rows.append(when(present, partial(build, contact))._replace(present=present))
    return rows


def _relative_jacobian(pose: Pose, links: tuple[int, int], point: Array, origin: Array) -> Array:
    """Returns the (3, nv) Jacobian of the second link's velocity at `point` less the first's."""
    first, second = (
        pose.jacobian(i, point - (pose.link(i).origin - origin) - pose.link(i).point)[0]
        for i in links
    )
    jacobian = second - first
    jacobian[:, sorted(set(pose.chain(links[0])) & set(pose.chain(links[1])))] = 0.0
    return jacobian


def _pyramid(
    model: Model, surface: Surface, contact: Contact, jacobian: Array, qvel: Array, guess: Array
) -> Barrier:
    basis, inverse_weight = [contact.normal @ jacobian], surface.inverse_weight
    edges, copies = array([1.0]), array(1.0)
    if surface.condim > 1:
        square = surface.friction * surface.friction
        inverse_weight = inverse_weight * (1.0 + square) * square * 2.0 / model["opt.impratio"]
        tangents = [tangent @ jacobian for tangent in contact.tangents()]
        basis += [tangent for tangent in tangents if not all(map(is_zero, tangent))]
        axes = np.eye(len(basis)).astype(object)
        sloped = [axes[0] + axis * (surface.friction * s) for axis in axes[1:] for s in (1.0, -1.0)]
        # Along a tangent that nothing can move in, both edges equal the normal: one row serves.
        level = 4 - len(sloped)
        edges = array(*sloped, *[axes[0]] * (level > 0))
        copies = array(*[1.0] * len(sloped), *[float(level)] * (level > 0))
    violation = contact.distance - surface.margin
    soft = softness(model, surface.solref, surface.solimp, violation, inverse_weight)
    targets = -(edges @ (array(*basis) @ qvel)) * soft.damping + soft.push
    return Barrier.guessed(array(*basis), edges, targets, copies * soft.weight, guess)

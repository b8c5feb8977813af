"""The touch sensor: the normal force of the contacts whose outward ray meets a site."""

from functools import partial

from mjxshift.physics.fused.codegen.tracer import Scalar, is_zero, maximum, select
from mjxshift.physics.fused.constraints.contacts import ContactGroup, ContactRow
from mjxshift.physics.fused.forward import Forward
from mjxshift.physics.fused.readout.solids import SOLIDS


def touch(result: Forward, site: int) -> Scalar:
    pose, mj = result.pose, result.pose.model.mj
    frame, body = pose.fixture("site", site), mj.site_bodyid[site]
    chord = partial(SOLIDS[mj.site_type[site]].chord, pose.model["site_size"][site])

    def add(group: ContactGroup, contact: ContactRow, total: Scalar) -> Scalar:
        pair, point, normal = contact.touch.pair, contact.touch.point, contact.touch.normal
        share = group.share(pair, range(body, body + 1))
        if is_zero(share):
            return total
        start = (point - pose.position(frame, pair.origin)) @ frame.rotation
        enters, leaves = chord(start, (normal @ frame.rotation) * -share)
        counts = (maximum(0.0, enters) < leaves) & (abs(share) > 0.5)
        return total + select(counts, maximum(0.0, result.solution.forces(contact.row)[0]), 0.0)

    total: Scalar = 0.0
    for group in result.contacts:
        total = group.contacts.fold(partial(add, group), total)
    return total

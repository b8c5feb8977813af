"""Which geoms of a model can touch."""

import itertools

import mujoco
import numpy as np


def colliding_pairs(model: mujoco.MjModel) -> list[tuple[int, int]]:
    """Returns the geom pairs that pass MuJoCo's filters, each in MuJoCo's order, by geom type.

    Pairs that the model lists explicitly are not included.
    """
    filter_parents = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    excluded = set(model.exclude_signature.tolist())
    weld = model.body_weldid
    parent_weld = weld[model.body_parentid[weld]]
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    pairs = []
    for first, second in itertools.combinations(solid, 2):
        a, b = sorted(model.geom_bodyid[[first, second]].tolist())
        compatible = (model.geom_contype[first] & model.geom_conaffinity[second]) or (
            model.geom_contype[second] & model.geom_conaffinity[first]
        )
        related = weld[a] and weld[b] and (weld[a] == parent_weld[b] or weld[b] == parent_weld[a])
        if not compatible or weld[a] == weld[b] or (a << 16) + b in excluded:
            continue
        if not (filter_parents and related):
            in_order = model.geom_type[first] <= model.geom_type[second]
            pairs.append((first, second) if in_order else (second, first))
    return pairs

"""Which geoms of a model can touch."""

import mujoco
import numpy as np


def colliding_pairs(model: mujoco.MjModel) -> list[tuple[int, int]]:
    """Returns the geom pairs that pass MuJoCo's filters, each in MuJoCo's order, by geom type.

    Pairs that the model lists explicitly are not included.
    """
    filter_parents = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    accepts = (model.geom_contype[solid, None] & model.geom_conaffinity[solid]) != 0
    pairs = solid[np.argwhere(np.triu(accepts | accepts.T, 1))]
    bodies = np.sort(model.geom_bodyid[pairs], axis=1).astype(np.int64)
    welds = model.body_weldid[bodies]
    kept = welds[:, 0] != welds[:, 1]
    kept &= ~np.isin((bodies[:, 0] << 16) + bodies[:, 1], model.exclude_signature)
    if filter_parents:
        parents = model.body_weldid[model.body_parentid[welds]]
        kept &= ~(welds.all(1) & (welds == parents[:, ::-1]).any(1))
    pairs = pairs[kept]
    types = model.geom_type[pairs]
    in_order = np.where(types[:, :1] <= types[:, 1:], pairs, pairs[:, ::-1])
    return [(first, second) for first, second in in_order.tolist()]

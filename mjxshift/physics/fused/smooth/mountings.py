"""Where geoms, sites, cameras and inertial frames sit on their bodies.

MuJoCo snaps a frame that is within a millionth of its body's frame, or of the inertial one, onto
that frame, and notes this in `*_sameframe`. A frame that varies is taken as it is given.
"""

import mujoco

from mjxshift.physics.fused.algebra import Array, unit_vector, zeros
from mjxshift.physics.fused.model import Model

_NONE = int(mujoco.mjtSameFrame.mjSAMEFRAME_NONE)
_BODY = int(mujoco.mjtSameFrame.mjSAMEFRAME_BODY)
_BODY_AXES = int(mujoco.mjtSameFrame.mjSAMEFRAME_BODYROT)
_INERTIA = int(mujoco.mjtSameFrame.mjSAMEFRAME_INERTIA)
_INERTIA_AXES = int(mujoco.mjtSameFrame.mjSAMEFRAME_INERTIAROT)


def mounting(model: Model, kind: str, index: int) -> tuple[Array, Array]:
    """Returns the position and the quaternion of a `geom`, `site` or `cam` in its body."""
    body = getattr(model.mj, f"{kind}_bodyid")[index]
    same = _NONE if kind == "cam" else getattr(model.mj, f"{kind}_sameframe")[index]
    return _snapped(model, f"{kind}_", index, body, same)


def inertial_mounting(model: Model, body: int) -> tuple[Array, Array]:
    return _snapped(model, "body_i", body, body, model.mj.body_sameframe[body])


def _snapped(model: Model, prefix: str, index: int, body: int, same: int) -> tuple[Array, Array]:
    position, quaternion = model[f"{prefix}pos"][index], model[f"{prefix}quat"][index]
    moves, turns = (model.varies(prefix + part, index) for part in ("pos", "quat"))
    if same in (_BODY, _BODY_AXES) and not turns:
        return zeros(3) if same == _BODY and not moves else position, unit_vector(4, 0)
    if same in (_INERTIA, _INERTIA_AXES) and not (turns or model.varies("body_iquat", body)):
        centre, axes = inertial_mounting(model, body)
        stays = same == _INERTIA and not (moves or model.varies("body_ipos", body))
        return centre if stays else position, axes
    return position, quaternion

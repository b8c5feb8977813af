"""The colour that a geom is drawn in."""

from typing import Any

import jax.numpy as jnp
import numpy as np

_UNSET = np.array([0.5, 0.5, 0.5, 1.0], np.float32)


def shown_rgba(rgba: Any, materials: Any, mat_rgba: Any, xp: Any = jnp) -> Any:
    """As in MuJoCo, a material's colour holds until the geom's own differs from the default.

    `rgba` is (n, 4), and `materials` (n,), with -1 for none.
    """
    if not len(mat_rgba):
        return rgba
    inherits = (materials >= 0) & (rgba == _UNSET).all(1)
    return xp.where(inherits[:, None], xp.asarray(mat_rgba)[materials], rgba)

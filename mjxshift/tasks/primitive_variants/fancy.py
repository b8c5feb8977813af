"""The interfaces of Fancy Gym's own tasks, each with its primitives' defaults."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.primitive_variants.interface import RawInterface


class ReacherInterface(RawInterface):
    mp_config: ClassVar = {"DMP": {"phase_kwargs": {"alpha_phase": 2}}}

    @property
    def context_mask(self) -> np.ndarray:
        n = self.task.n_links
        return self.mask_of(np.s_[2 * n : 2 * n + 2])

    def current_pos(self, scene: Scene) -> Any:
        return scene.data.qpos[: self.task.n_links]

    def current_vel(self, scene: Scene) -> Any:
        return scene.data.qvel[: self.task.n_links]

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        n = self.task.n_links
        return _observed_angles(self.current_pos(scene), obs), obs[2 * n + 2 : 3 * n + 2]


def _observed_angles(angles: jax.Array, obs: jax.Array) -> jax.Array:
    """Reads the leading cosines and sines, which cannot tell whole turns; `angles` gives those."""
    n = len(angles)
    error = jnp.arctan2(obs[n : 2 * n], obs[:n]) - angles
    return angles + error - 2 * jnp.pi * jnp.round(error / (2 * jnp.pi))

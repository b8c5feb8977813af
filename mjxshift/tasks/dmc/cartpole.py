"""A chain of poles on a cart, to be balanced or first swung up."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.dmc.rewards import bell, inside, thrift
from mjxshift.tasks.draws import symmetric

MAX_POLES = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cartpole(ControlTask):
    swing_up: bool = False
    sparse: bool = False
    num_poles: int = 1

    domain: ClassVar = "cartpole"

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 1 <= self.num_poles <= MAX_POLES:
            raise UsageError(f"'num_poles' must be 1 to {MAX_POLES}, not {self.num_poles}.")
        pole, style = spec.body("pole_1"), spec.find_default("pole")
        for number in range(2, self.num_poles + 1):
            pole = pole.add_body(name=f"pole_{number}", pos=[0, 0, 1])
            pole.add_joint(style, name=f"hinge_{number}")
            pole.add_geom(style, name=f"pole_{number}")
        # The floor and the cameras make room for the longer chain.
        spec.geom("floor").pos[2] -= self.num_poles - 1
        for camera in spec.worldbody.cameras if self.num_poles > 1 else ():
            camera.pos[1] = -2 * self.num_poles - (camera.name == "fixed")

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        shape, (position_key, velocity_key) = scene.data.qpos.shape, jax.random.split(key)
        if self.swing_up:
            spread = jnp.full(shape, 0.1).at[:2].set(0.01)
            qpos = (spread * jax.random.normal(position_key, shape)).at[1].add(jnp.pi)
        else:
            qpos = symmetric(position_key, jnp.full(shape, 0.034).at[0].set(0.1), shape)
        return qpos, 0.01 * jax.random.normal(velocity_key, shape)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        poles = scene.data.xmat[2:]
        tilts = jnp.stack([poles[:, 2, 2], poles[:, 0, 2]], 1)
        return {"position": jnp.append(scene.data.qpos[0], tilts), "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        cart, cosines = scene.data.qpos[0], scene.data.xmat[2:, 2, 2]
        if self.sparse:
            return inside(cart, -0.25, 0.25) * jnp.all(cosines >= 0.995)
        upright = jnp.mean(1 + cosines) / 2
        centred = (1 + bell(cart, margin=2)) / 2
        calm = (1 + jnp.min(bell(scene.data.qvel[1:], margin=5))) / 2
        return upright * centred * calm * thrift(scene.data.ctrl)

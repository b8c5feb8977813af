"""A chain of masses on springs, to be brought to rest at a quadratic cost."""

import dataclasses
import itertools
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc.base import ControlTask

MAX_BODIES = 100
CONTROL_COST = 0.1
AT_REST = 1e-6
"""The length of the state, positions and velocities together, below which an episode ends."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lqr(ControlTask):
    """Motors without bounds drive the first `n_actuators` masses. A reward may be negative."""

    n_bodies: int = 2
    n_actuators: int = 1

    domain: ClassVar = "lqr"

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 1 <= self.n_actuators <= self.n_bodies <= MAX_BODIES:
            raise UsageError(
                f"'n_bodies' must be 1 to {MAX_BODIES}, and 'n_actuators' 1 to 'n_bodies', not "
                f"{self.n_bodies} and {self.n_actuators}."
            )
        # The springs that the suite draws from the seed 0. Every second draw is for a damper of 0.
        springs = np.random.RandomState(0).uniform(15, 25, (self.n_bodies, 2))[:, 0]
        body, sites = spec.worldbody, []
        for number, spring in enumerate(springs):
            body = body.add_body(name=f"body_{number}", pos=[0.25, 0, 0 if number else 0.1])
            joint = body.add_joint(name=f"joint_{number}")
            joint.stiffness[0] = spring
            body.add_geom(name=f"geom_{number}")
            sites.append(body.add_site(name=f"site_{number}"))
            if number < self.n_actuators:
                spec.add_actuator(
                    name=f"motor_{number}", trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint.name
                )
        for number, ends in enumerate(itertools.pairwise(sites)):
            drawn = spec.add_tendon(name=f"tendon_{number}")
            for site in ends:
                drawn.wrap_site(site.name)

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-mujoco.mjMAXVAL, mujoco.mjMAXVAL, (mj_model.nu,), np.float32)

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        direction = jax.random.normal(key, scene.data.qpos.shape)
        return jnp.sqrt(2) * direction / jnp.linalg.norm(direction), scene.data.qvel

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        after, outcome = super().step(scene, action, physics)
        length = jnp.linalg.norm(jnp.append(after.data.qpos, after.data.qvel))
        return after, outcome._replace(terminated=length < AT_REST)

    def reward(self, scene: Scene) -> jax.Array:
        return 1 - (jnp.sum(scene.data.qpos**2) + CONTROL_COST * jnp.sum(scene.data.ctrl**2)) / 2

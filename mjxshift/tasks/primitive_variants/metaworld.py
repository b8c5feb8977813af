"""All fifty of Meta-World's tasks have a ProMP, a DMP and a ProDMP, under `-v2` and `-v3`.

They use the `metaworld` controller. A plan's positions are the hand's target in centimetres, and
then the gripper. With `measure="observation"` the controller gets the observed hand, which trails
its target, and the true gripper.

- The ProMP has `weights_scale` 10.
- The DMP has `weights_scale` 1500, `goal_scale` 10 and `relative_goal`. Fancy Gym has no DMP for
  Meta-World.
- The ProDMP has a tau equal to the duration, `weights_scale` 10, `auto_scale_basis` and
  `disable_goal`.

The context is the positions of the object and the goal. In `assembly`, `pick-out-of-hole` and the
`plate-slide` tasks it is the goal alone, and in `basketball` it is the hand and the goal.
"""

from typing import Any, ClassVar

import gymnasium
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.sawyer import ACTION_SCALE
from mjxshift.tasks.primitive_variants.interface import PlanHooks, RawInterface, RawInterfaceWrapper

_HAND, _OBJECT, _GOAL = np.s_[:3], np.s_[4:7], np.s_[36:39]
_CONTROLLER = {"controller_kwargs": {"controller_type": "metaworld"}}


class _Sawyer(PlanHooks):
    """The state is the hand's target and the fingers. The context is the object and the goal."""

    mp_config: ClassVar = {
        "ProMP": _CONTROLLER | {"traj_gen_kwargs": {"weights_scale": 10}},
        # As in the other two, a parameter of 1 moves the hand by up to about 10 cm.
        "DMP": _CONTROLLER
        | {"traj_gen_kwargs": {"weights_scale": 1500, "goal_scale": 10, "relative_goal": True}},
        "ProDMP": _CONTROLLER
        | {
            "traj_gen_kwargs": {
                "weights_scale": 10,
                "auto_scale_basis": True,
                "disable_goal": True,
            },
            # Naming the type drops the default tau, so the plan's duration takes its place.
            "phase_kwargs": {"phase_generator_type": "exp"},
        },
    }
    context: ClassVar[tuple[slice, ...]] = (_OBJECT, _GOAL)

    @property
    def context_mask(self) -> np.ndarray:
        return self.mask_of(*self.context)


class NativeInterface(_Sawyer, RawInterface):
    def __new__(cls, env: Any, *args: Any, **kwargs: Any) -> Any:
        """Around Meta-World's own environment it gives that one's interface, with this context."""
        if isinstance(env, gymnasium.Env) and not hasattr(env.unwrapped, "pure"):
            settings = {"context": cls.context, "mp_config": cls.mp_config}
            return type(cls.__name__, (HostedInterface,), settings)(env)
        return super().__new__(cls, env, *args, **kwargs)

    def current_pos(self, scene: Scene) -> Any:
        finger = scene.data.qpos[self.mj_model.joint("r_close").qposadr]
        return jnp.concatenate([scene.data.mocap_pos[0] / ACTION_SCALE, finger])

    def current_vel(self, scene: Scene) -> Any:
        return jnp.zeros(4)

    def observed(self, scene: Scene, obs: Any) -> tuple[Any, Any]:
        return self.current_pos(scene).at[:3].set(obs[_HAND] / ACTION_SCALE), jnp.zeros(4)


class NativeGoalInterface(NativeInterface):
    context: ClassVar = (_GOAL,)


class NativeHandAndGoalInterface(NativeInterface):
    context: ClassVar = (_HAND, _GOAL)


class HostedInterface(_Sawyer, RawInterfaceWrapper):
    @property
    def current_pos(self) -> Any:
        data = self.unwrapped.data  # type: ignore[attr-defined]
        return np.concatenate([data.mocap_pos[0] / ACTION_SCALE, data.joint("r_close").qpos])

    @property
    def current_vel(self) -> Any:
        return np.zeros(4)

    def observed(self, obs: Any) -> tuple[Any, Any]:
        return np.append(obs[_HAND] / ACTION_SCALE, self.current_pos[3]), np.zeros(4)


class GoalInterface(HostedInterface):
    context: ClassVar = (_GOAL,)


class HandAndGoalInterface(HostedInterface):
    context: ClassVar = (_HAND, _GOAL)

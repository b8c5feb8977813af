"""Transforms that add a cost to a task's `info["cost"]`, for constrained learning."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.env import Env, Start, Wrapper, wrapper_chain
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.references import is_instance
from shifts import Stack
from shifts.arguments import convert
from shifts.draws import KEY_SHAPE

_HOSTED_BLACK_BOX = "mjxshift.wrappers.black_box.hosted:HostedBlackBox"


class Cost(abc.ABC):
    """Adds 1 in each step that ends in violation. What the policy sees and does stays the same."""

    @abc.abstractmethod
    def is_violated(self, xp: Any, mj_model: Any, model: Any, data: Any, info: Any) -> Any:
        """`xp` is NumPy or JAX's. The nominal `mj_model` is None for a task without one."""

    def adapt_actor(self, actor: Any) -> Any:
        return actor

    def wrap(self, env: Env) -> Env:
        return _CostedEnv(env, self)

    def wrap_hosted(self, env: gymnasium.Env) -> gymnasium.Env:
        return _CostedHost(env, self)


@dataclasses.dataclass(frozen=True)
class VelocityCost(Cost):
    """Adds 1 to `info["cost"]` in each step that ends with the robot moving too fast.

    Safety-Gymnasium's velocity tasks have this kind of cost. The velocity is the task's
    `info["x_velocity"]` and `info["y_velocity"]`, or else that of the model's first joint, if that
    is a free one.

    Attributes:
        limit: the highest speed over the floor that costs nothing, in m/s.
        forward: whether only the velocity along x counts. That is always so for a robot in a
            vertical plane, such as Hopper.
    """

    limit: float
    forward: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", convert("limit", self.limit, float))
        convert("forward", self.forward, bool)
        if self.limit < 0:
            raise UsageError(f"VelocityCost's 'limit' must not be negative; it is {self.limit}.")

    def is_violated(self, xp: Any, mj_model: Any, model: Any, data: Any, info: Any) -> Any:
        if "x_velocity" in info:
            x, y = info["x_velocity"], info.get("y_velocity")
        elif mj_model and mj_model.njnt and mj_model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:
            x, y = data.qvel[0], data.qvel[1]
        else:
            raise UsageError(
                'VelocityCost needs a task that reports info["x_velocity"], or whose model begins '
                "with a free joint. This one does neither."
            )
        return (x if y is None or self.forward else xp.hypot(x, y)) > self.limit


@dataclasses.dataclass(frozen=True)
class JointLimitCost(Cost):
    """Adds 1 to `info["cost"]` in each step that ends with a joint close to one of its limits.

    Attributes:
        margin: how close is too close, as a share of the joint's range after any shifts. Every
            limited hinge and slide joint counts.
    """

    margin: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "margin", convert("margin", self.margin, float))
        if not 0 <= self.margin < 0.5:
            raise UsageError(
                "JointLimitCost's 'margin' is a share of a joint's range, from 0 to below 0.5; it "
                f"is {self.margin}."
            )

    def is_violated(self, xp: Any, mj_model: Any, model: Any, data: Any, info: Any) -> Any:
        kinds = [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)]
        limited = mj_model and np.isin(mj_model.jnt_type, kinds) & (mj_model.jnt_limited > 0)
        if not np.any(limited):
            raise UsageError(
                "JointLimitCost needs a MuJoCo model with a limited hinge or slide joint."
            )
        position, (low, high) = data.qpos[mj_model.jnt_qposadr[limited]], model.jnt_range[limited].T
        return xp.any(xp.minimum(position - low, high - position) < self.margin * (high - low))


def costs_in(env: Any) -> list[Cost]:
    """Returns those around a pure or a hosted environment, outermost first."""
    return [one.cost for one in wrapper_chain(env) if isinstance(one, _CostedEnv | _CostedHost)]


def _check_place(cost: Cost, is_outside: bool) -> None:
    if is_outside:
        raise UsageError(
            f"{type(cost).__name__} counts the task's own steps, so list it before AutoReset or "
            "BlackBox, on a task that is not a black box already."
        )


def _added(info: Mapping[str, Any], cost: Any, xp: Any) -> dict[str, Any]:
    return {**info, "cost": xp.sum(info.get("cost", 0.0)) + cost}


class _CostedEnv(Wrapper):
    def __init__(self, env: Env, cost: Cost) -> None:
        super().__init__(env)
        self.cost = cost
        first = jax.eval_shape(env.reset, KEY_SHAPE)
        _check_place(cost, bool(env.max_plans) or "final_obs" in first.info)
        jax.eval_shape(self._is_violated, first)

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        state = self.env.reset(key, start, shifts)
        return state.replace(info=_added(state.info, jnp.zeros(()), jnp))

    def step(self, state: State, action: Any) -> State:
        state = self.env.step(state, action)
        cost = (self._is_violated(state) & ~state.diverged).astype(float)
        return state.replace(info=_added(state.info, cost, jnp))

    def _is_violated(self, state: State) -> Any:
        scene = self.env.scene(state)
        return self.cost.is_violated(jnp, self.mj_model, scene.model, scene.data, state.info)

    def __repr__(self) -> str:
        return f"<{type(self.cost).__name__}{self.env!r}>"


class _CostedHost(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env, cost: Cost) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, cost=cost)
        super().__init__(env)
        self.cost, self._inside = cost, env.unwrapped
        _check_place(cost, any(is_instance(one, _HOSTED_BLACK_BOX) for one in wrapper_chain(env)))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        model, data = (getattr(self._inside, name, None) for name in ("model", "data"))
        model = model if isinstance(model, mujoco.MjModel) else None
        is_violated = self.cost.is_violated(np, model, model, data, info)
        cost = float(is_violated and not info.get("diverged"))
        return obs, reward, terminated, truncated, _added(info, cost, np)

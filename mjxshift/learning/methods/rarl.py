"""Robust adversarial RL (Pinto et al., 2017): a learnt adversary pushes the robot."""

import dataclasses
from typing import Any

import gymnasium
import jax
import mujoco
import numpy as np

from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.ppo import Ppo, PpoState
from mjxshift.learning.learner import setting
from mjxshift.learning.methods.adversary import AdversarySettings, AgainstAdversary
from mjxshift.learning.online import with_numbers
from shifts.model.entities import entity_names, select_rows
from shifts.model.mobility import find_mobility, gives_way
from shifts.model.roles import floating_base

_NEWTONS_PER_KILOGRAM = 3.0
"""The default force: about 0.3 of the robot's weight on Earth."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RarlSettings(AdversarySettings):
    """In robust adversarial RL (Pinto et al., 2017), a learnt adversary pushes the robot.

    It pushes along each axis of the world in which the body can move, and its force adds to any
    push among your shifts. The task must be native and have a MuJoCo model.

    The paper's adversary pushes at every step, with a much smaller force. `duty=1` and `burst=1`
    make it push at every step. In two such runs on Hopper, with 16 and 25 N, the policy bore pushes
    of 60 N worse than PPO's did. Within a burst the adversary chooses anew at each step, but its
    exploration noise is held, which biases its gradient towards sustained pushes.

    Attributes:
        body: The body to push, or a list of bodies, named as for the shift `push`. None means
            `torso`, or else the floating base.
        force: The largest force along each axis, in newtons. None means 3 N for each kilogram of
            the robot, which is 47.5 N on Hopper.
        duty: The share of the time in which the adversary pushes.
        burst: The number of steps that one push lasts, or `unroll` if that is less.
    """

    entropy: float = setting(0.01)
    adversary_entropy: float = setting(0.05)
    body: str | int | list[str] | None = None
    force: float | None = setting(None)
    duty: float = setting(0.1, 0, 1)
    burst: int = setting(16, 1, 2**20)


class Rarl(AgainstAdversary):
    settings: RarlSettings
    settings_type = RarlSettings

    def __init__(self, env: Any, steps: int, settings: RarlSettings) -> None:
        model, self.pushes = env.mj_model, _pushes(env.mj_model, settings.body)
        if settings.force is None:
            mass = min(model.body_subtreemass[model.body_rootid[body]] for body, _ in self.pushes)
            force = float(f"{_NEWTONS_PER_KILOGRAM * mass:.3g}")
            settings = dataclasses.replace(settings, force=force)
        super().__init__(env, steps, settings)

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        if env.mj_model is None:
            return "pushes a body, so it needs a task with a MuJoCo model"
        return super().unsupported_reason(env)

    @classmethod
    def own_shifts(cls, env: Any, settings: RarlSettings) -> list[dict[str, Any]]:
        steady: dict[str, Any] = {"interval": 1, "duration": 1, "force": 0.0}
        push: dict[str, Any] = {"target": "dynamics", "mode": "push"}
        return [
            push | {"params": steady | {"body": body, "direction": axis}}
            for body, axis in _pushes(env.mj_model, settings.body)
        ]

    def moves(self) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1, 1, (len(self.pushes),))

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        ours, theirs, coin = jax.random.split(key, 3)
        # The exploration holds through a burst, or else it would average out to no push at all.
        burst = np.arange(shape[0]) // self.settings.burst
        is_on = (jax.random.uniform(coin, shape) < self.settings.duty)[burst]
        held = self.adversary.noise(theirs, shape)[burst]
        return (Ppo.noise(self, ours, shape), is_on), held

    def act_against(
        self, state: PpoState, obs: Any, memory: Any, noise: Any, move: jax.Array
    ) -> tuple[Any, ...]:
        action, memory, choice = Ppo.act(self, state, obs, memory, noise[0])
        size = self.strength(state) * noise[1] * self.settings.force
        return (action, size[:, None] * move), memory, choice, (None, noise[1])

    def step(self, state: PpoState, episode: State, action: Any) -> State:
        action, forces = action
        for position, force in enumerate(forces, -len(forces)):
            episode = with_numbers(episode, position, size=force)
        return super().step(state, episode, action)


def _pushes(model: mujoco.MjModel, bodies: Any) -> list[tuple[int, np.ndarray]]:
    """Returns each body with each axis along which it can move."""
    if bodies is None:
        bodies = "torso" if "torso" in entity_names(model, "body") else floating_base(model)
    mobility, pushes = find_mobility(model).shifts, []
    for body in select_rows(model, "body", bodies, "body"):
        axes = [axis for axis in np.eye(3) if gives_way(mobility[body], axis[None])]
        if not axes:
            name = model.body(body).name or body
            raise UsageError(f"No force can move the body {name!r}. Set 'body' to another.")
        pushes += [(body, axis) for axis in axes]
    return pushes

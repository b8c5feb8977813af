"""The black box around a Gymnasium environment: the same parts, run by a Python loop."""

import dataclasses
import warnings
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.envs.registration import WrapperSpec

from mjxshift.core.env import wrapper_chain
from mjxshift.devices import device_to_keep, running_on
from mjxshift.errors import UsageError
from mjxshift.forks import refuse_in_fork
from mjxshift.tasks.primitive_variants.interface import RawInterfaceWrapper, TransparentWrapper
from mjxshift.wrappers.black_box.config import Config
from mjxshift.wrappers.black_box.planner import PlanHistory, Planner
from mjxshift.wrappers.black_box.rewards import SUMMARIES
from mjxshift.wrappers.black_box.settings import SETTING_NAMES, read_setting


class HostedBlackBox(TransparentWrapper):
    """The action is a primitive's parameter vector. One of `env`'s layers is its interface.

    Attributes:
        generator, controller: the primitive and what tracks it.
    """

    def __init__(self, env: gymnasium.Env, config: Config) -> None:
        super().__init__(env)
        self.interface = interface = interface_of(env)
        self.planner = planner = Planner(
            config, interface, env, float(interface.dt), _horizon_of(env)
        )
        self.generator, self.controller = planner.generator, planner.controller
        self.observation_space, self.action_space = planner.observation_space, planner.action_space
        device = device_to_keep(True)
        self._plan = running_on(device, jax.jit(self._whole_plan))
        self._act = running_on(device, jax.jit(planner.act))
        self._obs: Any = None
        self._history: Any = None
        self._draws = False
        if planner.misfit:
            # Fancy Gym builds such an environment, whose spaces can be looked at.
            warnings.warn(f"This environment cannot be run. {planner.misfit}", stacklevel=2)

    def made_by(self, transform: Any, bare: gymnasium.Env) -> "HostedBlackBox":
        """Lets `spec.make()` repeat `transform.wrap_hosted(bare)`.

        Gymnasium would remake each layer from its recorded arguments, and an interface has none.
        """
        if self.env.spec is not None and bare.spec is not None:
            named = _Named(type(transform).__name__)
            named.transform = transform
            own = WrapperSpec(self.class_name(), f"{__name__}:remake", {"named": named})
            layers = (*bare.spec.additional_wrappers, own)
            self._cached_spec = dataclasses.replace(self.env.spec, additional_wrappers=layers)
        return self

    def __getattr__(self, name: str) -> Any:
        if name in SETTING_NAMES:
            return read_setting(name, self.planner, self._history)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SETTING_NAMES:
            raise UsageError(f"Give {name} in mp_config_override when you make the environment.")
        super().__setattr__(name, value)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        refuse_in_fork()
        if self.planner.misfit:
            raise UsageError(self.planner.misfit)
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs, self._t, self._history = self._flat(obs), 0, self.planner.no_history()
        return self._shown(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        refuse_in_fork()
        if self._obs is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        params = np.asarray(action, np.float32)
        self.planner.check_params(params)
        planned = self._plan(self._history, params, self._measure(), self._t)
        self._history, rows, length = jax.tree.map(np.array, planned)
        valid, *plan = self.planner.inspected(params, *(part[:length] for part in rows))
        if not valid:
            obs, reward, *flags, info = self.planner.refusal(self._obs, params, *plan)
            obs = np.array(obs, self.observation_space.dtype)
            terminated, truncated = self.planner.flags(*map(bool, flags))
            return obs, float(reward), terminated, truncated, {"trajectory_length": 0, **info}

        self.interface.announce_plan(self.planner.timing_of(self._history))
        steps = []
        for desired in zip(*plan, strict=True):
            step_action = np.array(self._act(desired, self._measure()), self.env.action_space.dtype)
            obs, reward, terminated, truncated, info = self.env.step(step_action)
            self._obs, self._t = self._flat(obs), self._t + 1
            self._history = self._history._replace(desired=desired)
            timed = self.planner.timed(np, self._obs, self._t)
            # An environment may return views of memory that its next step overwrites.
            steps.append((step_action, timed, reward, {k: _own(v) for k, v in info.items()}))
            if self._draws:
                self.env.render()
            if terminated or truncated or self._wants_new_plan(timed, step_action):
                break
        actions, observations, rewards, infos = zip(*steps, strict=True)
        info = self._task_info(infos) | {"trajectory_length": len(steps)}
        if self.planner.options.verbose >= 2:
            info["positions"], info["velocities"] = plan
            info["step_actions"], info["step_rewards"] = np.array(actions), np.array(rewards)
            info["step_observations"] = np.array(observations)
        total = self.planner.aggregate.on_host(np.array(rewards, float))
        return self._shown(), total, *self.planner.flags(bool(terminated), bool(truncated)), info

    def render(self) -> Any:
        """In a window, every later control step is drawn too."""
        self._draws = self.render_mode == "human"
        return self.env.render()

    def _whole_plan(self, history: PlanHistory, params: Any, measured: Any, t: Any) -> Any:
        history, cursor = self.planner.begin(history, params, measured, t)
        return history, self.planner.rows(cursor), cursor.num_steps

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        if self.planner.options.measure == "observation":
            return self.planner.checked(np, *self.interface.observed(self._obs))
        return self.planner.checked(np, self.interface.current_pos, self.interface.current_vel)

    def _wants_new_plan(self, obs: np.ndarray, action: np.ndarray) -> bool:
        if not self.planner.options.replans:
            return False
        plans = self._history.plans
        return bool(self.planner.wants_new_plan(plans, self._measure(), obs, action, self._t))

    def _task_info(self, infos: tuple[dict[str, Any], ...]) -> dict[str, Any]:
        names = dict.fromkeys(name for info in infos for name in info)
        if self.planner.options.verbose >= 1:
            return {name: [info.get(name) for info in infos] for name in names}
        return infos[-1] | {
            name: SUMMARIES[name](np.array([info[name] for info in infos if name in info]))
            for name in SUMMARIES.keys() & names
        }

    def _flat(self, obs: Any) -> np.ndarray:
        flat = gymnasium.spaces.flatten(self.env.observation_space, obs)
        return np.array(flat, self.observation_space.dtype)

    def _shown(self) -> np.ndarray:
        return self.planner.shown(np, self._obs, self._t)


class _Named(str):
    """A transform that passes as text, since a spec must be writable as JSON."""

    transform: Any


def remake(env: gymnasium.Env, named: str) -> gymnasium.Env:
    if not isinstance(named, _Named):
        raise UsageError("JSON cannot hold a hosted black box. Make it as it was first made.")
    return named.transform.wrap_hosted(env)


def _own(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def interface_of(env: gymnasium.Env) -> RawInterfaceWrapper:
    for layer in wrapper_chain(env):
        if isinstance(layer, RawInterfaceWrapper):
            return layer
    raise UsageError(
        "A black box needs `current_pos` and `current_vel`. Put a subclass of "
        "mjxshift.RawInterface or of mjxshift.RawInterfaceWrapper among its wrappers."
    )


def time_limit_of(env: gymnasium.Env) -> int | None:
    """Returns the most steps in an episode; None if no layer states a limit."""
    limits = [getattr(layer, "_max_episode_steps", None) for layer in wrapper_chain(env)]
    limits.append(getattr(env.spec, "max_episode_steps", None))
    return min(filter(None, limits), default=None)


def _horizon_of(env: gymnasium.Env) -> int:
    horizon = time_limit_of(env)
    if horizon is None:
        raise UsageError(
            f"{type(env.unwrapped).__name__} has no time limit, so a plan has no length. Wrap it "
            "in gymnasium.wrappers.TimeLimit, or give make_bb `fallback_max_steps`."
        )
    return horizon

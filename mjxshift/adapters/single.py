"""A pure environment behind Gymnasium's interface."""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mjxshift.adapters.blueprint import PINNED, Blueprint
from mjxshift.adapters.compiled import Packed, programs_for
from mjxshift.adapters.conversions import (
    as_action,
    as_start,
    begin,
    check_adaptable,
    goal_functions,
    observation_space_of,
    shift_count,
)
from mjxshift.adapters.mujoco_view import Mirror
from mjxshift.adapters.registration import create
from mjxshift.adapters.render_modes import Screen
from mjxshift.core.env import Env
from mjxshift.core.episode_keys import EpisodeKeys, checked_seed, shift_seeds
from mjxshift.core.spaces import shapes_in
from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.wrappers.transform_hosted import as_member
from shifts import NeedsActor, Writes, is_attack
from shifts.model.fields import get_field


class GymnasiumEnv(gymnasium.Env):
    """`reset(seed=s)` begins the episode of `pure.reset(jax.random.key(s))`.

    Args:
        source: a pure environment, or the blueprint of one.
        seed, shift_seed: begin the random streams of the task and of the shifts, for as long as
            `reset` is given no seed.
        view: arguments of `Viewer`, such as `width` and `camera_name`.

    Attributes:
        pure: the pure environment.
        pinned: model fields that every later episode has in place of the nominal ones.
    """

    def __init__(
        self,
        source: Env | Blueprint,
        seed: int | None = None,
        shift_seed: int | None = None,
        render_mode: str | None = None,
        **view: Any,
    ) -> None:
        self.blueprint = source if isinstance(source, Blueprint) else None
        self._refusal: NeedsActor | None = None
        if isinstance(source, Blueprint):
            env, self._refusal = source.build()
            shifts = shift_seeds(source.specs or (), shift_seed)
        else:
            check_adaptable(source)
            env, shifts = source, [shift_seed] * shift_count(source)
        self._keys = EpisodeKeys([seed, *shifts])
        self._adopt(env)
        self._screen = Screen(env, render_mode, view)
        self.observation_space = observation_space_of(env)
        self.action_space = copy.deepcopy(env.action_space)
        self.render_mode, self.metadata = render_mode, self._screen.metadata
        self.pinned: dict[str, np.ndarray] = {}
        self._action = shapes_in(env.action_space)
        self._packed: Packed | None = None
        self._last_step: tuple[Packed, np.ndarray] | None = None
        self._mirror: Mirror | None = None
        self._frames: list[np.ndarray] = []
        self._spec: EnvSpec | None = None
        vars(self).update(goal_functions(env))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if self._refusal is not None:
            raise self._refusal
        start: dict[str, Any] = as_start(options)
        self.take_writes()
        if self.pinned:
            start[PINNED] = self.pinned
        # A reset that is refused must not use up a draw.
        keys = copy.copy(self._keys)
        given: tuple[Any, Any, Any] = keys.draw(seed), start, self._numbers
        packed, results = self._programs.reset(*given)
        if options and self._programs.read(results)[-1]["diverged"]:
            # Only outside `jit` can a task look at an option's value, and say what is wrong.
            begin(self.pure, *given)
        self._packed = packed
        super().reset(seed=None if seed is None else checked_seed(seed))
        self._keys, self._last_step, self._frames = keys, None, []
        obs, *_, info = self._finish(results)
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before, programs = self._running(), self._programs
        array = as_action(action, self._action.shape, self._action.dtype)
        programs.check_action(action)
        self._packed, results = programs.step(before, array)
        self._last_step = before, array.copy()
        return self._finish(results)

    def render(self, mode: str | None = None) -> Any:
        """`mode` is the older interface: it holds until a call without one."""
        if self.render_mode is None and mode != self._screen.mode:
            self._screen.switch(mode)
            if mode is None or (mode == "human" and self._packed is None):
                return None
        elif self._screen.mode is None:
            warnings.warn('To draw, pass render_mode="human" or "rgb_array" to make.', stacklevel=2)
            return None
        elif mode not in (None, self._screen.mode):
            raise UsageError(f"This environment was made with render_mode={self.render_mode!r}.")
        if self._screen.collects:
            frames, self._frames = self._frames, []
            return frames
        if self._screen.mode == "human" and self._packed is None:
            return None
        return self._screen.draw(self.pure_state)

    def render_steps(self) -> list[Any]:
        """Returns a frame for each control step of the last `step`: many for a primitive."""
        return [self._screen.draw(state) for state in self._visited()]

    def close(self) -> None:
        self._screen.close()
        if hasattr(self.pure, "task"):
            self.pure.task.close()

    @property
    def pure_state(self) -> State:
        """The episode as `pure.step` takes it."""
        packed = self._running()
        return jax.device_put(self._programs.state(packed))

    @property
    def model(self) -> Any:
        """The `MjModel` in force, or the constants of a task that has none."""
        return self._mirrored("model")

    @property
    def data(self) -> Any:
        """The `MjData` in force, or the variables of a task that has none."""
        return self._mirrored("data")

    @property
    def dt(self) -> float | None:
        return self._survey.dt

    @property
    def frame_skip(self) -> int:
        return self.pure.task.frame_skip

    @property  # type: ignore[override]
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        """Gymnasium sets a spec without the time limit, which lies inside this environment."""
        if spec is not None and not hasattr(self.pure, "inner_states"):
            spec = dataclasses.replace(spec, max_episode_steps=self.pure.task.max_episode_steps)
        self._spec = spec

    def _get_obs(self) -> Any:
        """Returns the bare task's observation, without shifts or transforms."""
        packed, space = self._running(), observation_space_of(self.pure.unwrapped)
        return as_member(space, self._programs.observe(packed))

    def set_state(self, qpos: Any, qvel: Any) -> None:
        self.write({}, {"qpos": qpos, "qvel": qvel})

    def bind_actor(self, actor: Callable[[Any], Any]) -> int:
        attacks = sum(map(is_attack, self._planned().specs or ()))
        if attacks:
            self._rebuild(dataclasses.replace(self._planned(), actor=actor))
        return attacks

    def write(self, model: Mapping[str, Any], data: Mapping[str, Any], pin: Any = None) -> None:
        """Writes whole fields of the running episode, and replaces `pinned` by `pin`.

        An element that has never differed from its nominal value costs a compilation.
        """
        self.take_writes()
        blueprint, nominal = self._planned(), self._survey.nominal
        model, data = _fitted(nominal.model, model), _fitted(nominal.data, data)
        pinned = self.pinned if pin is None else _fitted(nominal.model, pin)
        if data:
            self._running()
        editable = blueprint.editable | Writes(_departures(nominal.model, pinned))
        editable |= Writes(
            _departures(nominal.model, model),
            {path: np.ones(data[path].shape, bool) for path in data.keys() - {"qpos", "qvel"}},
        )
        if _count(editable) > _count(blueprint.editable):
            self._rebuild(dataclasses.replace(blueprint, editable=editable))
        self.pinned = pinned
        if self._packed is not None:
            self._packed = self._programs.edited(self._programs.state(self._packed), model, data)
        self._reflect()

    def take_writes(self) -> None:
        """Carries over what was written into `model` and `data`. The former outlasts resets."""
        if self._mirror is None:
            return
        model, data, masks = self._mirror.take_writes()
        if masks:
            pinned = dict(self.pinned)
            for path, value in model.items():
                old = pinned.get(path, get_field(self._survey.mj_model, path))
                pinned[path] = np.where(masks[path], value, np.reshape(old, value.shape))
            self.write(model, {} if self._packed is None else data, pinned)

    def rebuilt(self, blueprint: Blueprint, shift_seed: int | None) -> "GymnasiumEnv":
        """Returns an environment with more shifts, whose older random streams run on as here."""
        env = GymnasiumEnv(blueprint, None, shift_seed, self.render_mode, **self._screen.view)
        env._keys.take_over(self._keys)
        env.pinned, env.action_space = dict(self.pinned), self.action_space
        if self.spec is not None:
            kwargs = self.spec.kwargs | {"shifts": blueprint.specs}
            env.spec = dataclasses.replace(self.spec, kwargs=kwargs)
        return env

    def make_simulator(self) -> Any:
        """Lets shifts that are stacked on top of this environment reach its physics."""
        from mjxshift.adapters.native_simulator import NativeSimulator

        return NativeSimulator(self)

    def _finish(self, results: Packed) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self._programs.read(results)
        self._reflect()
        if self._screen.collects:
            self._frames += self.render_steps()
        elif self._screen.mode == "human":
            self.render_steps()
        return as_member(self.observation_space, obs), reward, terminated, truncated, info

    def _visited(self) -> Iterator[State]:
        ran = False
        if self._last_step is not None and hasattr(self.pure, "inner_states"):
            before, action = self._last_step
            for state in self.pure.inner_states(
                jax.device_put(self._programs.state(before)), action
            ):
                ran = True
                yield state
        if not ran:
            yield self.pure_state

    def _running(self) -> Packed:
        if self._packed is None:
            raise gymnasium.error.ResetNeeded("There is no episode yet: call reset first.")
        self.take_writes()
        return self._packed

    @property
    def _survey(self) -> Any:
        return self.pure.unwrapped.survey  # type: ignore[attr-defined]

    def _planned(self) -> Blueprint:
        if self.blueprint is None:
            raise UsageError(
                "An environment from to_gymnasium stays as it was built. Use mjxshift.make or "
                "make_robust, which also take a Task and transforms."
            )
        return self.blueprint

    def _rebuild(self, blueprint: Blueprint) -> None:
        env, self._refusal = blueprint.build(warn=lambda text: None)
        state = None if self._packed is None else self._programs.state(self._packed)
        self.blueprint, self._last_step = blueprint, None
        self._adopt(env)
        if state is not None:
            # An attack holds its actor, which may be a new one.
            stack = state.episode.shifts
            pairs = zip(stack.layers, env.shifts.layers, strict=True)
            layers = tuple(old.replace(shift=new.shift) for old, new in pairs)
            episode = state.episode.replace(shifts=stack.replace(layers=layers))
            self._packed = self._programs.edited(state.replace(episode=episode), {}, {})

    def _adopt(self, env: Env) -> None:
        self.pure, self._programs = env, programs_for(env)
        self._numbers = jax.device_put(env.shifts) if shift_count(env) else None

    def _mirrored(self, name: str) -> Any:
        survey = getattr(self.pure.unwrapped, "survey", None)
        if survey is None:
            return getattr(self.pure, name)(self.pure_state)
        if survey.mj_model is None:
            values = {**getattr(survey.nominal, name), **self._varying()[name == "data"]}
            return MappingProxyType({key: np.asarray(value)[()] for key, value in values.items()})
        if self._mirror is None:
            self._mirror = Mirror(survey.mj_model)
            self._reflect()
        return getattr(self._mirror, name)

    def _varying(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        if self._packed is None:
            return self.pinned, {}
        episode = self._programs.state(self._packed).episode
        return episode.model, episode.data

    def _reflect(self) -> None:
        """Whoever has asked for `model` or `data` may keep them, so they follow every change."""
        if self._mirror is not None:
            self._mirror.show(*self._varying())

    def __deepcopy__(self, memo: dict[int, Any]) -> "GymnasiumEnv":
        """The copy goes on from the same moment, and shares the compiled programs."""
        self.take_writes()
        env = memo[id(self)] = object.__new__(type(self))
        shared = {"pure", "blueprint", "_programs", "_numbers", "_spec", *goal_functions(self.pure)}
        own = {name: value for name, value in vars(self).items() if name not in shared}
        vars(env).update(vars(self) | copy.deepcopy(own | {"_mirror": None}, memo))
        return env

    def __reduce__(self) -> Any:
        """As with Gymnasium's MuJoCo tasks, another process gets the arguments, not the episode."""
        if self.spec is None:
            raise TypeError("Only an environment from mjxshift.make or make_robust is picklable.")
        return functools.partial(create, **self.spec.kwargs), ()

    def __str__(self) -> str:
        return repr(self.pure)

    __repr__ = __str__


def _fitted(nominal: Any, fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    fitted = {}
    for path, value in fields.items():
        like = get_field(nominal, path)
        if np.size(value) != like.size:
            raise UsageError(f"{path} must have the shape {like.shape}, not {np.shape(value)}.")
        fitted[path] = np.array(value, like.dtype).reshape(like.shape)
    return fitted


def _departures(nominal: Any, fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    masks = {path: value != np.asarray(get_field(nominal, path)) for path, value in fields.items()}
    return {path: np.asarray(mask) for path, mask in masks.items() if mask.any()}


def _count(writes: Writes) -> int:
    return sum(int(mask.sum()) for mask in (*writes.model.values(), *writes.data.values()))

"""The `env.unwrapped` of a native task offers what Gymnasium's MuJoCo environments do.

| Attribute | Meaning |
|---|---|
| `model`, `data` | An `MjModel` and an `MjData` that follow the episode |
| `_get_obs()` | The bare task's observation, without shifts or transforms |
| `set_state(qpos, qvel)`, `dt`, `frame_skip` | As in Gymnasium |
| `compute_reward(achieved, desired, info)` | On goal tasks, the reward for hindsight replay |
| `pure`, `pure_state` | The pure environment and its current `State` |

For a task without a MuJoCo model, `model` and `data` are read-only dictionaries of its constants
and variables. Once you have read either, each step costs an additional forward pass.

You may write the arrays of `model` that shifts can address, as in `model.body_mass[1] *= 2`, and
the state and applied forces in `data`. A write acts from the next call on, with derived constants
brought up to date, and one to the model outlasts resets. The first write to an element compiles
the step again. All other arrays are read-only. A write to a scalar of `model.opt`, or to a
read-only array through an accessor such as `model.geom("floor")`, is taken back and refused at
the next call.

`copy.deepcopy(env)` goes on from the same moment. A pickle holds the settings, not the episode.
"""

import contextlib
import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from mjxshift.adapters.attributes import TaskAttributes, is_same
from mjxshift.adapters.compiled import Packed, compiled_adapter
from mjxshift.adapters.conversions import (
    as_action,
    as_start,
    check_adaptable,
    goal_functions,
    observation_space_of,
    reset_with_keys,
)
from mjxshift.adapters.edits import can_replace, departures, element_count
from mjxshift.adapters.mujoco_view import MujocoView
from mjxshift.adapters.native_simulator import NativeSimulator
from mjxshift.adapters.render_modes import RenderModes
from mjxshift.core.env import Env
from mjxshift.core.episode_keys import EpisodeKeys, checked_seed, shift_seeds
from mjxshift.core.spaces import as_member
from mjxshift.core.state import State
from mjxshift.devices import AUTO, device_to_keep, on_device, on_own_device, running_on
from mjxshift.envs.shifted import PINNED, ShiftedEnv, Use
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.forks import refuse_in_fork
from mjxshift.hosted.simulator import Simulator
from mjxshift.physics.pytrees import shaped_like
from mjxshift.wrappers.black_box.settings import SETTING_NAMES, read_native_setting
from mjxshift.wrappers.filter import actor_inside
from shifts import NeedsActor, Writes, is_attack
from shifts.arguments import convert
from shifts.model.fields import get_field
from shifts.spaces import flatten, shapes_in
from shifts.spec import SpecLike
from shifts.stack_builder import Warn, pins_lost, warn_user

_SHARED_BY_COPIES = ("pure", "task_spec", "_actor", "_attributes", "_compiled", "_numbers", "_spec")


class GymnasiumEnv(gymnasium.Env):
    """`reset(seed=s)` begins the episode of `pure.reset(jax.random.key(s))`.

    Args:
        source: a pure environment, or the spec of one, which edits and actors need.
        seed, shift_seed: begin the random streams of the task and of the shifts, for as long as
            `reset` is given no seed.
        actor: what an attack aims at. It acts on what the transforms give.
        view: arguments of `Viewer`, such as `width` and `camera_name`.

    Attributes:
        pure, task_spec: the pure environment, and its spec if it was built from one.
        pinned: model fields that every later episode has in place of the nominal ones.
    """

    _task_names: frozenset[str] = frozenset()
    _device = AUTO

    def __init__(
        self,
        source: Env | TaskSpec,
        seed: int | None = None,
        shift_seed: int | None = None,
        actor: Callable[[Any], Any] | None = None,
        /,
        render_mode: str | None = None,
        **view: Any,
    ) -> None:
        self.task_spec = source if isinstance(source, TaskSpec) else None
        # No card steps one episode sooner than a core. A pure environment has its device already.
        self._device = device_to_keep(self.task_spec is not None)
        self._actor, self._editable = actor, Writes()
        self._refusal: NeedsActor | None = None
        if isinstance(source, TaskSpec):
            env = self._build(actor, self._editable, warn_user)
            shifts = shift_seeds(source.shifts, shift_seed)
        else:
            check_adaptable(source)
            env, shifts = source, [shift_seed] * len(source.shifts.layers)
        self._keys = EpisodeKeys([seed, *shifts])
        self._adopt(env)
        with on_device(self._device):
            self._render_modes = RenderModes(env, render_mode, view)
        self.observation_space = observation_space_of(env)
        self.action_space = copy.deepcopy(env.action_space)
        self._render_mode, self.metadata = render_mode, self._render_modes.metadata
        self.pinned: dict[str, np.ndarray] = {}
        self._action = shapes_in(env.action_space)
        self._packed: Packed | None = None
        self._last_step: tuple[Packed, np.ndarray] | None = None
        self._mujoco_view: MujocoView | None = None
        self._frames: list[np.ndarray] = []
        self._spec: EnvSpec | None = None
        self._changed_arguments: dict[str, Any] = {}
        own = {*vars(self), "spec", "render_mode"} - goal_functions(env).keys()
        self._task_names = self._attributes.names - own
        if env.max_plans:
            self._task_names |= SETTING_NAMES

    @on_own_device
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        refuse_in_fork()
        if self._refusal is not None:
            raise self._refusal
        start: dict[str, Any] = as_start(options)
        self.take_writes()
        if self.pinned:
            start[PINNED] = self.pinned
        # A reset that is refused must not use up a draw.
        keys = copy.copy(self._keys)
        given: tuple[Any, Any, Any] = keys.draw(seed), start, self._numbers
        packed, results = self._compiled.reset(*given)
        if options and self._compiled.read(results)[-1]["diverged"]:
            # Only outside `jit` can a task look at an option's value, and say what is wrong.
            reset_with_keys(self.pure, *given)
        self._packed = packed
        super().reset(seed=None if seed is None else checked_seed(seed))
        self._keys, self._last_step, self._frames = keys, None, []
        obs, *_, info = self._finish(results)
        return obs, info

    @on_own_device
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self._running()
        array = as_action(action, self._action.shape, self._action.dtype)
        self._compiled.check_action(action)
        self._packed, results = self._compiled.step(before, array)
        self._last_step = before, array.copy()
        return self._finish(results)

    @on_own_device
    def render(self, mode: str | None = None) -> Any:
        """`mode` is the older interface: it holds until a call without one."""
        if self.render_mode is None and mode != self._render_modes.mode:
            self._render_modes.switch(mode)
            if mode is None or (mode == "human" and self._packed is None):
                return None
        elif self._render_modes.mode is None:
            warnings.warn('To draw, pass render_mode="human" or "rgb_array" to make.', stacklevel=2)
            return None
        elif mode not in (None, self._render_modes.mode):
            raise UsageError(f"This environment was made with render_mode={self.render_mode!r}.")
        if self._render_modes.collects:
            frames, self._frames = self._frames, []
            return frames
        if self._render_modes.mode == "human" and self._packed is None:
            return None
        return self._render_modes.draw(self.pure_state)

    @on_own_device
    def render_steps(self) -> list[Any]:
        """Returns a frame for each control step of the last `step`: many for a primitive."""
        return [self._render_modes.draw(state) for state in self._visited()]

    def close(self) -> None:
        self._render_modes.close()
        self.pure.task.close()

    @property
    @on_own_device
    def pure_state(self) -> State:
        """The episode as `pure.step` takes it."""
        packed = self._running()
        return jax.device_put(self._compiled.state(packed))

    @property
    def model(self) -> Any:
        """The `MjModel` in force, or the constants of a task that has none."""
        return self._viewed("model")

    @property
    def data(self) -> Any:
        """The `MjData` in force, or the variables of a task that has none."""
        return self._viewed("data")

    @property
    def dt(self) -> float | None:
        """The seconds in a control step, which follow a shifted timestep."""
        base = self.pure.unwrapped
        if not (isinstance(base, ShiftedEnv) and base.dt and "opt.timestep" in base.carried.model):
            return base.dt
        return base.dt * self.model.opt.timestep / base.mj_model.opt.timestep

    @property
    def frame_skip(self) -> int:
        return self.pure.task.frame_skip

    @property  # type: ignore[override]
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        modes = RenderModes(self.pure, mode, self._render_modes.view)
        self._render_modes.close()
        self._render_modes, self._render_mode, self.metadata = modes, mode, modes.metadata

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        """The episodes' keys are not drawn from it, so it has to seed them."""
        self._keys = EpisodeKeys(
            [int(generator.integers(2**63))] * (1 + len(self.pure.shifts.layers))
        )
        self._np_random, self._np_random_seed = generator, -1

    @property  # type: ignore[override]
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        """Gymnasium sets a spec without the time limit, which lies inside this environment."""
        limit = self.pure.task.max_episode_steps
        self._spec = spec and dataclasses.replace(spec, max_episode_steps=limit)

    def __getattr__(self, name: str) -> Any:
        # A property whose code raises AttributeError also leads here; its error must not be lost.
        if name not in self._task_names or hasattr(type(self), name):
            return object.__getattribute__(self, name)
        if name in SETTING_NAMES and self.pure.max_plans:
            state = None if self._packed is None else self._compiled.state(self._packed)
            return read_native_setting(name, self.pure, state)
        return self._attributes.read(name, self._varying)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._task_names:
            return object.__setattr__(self, name, value)
        attributes = self._attributes
        if name not in attributes.acting:
            with contextlib.suppress(AttributeError):
                if is_same(getattr(self, name), value):
                    return None
            raise attributes.refusal(name)
        if name in attributes.constants:
            written = {attributes.constants[name]: convert(name, value, np.ndarray)}
            return self.write(written, {}, self.pinned | written)
        if name in attributes.variables:
            return self.write({}, {attributes.variables[name]: convert(name, value, np.ndarray)})
        return self._set_arguments({attributes.arguments[name]: value})

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """A wrapper would otherwise keep for itself a name of the task that cannot be read."""
        return super().set_wrapper_attr(name, value, force=force or name in self._task_names)

    @on_own_device
    def _get_obs(self) -> Any:
        """Returns the bare task's observation, without shifts or transforms."""
        packed, space = self._running(), observation_space_of(self.pure.unwrapped)
        return as_member(space, self._compiled.observe(packed))

    def set_state(self, qpos: Any, qvel: Any) -> None:
        self.write({}, {"qpos": qpos, "qvel": qvel})

    def bind_actor(self, actor: Callable[[Any], Any]) -> int:
        attacks = sum(map(is_attack, self._required_spec().shifts))
        if attacks:
            self._rebuild(actor, self._editable)
        return attacks

    @on_own_device
    def write(self, model: Mapping[str, Any], data: Mapping[str, Any], pin: Any = None) -> None:
        """Writes whole fields of the running episode, and replaces `pinned` by `pin`.

        An element that has never differed from its nominal value costs a compilation.
        """
        self.take_writes()
        nominal = self._required_spec().info().nominal
        model, data = shaped_like(nominal.model, model), shaped_like(nominal.data, data)
        pinned = self.pinned if pin is None else shaped_like(nominal.model, pin)
        if data:
            self._running()
        editable = self._editable | Writes(departures(nominal.model, pinned))
        editable |= Writes(
            departures(nominal.model, model),
            {path: np.ones(data[path].shape, bool) for path in data.keys() - {"qpos", "qvel"}},
        )
        if element_count(editable) > element_count(self._editable):
            self._rebuild(self._actor, editable)
        self.pinned = pinned
        if self._packed is not None:
            self._packed = self._compiled.edited(self._compiled.state(self._packed), model, data)
        self._update_view()

    @on_own_device
    def write_memory(self, memory: Any) -> None:
        """Replaces the task's memory in the running episode."""
        self._packed = self._compiled.edited(self.pure.with_memory(self.pure_state, memory), {}, {})

    def take_writes(self) -> None:
        """Carries over what was written into `model` and `data`. The former outlasts resets."""
        if self._mujoco_view is None:
            return
        model, data, masks = self._mujoco_view.take_writes()
        if model or data:
            pinned = dict(self.pinned)
            for path, value in model.items():
                old = pinned.get(path, get_field(self.pure.unwrapped.mj_model, path))
                pinned[path] = np.where(masks[path], value, np.reshape(old, value.shape))
            self.write(model, {} if self._packed is None else data, pinned)

    def pins(self) -> Writes:
        """Returns the elements of the model that have been set by hand."""
        self.take_writes()
        if not self.pinned:
            return Writes()
        return Writes(departures(self._required_spec().info().nominal.model, self.pinned))

    @on_own_device
    def with_shifts(self, added: Sequence[SpecLike], shift_seed: int | None) -> "GymnasiumEnv":
        """Returns an environment with more shifts, whose older random streams run on as here."""
        old, view = self._required_spec(), self._render_modes.view
        spec = old.replace(shifts=[*old.shifts, *added])
        env = GymnasiumEnv(spec, None, shift_seed, self._actor, self.render_mode, **view)
        if element_count(self._editable):
            env._rebuild(self._actor, self._editable)
        for layer in env.pure.shifts.layers[len(old.shifts) :]:
            for doubt in pins_lost(layer, self.pins()):
                warn_user(f"{layer.label}: {doubt}")
        env._keys.take_over(self._keys)
        env.pinned, env.action_space = dict(self.pinned), self.action_space
        env._changed_arguments = self._changed_arguments
        if self.spec is not None:
            kwargs = self.spec.kwargs | {"shifts": spec.shifts}
            env.spec = dataclasses.replace(self.spec, kwargs=kwargs)
        return env

    def compiled_here(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a function of `pure_state`, compiled for this environment's device."""
        return running_on(self._device, jax.jit(function))

    def make_simulator(self) -> Simulator:
        """Lets shifts that are stacked on top of this environment reach its physics."""
        info = self.pure.task_info
        return NativeSimulator(self, info) if info else Simulator(self)

    def _finish(self, results: Packed) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self._compiled.read(results)
        self._update_view()
        if self._render_modes.collects:
            self._frames += self.render_steps()
        elif self._render_modes.mode == "human":
            self.render_steps()
        return as_member(self.observation_space, obs), reward, terminated, truncated, info

    def _visited(self) -> list[State]:
        if self._last_step is None or not self.pure.max_plans:
            return [self.pure_state]
        before, action = self._last_step
        inner = self.pure.inner_states(jax.device_put(self._compiled.state(before)), action)
        return list(inner) or [self.pure_state]

    def _running(self) -> Packed:
        refuse_in_fork()
        if self._packed is None:
            raise gymnasium.error.ResetNeeded("There is no episode yet: call reset first.")
        self.take_writes()
        return self._packed

    def _required_spec(self) -> TaskSpec:
        if self.task_spec is None:
            raise UsageError(
                "An environment from to_gymnasium stays as it was built. Use mjxshift.make or "
                "make_robust, which also take a Task and transforms."
            )
        return self.task_spec

    @on_own_device
    def _build(self, actor: Callable[[Any], Any] | None, editable: Writes, warn: Warn) -> Env:
        """An attack that still lacks its actor gets a stand-in, and the reset is refused."""
        spec, refusal = self._required_spec(), None
        try:
            stack = spec.stack(actor_inside(actor, spec.all_transforms), warn)
        except NeedsActor as error:
            if actor is not None:
                raise
            stack, refusal = spec.stack(flatten, warn), error
        env = spec.native(stack, editable, Use(episodes=1))
        self._actor, self._editable, self._refusal = actor, editable, refusal
        return env

    def _rebuild(self, actor: Callable[[Any], Any] | None, editable: Writes) -> None:
        self._go_on_in(self._build(actor, editable, warn=lambda text: None))

    @on_own_device
    def _set_arguments(self, given: Mapping[str, Any]) -> None:
        """The episode goes on in a task that is compiled anew."""
        task = self.pure.task
        changes = {k: v for k, v in given.items() if not is_same(getattr(task, k), v)}
        if not changes:
            return
        self.take_writes()
        spec = self._required_spec().with_arguments(changes)
        old, self.task_spec = self.task_spec, spec
        try:
            env = self._build(self._actor, self._editable, warn=lambda text: None)
            if spec.recipe.sampler or not can_replace(self.pure, env, self._packed is not None):
                raise UsageError(
                    f"{', '.join(changes)} is part of how this environment was built. Give it as "
                    "an argument when you make the environment."
                )
        except BaseException:
            self.task_spec = old
            raise
        self._go_on_in(env)
        self._changed_arguments = self._changed_arguments | changes
        self.spec = self.spec

    @on_own_device
    def _go_on_in(self, env: Env) -> None:
        state = None if self._packed is None else self._compiled.state(self._packed)
        self._last_step = None
        self._adopt(env)
        if state is not None:
            # An attack holds its actor, which may be a new one.
            stack = state.episode.shifts
            pairs = zip(stack.layers, env.shifts.layers, strict=True)
            layers = tuple(old.replace(shift=new.shift) for old, new in pairs)
            episode = state.episode.replace(shifts=stack.replace(layers=layers))
            self._packed = self._compiled.edited(state.replace(episode=episode), {}, {})

    @on_own_device
    def _adopt(self, env: Env) -> None:
        self.pure, self._compiled = env, compiled_adapter(env, self.task_spec)
        self._numbers = jax.device_put(env.shifts) if len(env.shifts.layers) else None
        self._attributes = TaskAttributes(env.task)
        vars(self).update(goal_functions(env, self._device))

    @on_own_device
    def _viewed(self, name: str) -> Any:
        info = self.pure.task_info
        if info is None:
            return getattr(self.pure, name)(self.pure_state)
        if info.mj_model is None:
            values = {**getattr(info.nominal, name), **self._varying()[name == "data"]}
            return MappingProxyType({key: np.asarray(value)[()] for key, value in values.items()})
        if self._mujoco_view is None:
            self._mujoco_view = MujocoView(info.mj_model)
            self._update_view()
        return getattr(self._mujoco_view, name)

    def _varying(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        if self._packed is None:
            return self.pinned, {}
        episode = self._compiled.state(self._packed).episode
        return episode.model, episode.data

    def _update_view(self) -> None:
        """Whoever has asked for `model` or `data` may keep them, so they follow every change."""
        if self._mujoco_view is not None:
            self._mujoco_view.show(*self._varying())

    def __deepcopy__(self, memo: dict[int, Any]) -> "GymnasiumEnv":
        """The copy goes on from the same moment, and shares the compiled programs."""
        self.take_writes()
        env = memo[id(self)] = object.__new__(type(self))
        shared = {*_SHARED_BY_COPIES, *goal_functions(self.pure)}
        own = {name: value for name, value in vars(self).items() if name not in shared}
        vars(env).update(vars(self) | copy.deepcopy(own | {"_mujoco_view": None}, memo))
        return env

    def __reduce__(self) -> Any:
        """As with Gymnasium's MuJoCo tasks, another process gets the settings, not the episode."""
        if self.spec is None:
            raise TypeError("Only an environment from mjxshift.make or make_robust is picklable.")
        self.take_writes()
        make = functools.partial(load_env_creator(str(self.spec.entry_point)), **self.spec.kwargs)
        # `gymnasium.make` leaves the limit that it was given out of the spec's arguments.
        limit = {"max_episode_steps": self.pure.task.max_episode_steps}
        return make, (), (self._changed_arguments | limit, self.pinned)

    def __setstate__(self, settings: tuple[dict[str, Any], dict[str, np.ndarray]]) -> None:
        arguments, pinned = settings
        self._set_arguments(arguments)
        if pinned:
            self.write({}, {}, pinned)

    def __str__(self) -> str:
        return repr(self.pure)

    __repr__ = __str__

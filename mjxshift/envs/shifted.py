"""The environment that runs a task on an engine, under a stack of shifts."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import chex
import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.env import Env, Start
from mjxshift.core.scene import Scene
from mjxshift.core.spaces import shapes_in, zeros_like
from mjxshift.core.state import State
from mjxshift.envs.task_info import Survey
from mjxshift.errors import UsageError
from mjxshift.physics.engine import Engine
from mjxshift.physics.selection import check_engine_name, create_engine, full_forward
from shifts import Frame, Stack, Writes
from shifts.errors import unknown_name
from shifts.keys import key_data
from shifts.model.fields import changed_fields, get_field, get_fields, set_fields, whole_fields
from shifts.pytree import PyTreeNode


class Episode(PyTreeNode):
    """The leaves of the model and of the data that vary, by path, and the two memories."""

    model: dict[str, jax.Array]
    data: dict[str, jax.Array]
    memory: Any
    shifts: Stack


@dataclasses.dataclass(frozen=True)
class _Physics:
    engine: Engine | None
    substeps: Any
    dt: Any
    idle: Any = None

    def step(self, scene: Scene, substeps: Any = None) -> Scene:
        assert self.engine is not None, "a task without a MuJoCo model does its own stepping"
        steps = self.substeps if substeps is None else substeps
        if self.idle is None:
            data, unconverged = self.engine.step(scene.model, scene.data, steps)
        else:
            data, unconverged = self.engine.step_unless(self.idle, scene.model, scene.data, steps)
        return scene.replace(data=data, unconverged=scene.unconverged + unconverged)

    def forward(self, scene: Scene) -> Scene:
        if self.engine is None:
            return scene
        return scene.replace(data=self.engine.forward(scene.model, scene.data))

    def refresh(self, scene: Scene) -> Scene:
        return scene.replace(model=self.refresh_model(scene.model))

    def refresh_model(self, model: Any) -> Any:
        return model if self.engine is None else self.engine.refresh(model)


class ShiftedEnv(Env):
    """`also_varying` lets environments with different shifts share one kernel."""

    def __init__(
        self,
        survey: Survey,
        shifts: Stack,
        engine: str = "auto",
        also_varying: Writes | None = None,
    ) -> None:
        check_engine_name(engine)
        self.survey, self.task, self.shifts = survey, survey.task, shifts
        self.observation_space, self.action_space = survey.observation_space, survey.action_space
        varying = survey.writes | survey.writes_of(shifts) | (also_varying or Writes())
        self._engine: Engine | None = None
        if survey.pytrees is None:
            self.engine, self._nominal = "analytic", survey.nominal
            self._carried = varying | Writes(
                data=whole_fields(self._nominal.data, self._nominal.data)
            )
        else:
            outputs = (*survey.reads, *survey.reads_of(shifts))
            self._engine = create_engine(engine, survey.pytrees, varying, outputs)
            self.engine, self._carried = self._engine.name, self._engine.carried
            self._nominal = Scene(self._engine.model, self._engine.data)
        self._physics = _Physics(self._engine, self.task.frame_skip, survey.dt or 1.0)

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        key, start, physics = key_data(key), self._checked(start or {}), self._physics
        scene = self._nominal.replace(t=jnp.int32(0), key=key)
        scene = self.task.reset(scene, key, start, physics)
        settled = [scene, scene]

        def settle(frame: Frame) -> Scene:
            """Runs one forward pass for each state of the shifts' edits that anyone looks at."""
            if frame.model is not settled[0].model or frame.data is not settled[0].data:
                settled[0] = scene.replace(model=frame.model, data=frame.data)
                settled[1] = physics.forward(settled[0])
            return settled[1]

        info = zeros_like(self.survey.step_info) | dict(self.task.reset_info(scene))
        stack, seen = self.shifts if shifts is None else shifts, scene
        if any(len(part.shape) > 1 for part in jax.tree.leaves(shapes_in(self.observation_space))):
            # An appearance shift reads no observation afresh, yet the first picture must show it.
            seen = scene.replace(model=stack.looks(scene.model, key))
        frame = self._frame(scene).replace(
            obs=self.task.observe(seen),
            info=info,
            observe=lambda frame: self.task.observe(settle(frame)),
        )
        stack, frame = stack.reset(frame, key, physics.refresh_model)
        state = self._state(settle(frame), frame, stack, False, False, False, {})
        # A shift may add entries to `info` at steps alone.
        stepped = self._shifted_info(stack, frame)
        return state.replace(info=zeros_like(stepped) | state.info)

    def step(self, state: State, action: Any) -> State:
        action = self._checked_action(action)
        scene, refresh = self.scene(state), self._physics.refresh_model
        frame = self._frame(scene).replace(action=action, unphysical=state.unphysical)
        stack, frame = state.episode.shifts.before_step(frame, refresh)
        physics = _Physics(self._engine, frame.substeps, frame.dt, state.idle)
        scene = scene.replace(model=frame.model, data=frame.data)
        scene, outcome = self.task.step(scene, frame.action, physics)
        scene = scene.replace(t=state.t + 1)

        watched = get_fields(scene.data, self._state_fields)
        diverged = state.diverged | _blown_up((watched, frame.action, outcome.reward))
        terminated = diverged | outcome.terminated
        truncated = (scene.t >= self.task.max_episode_steps) | outcome.truncated
        frame = frame.replace(
            model=scene.model,
            data=scene.data,
            t=scene.t,
            obs=self.task.observe(scene),
            reward=jnp.where(diverged, 0.0, outcome.reward),
            done=terminated | truncated,
            info={**zeros_like(self.survey.reset_info), **frame.info, **outcome.info},
        )
        stack, frame = stack.after_step(frame, refresh)
        shifted = scene.replace(model=frame.model, data=frame.data)
        if {"qpos", "qvel"}.intersection(changed_fields(scene.data, frame.data)):
            shifted = physics.forward(shifted)
        stepped = self._state(shifted, frame, stack, terminated, truncated, diverged, state.wrapped)
        return stepped.replace(idle=state.idle)

    def scene(self, state: State) -> Scene:
        """Returns the world as the task sees it: derived fields that it does not read are NaN."""
        episode, nominal = state.episode, self._nominal
        model, data = (
            set_fields(nominal.model, episode.model),
            set_fields(nominal.data, episode.data),
        )
        return Scene(model, data, episode.memory, state.t, state.key, state.unconverged)

    def metrics(self, state: State) -> Mapping[str, jax.Array]:
        return self.task.metrics(self.scene(state))

    def model(self, state: State) -> Any:
        return self.scene(state).model

    def data(self, state: State) -> Any:
        """Derived fields that the task reads are as it saw them; the others are computed now."""
        data = self.scene(state).data
        if self._engine is None:
            return data
        derive = self._others
        for _ in range(jnp.ndim(state.t)):
            derive = jax.vmap(derive)
        return set_fields(data, derive(state.episode))

    @functools.cached_property
    def _others(self) -> Any:
        assert self._engine is not None
        engine = full_forward(self._engine)

        def derive(episode: Episode) -> dict[str, jax.Array]:
            model = set_fields(engine.model, episode.model)
            data = engine.forward(model, set_fields(engine.data, episode.data))
            return get_fields(data, [name for name in engine.outputs if name not in episode.data])

        return jax.jit(derive)

    @property
    def _state_fields(self) -> list[str]:
        return list(self._carried.data) if self._engine is None else ["qpos", "qvel"]

    def _frame(self, scene: Scene) -> Frame:
        physics, goal = self._physics, self.task.goal(scene)
        frame = Frame(scene.model, scene.data, scene.t, substeps=physics.substeps, dt=physics.dt)
        return frame.replace(goal=goal)

    def _shifted_info(self, stack: Stack, frame: Frame) -> dict[str, Any]:
        if all(layer.acts_at_reset_only for layer in stack.layers):
            return {}

        def run_hooks() -> dict[str, Any]:
            acted = frame.replace(action=zeros_like(shapes_in(self.action_space)))
            begun, acted = stack.before_step(acted, lambda model: model)
            return dict(begun.after_step(acted, lambda model: model)[1].info)

        return jax.eval_shape(run_hooks)

    def _state(
        self,
        scene: Scene,
        frame: Frame,
        stack: Stack,
        terminated: Any,
        truncated: Any,
        diverged: Any,
        wrapped: dict[int, Any],
    ) -> State:
        diverged = diverged | _blown_up((frame.obs, frame.reward))
        model = {name: get_field(scene.model, name) for name in self._carried.model}
        data = {name: get_field(scene.data, name) for name in self._carried.data}
        state = State(
            obs=jax.tree.map(
                lambda part: jnp.where(diverged, jnp.zeros_like(part), part), frame.obs
            ),
            reward=jnp.where(diverged, 0.0, frame.reward).astype(float),
            terminated=terminated | diverged,
            truncated=truncated,
            diverged=diverged,
            info={**frame.info, **stack.report()},
            t=scene.t,
            key=scene.key,
            unphysical=frame.unphysical,
            unconverged=jnp.int32(scene.unconverged),
            idle=jnp.bool_(False),
            episode=Episode(model, data, scene.memory, stack),
            wrapped=wrapped,
        )
        # A weak type that turns strong at the first step would make `step` compile twice.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)

    def _checked(self, start: Mapping[str, Any]) -> dict[str, jax.Array]:
        arrays = {}
        for name, value in start.items():
            if name not in self.task.start_keys:
                raise UsageError(unknown_name("start key", name, self.task.start_keys))
            arrays[name] = jnp.asarray(value)
            if name in self._carried.data:
                _check_shape(f"start[{name!r}]", arrays[name], self._carried.data[name].shape)
        return arrays

    def _checked_action(self, action: Any) -> jax.Array:
        expected = shapes_in(self.action_space)
        action = jnp.asarray(action, expected.dtype)
        _check_shape("The action", action, expected.shape)
        return action

    def __repr__(self) -> str:
        labels = "".join(f", {layer.label}" for layer in self.shifts.layers)
        return f"<{type(self.task).__name__} on {self.engine}{labels}>"


def _check_shape(what: str, array: jax.Array, shape: tuple[int, ...]) -> None:
    try:
        chex.assert_shape(array, shape)
    except AssertionError:
        raise UsageError(
            f"{what} must have the shape {shape}, not {array.shape}. For a batch, use jax.vmap."
        ) from None


def _blown_up(tree: Any) -> jax.Array:
    """Whether any number is NaN or past the size at which MuJoCo gives up."""
    floats = [
        leaf
        for leaf in jax.tree.leaves(tree)
        if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
    ]
    sound = jnp.bool_(True)
    for leaf in floats:
        sound &= jnp.all(jnp.abs(leaf) < mujoco.mjMAXVAL)
    return ~sound

"""What a task reads, writes and returns, found by tracing it once without physics."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Round, Scene
from mjxshift.core.spaces import zeros_in
from mjxshift.core.task import Task
from mjxshift.errors import UsageError
from mjxshift.physics.pytrees import DERIVED_FIELDS, Pytrees, put
from shifts import Context, Frame, Stack, Writes
from shifts.bounds import bounded_writes
from shifts.model.fields import changed_fields, fields_read, get_fields, whole_fields
from shifts.spaces import shapes_in


@dataclasses.dataclass(frozen=True)
class _NoPhysics:
    """`calls` and `rounds` collect the counts that `step` and `repeat` were asked for."""

    substeps: Any
    dt: Any
    calls: list[Any] = dataclasses.field(default_factory=list)
    rounds: list[Any] = dataclasses.field(default_factory=list)

    def step(self, scene: Scene, substeps: Any = None) -> Scene:
        self.calls.append(self.substeps if substeps is None else substeps)
        return scene

    def repeat(self, count: Any, body: Round, scene: Scene) -> Scene:
        self.rounds.append(count)
        return body(scene, self)

    def forward(self, scene: Scene) -> Scene:
        return scene

    def kinematics(self, scene: Scene) -> Scene:
        return scene

    def refresh(self, scene: Scene) -> Scene:
        return scene


class TaskInfo:
    """The facts about a task that hold under any shifts.

    Attributes:
        pytrees: the nominal MJX pytrees; None for a task without a MuJoCo model.
        nominal: the scene before a reset.
        reads, writes: the derived fields that the task needs, and the elements that it changes.
        rounds: those of `physics.repeat` in a control step, as far as they are fixed.
        step_info, reset_info: the shape and dtype of each entry of `info`.
    """

    def __init__(self, task: Task) -> None:
        _check_defaults(type(task))
        for name in ("frame_skip", "max_episode_steps"):
            if not 1 <= getattr(task, name) < 2**31:
                raise UsageError(f"{name!r} must be 1 or more, not {getattr(task, name)}.")
        self.task = task
        self.mj_model: mujoco.MjModel | None = task.make_model()
        self.pytrees: Pytrees | None = None if self.mj_model is None else put(self.mj_model)
        if self.pytrees is None:
            self.nominal = Scene(_arrays(task.constants()), _arrays(task.variables()))
        else:
            self.nominal = Scene(self.pytrees.model, self.pytrees.data)
        self.dt = task.control_period(self.mj_model)
        self.action_space = task.action_space(self.mj_model)
        self._model_reads: dict[str, bool] = {}
        self._derived = () if self.pytrees is None else DERIVED_FIELDS
        traced_reads = fields_read(self.trace_task, self.nominal.data, self._derived)
        self.reads = traced_reads if (declared := task.reads()) is None else declared
        self.observation_space = task.observation_space(self._observation)

    def context(self, actor: Callable[[Any], Any] | None = None) -> Context:
        return Context(
            mj_model=self.mj_model,
            constants=self.task.constants(),
            parameters=self.task.parameters(),
            observation_space=self.observation_space,
            action_space=self.action_space,
            frame_skip=self.task.frame_skip,
            dt=self.dt,
            horizon=self.task.max_episode_steps,
            actor=actor,
            has_goal=self._has_goal,
            reads=self._reads_model,
            driven=self._driven,
            is_robot=self.task.is_robot,
            held_steps=self._held_steps,
        )

    def writes_of(self, stack: Stack) -> Writes:
        return bounded_writes(stack, self._frame())

    def reads_of(self, stack: Stack) -> tuple[str, ...]:
        """Returns the derived fields that users' own modes read."""
        own = Stack(tuple(layer for layer in stack.layers if not layer.built_in))
        return own.reads(self._frame(), self._derived)

    def _frame(self) -> Frame:
        shapes = self._observation, shapes_in(self.action_space), self.step_info
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        # `jnp.zeros` would compile a program for each shape.
        (obs, action, info), t = jax.device_put((zeros, np.int32(0)))
        frame = Frame(self.nominal.model, self.nominal.data, t, obs=obs, action=action)
        goal = jnp.zeros(2) if self._has_goal else None
        return frame.replace(substeps=self.task.frame_skip, dt=self.dt or 1.0, goal=goal, info=info)

    def _reads_model(self, field: str) -> bool:
        """Whether an observation or a step of the task depends on a field of the model."""

        def step(model: Any, key: jax.Array) -> Any:
            task, physics = self.task, _NoPhysics(self.task.frame_skip, self.dt or 1.0)
            scene = task.reset(self.nominal.replace(t=jnp.int32(0), key=key), key, {}, physics)
            scene, outcome = task.step(scene.replace(model=model), action, physics)
            return task.observe(scene), outcome._replace(info=dict(outcome.info)), scene.memory

        if field not in self._model_reads:
            action = zeros_in(self.action_space)
            self._model_reads[field] = bool(fields_read(step, self.nominal.model, [field]))
        return self._model_reads[field]

    def trace_task(self, data: Any, key: jax.Array) -> Any:
        task, physics = self.task, _NoPhysics(self.task.frame_skip, self.dt or 1.0)
        nominal = self.nominal.replace(data=data, t=jnp.int32(0), key=key)
        begun = task.reset(nominal, key, {}, physics)
        physics.calls.clear()
        physics.rounds.clear()
        scene, outcome = task.step(begun, zeros_in(self.action_space), physics)
        counts = (count if isinstance(count, int) else 1 for count in physics.calls)
        self.rounds = sum(count for count in physics.rounds if isinstance(count, int))
        self._held_steps = max(1, min(counts, default=1))
        obs, reset_info, goal = task.observe(scene), dict(task.reset_info(begun)), task.goal(scene)
        self._observation, self.step_info, self.reset_info = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)),
            (obs, dict(outcome.info), reset_info),
        )
        self._has_goal = goal is not None
        self._driven = tuple(changed_fields(begun.data, scene.data))
        model_written = changed_fields(nominal.model, scene.model)
        data_written = changed_fields(nominal.data, scene.data)
        self.writes = task.writes(self.mj_model) or Writes(
            whole_fields(nominal.model, model_written), whole_fields(nominal.data, data_written)
        )
        written = get_fields(scene.model, model_written), get_fields(scene.data, data_written)
        results = outcome._replace(info=dict(outcome.info)), dict(task.metrics(scene))
        has_expert = type(task).query_expert is not Task.query_expert
        advice = task.query_expert(scene) if has_expert else None
        return obs, reset_info, goal, scene.memory, written, results, advice


def _check_defaults(kind: type[Task]) -> None:
    for field in dataclasses.fields(kind):
        written = getattr(kind, field.name, field.default)
        if field.default is not dataclasses.MISSING and written is not field.default:
            raise UsageError(
                f"{kind.__name__}.{field.name} = {written!r} has no effect. Annotate it with its "
                "type, and decorate the class with @dataclasses.dataclass(frozen=True, "
                "kw_only=True)."
            )


def _arrays(values: Mapping[str, Any]) -> dict[str, jax.Array]:
    with jax.ensure_compile_time_eval():
        return {name: jnp.asarray(v, jnp.result_type(v)) for name, v in values.items()}

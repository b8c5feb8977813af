"""What a shift is: a value with pure hooks on one episode."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax
from jax.typing import ArrayLike

from shifts.drive import Drive
from shifts.model.fields import Writes
from shifts.pytree import PyTreeNode


@dataclasses.dataclass(frozen=True)
class Frame:
    """Everything that passes through the shifts at one reset or control step.

    Attributes:
        model: the `mjx.Model` in force, or a dict for a task without a MuJoCo model.
        data: likewise, the `mjx.Data`.
        t: control steps finished since the reset; k before step k and k + 1 after it.
        strength: the schedule of the shift being called, at `t`; 1 without a schedule.
        obs: the observation on its way out; None before a step.
        action: the action on its way in, and after the step the one executed; None at reset.
        substeps: the physics steps that this control step runs.
        dt: the seconds that this control step lasts.
        pace: the physics timestep in force, as a multiple of the nominal one.
        reward: the step's reward so far.
        done: whether the step terminates or truncates the episode.
        info: the step's `info` so far.
        unphysical: whether a shift has made a mass, an inertia or a size non-positive.
        observe: reads the bare task's observation from a frame's model and data.
        goal: (2,), the goal's position on the floor before a step, if the task is a maze.
    """

    model: Any
    data: Any
    t: Any = 0
    strength: Any = 1.0
    obs: Any = None
    action: Any = None
    substeps: Any = 1
    dt: Any = 1.0
    reward: Any = 0.0
    done: Any = False
    info: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    unphysical: Any = False
    observe: Callable[["Frame"], Any] = lambda frame: frame.obs
    goal: Any = None
    pace: Any = 1.0

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def retimed(self, earlier_model: Any) -> Self:
        """Returns the frame with the period that follows from a timestep edited since then."""
        if not hasattr(self.model, "opt") or self.model.opt.timestep is earlier_model.opt.timestep:
            return self
        ratio = self.model.opt.timestep / earlier_model.opt.timestep
        return self.replace(dt=self.dt * ratio, pace=self.pace * ratio)


class Shift(PyTreeNode):
    """The base of a mode of your own. Override the hooks that the mode needs.

    Every hook is a pure JAX function that handles one episode. Each gets a key of its own, which
    depends on the episode, the shift and the step. `memory` is any pytree that the shift keeps from
    `reset` to the end of the episode.

    A subclass is a frozen dataclass. Its fields are pytree leaves, so a sweep over their values
    compiles only once. Mark a field that fixes a shape with `shifts.static()`.
    """

    random: ClassVar[bool] = False
    """Whether the hooks use their keys, so that an equal salt means equal draws."""

    switchable: ClassVar[bool] = False
    """Whether the hooks are cheap and change only values, so that they may also run, with their
    result dropped, in episodes without this shift. Unlike conditions can then share a program."""

    stage: ClassVar[int] = 0
    """Where `actuate` runs among the others': lower stages first, and equal ones in list order.
    The built-in modes that change `ctrl` are below 0, and those that change the force above."""

    def edit_model(self, model: Any, strength: ArrayLike, key: jax.Array) -> Any:
        """Returns the edited model. It runs after the task's reset.

        With a schedule it runs anew before each step. Edits run in list order on the model as the
        task's reset left it, so they never compound from step to step. The key is that of the
        `reset` or `before_step` that follows.
        """
        return model

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        """Runs in list order after all edits; returns the frame and the episode's memory."""
        return frame, ()

    def release(self, frame: Frame) -> Frame:
        """Runs before any shift's `before_step`, to take back what acts for one step only.

        Shifts that clear a field here and add to it there add up, as pushes do.
        """
        return frame

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        """Runs before each control step, from the last shift of the list to the first.

        It returns the frame and the memory.
        """
        return frame, memory

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        """Runs between the task and the physics, before each span of physics steps.

        It returns the drive and the memory. It may replace the drive's `ctrl`, and those fields of
        its `model` from which MuJoCo derives no constants. Both changes hold for that span only. At
        the default `stage`, it runs between `backlash` and `torque_speed`.
        """
        return drive, memory

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        """Runs after each control step, from the first shift of the list to the last.

        It returns the frame and the memory.
        """
        return frame, memory

    def report(self, memory: Any) -> Mapping[str, jax.Array]:
        """Returns the values drawn, by name, for `info` and the episode table."""
        return {}

    def writes(self) -> Writes | None:
        """Returns the model and data elements that the hooks change.

        With None they are found by tracing the hooks, and each changed field varies whole.
        """
        return None

    def overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Shift, hook)


class SignalShift(Shift):
    """A `Shift` that leaves the model and the data alone, so it need not define `writes`."""

    def writes(self) -> Writes:
        return Writes()

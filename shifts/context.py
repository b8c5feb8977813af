"""What a mode may know about the task when it is built."""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

import mujoco
import numpy as np

from shifts.model.fields import Writes, get_field
from shifts.model.parameters import PARAMETERS, Parameter
from shifts.schedules import Schedule

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Context:
    """The task that a shift is resolved against.

    Attributes:
        mj_model: the nominal MuJoCo model, if the task has one.
        constants: the nominal constants of a task without one.
        parameters: what `dynamics` edits can address, by name.
        observation_space: a Gymnasium space; None for a bare model.
        action_space: likewise.
        frame_skip: physics steps in a control step.
        dt: seconds in a control step; None if the task has no clock.
        horizon: the time limit in control steps, if there is one.
        actor: the policy as a differentiable JAX function of one observation, if there is one.
        schedule: the schedule of the shift being built.
        warn: reports that the shift being built may not do what its author expects.
        has_goal: whether the task is a maze, whose frames carry a `goal`.
        edited: what the edits earlier in the list write.
        pinned: the elements that a user has set by hand, in place of the nominal ones.
        reads: whether the task's own code reads a field of the model, as far as that is known.
        driven: the fields of the data that the task's own code writes at every step.
        is_robot: whether the task simulates real hardware.
        held_steps: the fewest physics steps for which the task holds a `ctrl`; 1 if unknown.
    """

    mj_model: mujoco.MjModel | None = None
    constants: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    parameters: Mapping[str, Parameter] = dataclasses.field(default_factory=lambda: PARAMETERS)
    observation_space: Any = None
    action_space: Any = None
    frame_skip: int = 1
    dt: float | None = None
    horizon: int | None = None
    actor: Callable[[Any], Any] | None = None
    schedule: Schedule | None = None
    warn: Callable[[str], None] = lambda message: None
    has_goal: bool = False
    edited: Writes = dataclasses.field(default_factory=Writes)
    pinned: Writes = dataclasses.field(default_factory=Writes)
    reads: Callable[[str], bool] = lambda field: False
    driven: Collection[str] = ()
    is_robot: bool = False
    held_steps: int = 1
    _answers: dict[Hashable, Any] = dataclasses.field(
        default_factory=dict, repr=False, compare=False
    )

    @property
    def strengths(self) -> tuple[float, float]:
        """The two values between which the strength of the shift being built stays."""
        return (1.0, 1.0) if self.schedule is None else self.schedule.ends

    def once(self, question: Hashable, answer: Callable[..., T], *arguments: Any) -> T:
        """Returns `answer(*arguments)`, which all the shifts built for this model then share."""
        key = self.mj_model, question
        if key not in self._answers:
            self._answers[key] = answer(*arguments)
        return self._answers[key]  # type: ignore[no-any-return]

    def found(self, find: Callable[[mujoco.MjModel], T]) -> T:
        """Returns `find(mj_model)`, computed once."""
        return self.once(find, find, self.mj_model)

    def nominal(self, field: str) -> np.ndarray:
        """Returns the unshifted value of a model field or of a constant."""
        in_model = self.mj_model is not None and field not in self.constants
        return np.array(get_field(self.mj_model if in_model else self.constants, field), float)

"""What the name of a task stands for."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import gymnasium

from mjxshift.core.env import Transform
from mjxshift.core.task import Task
from mjxshift.errors import UsageError


class Sampler(abc.ABC):
    """Stands in for a task wherever one is asked for."""

    @abc.abstractmethod
    def recipe(self, kwargs: Mapping[str, Any]) -> "Recipe":
        """Returns the task, with further arguments, whose every reset draws from the sampler."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A task together with the transforms that belong to its id, which go outside all shifts.

    Attributes:
        task: a native task, or a function that makes the Gymnasium environment of a hosted one.
        name: the id, for messages and result files.
        sampler: the `TaskSampler` that the first transform draws from, if there is one.
        engine: the one that its card asks for.
        built_in: whether the task is one of the library's, whose code no user can have edited.
        borrowed: whether a hosted task is one ready-made environment, which its owner closes.
    """

    task: Task | Callable[[], gymnasium.Env]
    transforms: tuple[Transform, ...] = ()
    name: str = ""
    score_anchors: tuple[float, float] | None = None
    sampler: Any = None
    engine: str = "auto"
    built_in: bool = False
    borrowed: bool = False

    @property
    def hosted(self) -> bool:
        return not isinstance(self.task, Task)

    @property
    def native_task(self) -> Task:
        if not isinstance(self.task, Task):
            raise UsageError(
                f"{self.name} is a hosted task: its own code runs it and hides its state, so it is "
                "no pure environment. Use mjxshift.make, make_robust or evaluate."
            )
        return self.task

    def with_transforms(self, *transforms: Any) -> Self:
        return dataclasses.replace(self, transforms=(*self.transforms, *transforms))

"""An attribute of a native task's original either acts as it does there, or is refused.

The task is compiled, so an attribute that merely landed on the environment would change nothing.
The rule holds whether you set it directly, by `set_wrapper_attr` or by `set_attr`. Any other name
is yours to use, and setting the value that is in force is never an error.

| Task | Attributes that act |
|---|---|
| Any | `_max_episode_steps`, `render_mode`, `np_random` |
| CartPole | `state`, `gravity`, `force_mag`, `_sutton_barto_reward` |
| Pendulum | `state`, `g`, `m`, `l`, `max_torque` |
| Acrobot | `state`, `LINK_LENGTH_1`, `LINK_MOI`, and the masses and centres of mass |
| The mountain cars | `state`, `goal_velocity`, and `force` and `gravity`, or `power` |
| Gymnasium's MuJoCo tasks | `frame_skip`, and each argument in the form `_ctrl_cost_weight` |
| All others | The task's arguments; for a task of your own, also its constants and variables |

A constant outlasts resets unless a shift writes it, and a shift that is added later warns of that.
An argument compiles the step again whenever it changes, and one that would change the model or the
spaces is refused. CartPole's `length` and masses are refused, because in Gymnasium they act only
in part; set them with `get_adapter`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mjxshift.adapters.conversions import GOAL_FUNCTIONS
from mjxshift.adapters.original_attributes import original_of
from mjxshift.core.task import Task
from mjxshift.errors import UsageError
from mjxshift.wrappers.black_box.settings import SETTING_NAMES


class TaskAttributes:
    """Tells the task's names from those that wrappers and users set for themselves.

    Attributes:
        names: all that belong to the task or to its original.
        constants, variables, arguments: for each attribute of that kind, the task's name for it.
        acting: those of the three kinds that may be set.
    """

    def __init__(self, task: Task) -> None:
        self._task, original = task, original_of(task)
        fields = {field.name: field.init for field in dataclasses.fields(task)}
        # `TimeLimit` keeps the limit under the first name. The second is free in Gymnasium.
        self.arguments = {"_max_episode_steps": "max_episode_steps"}
        self.acting = {*self.arguments, *original.acting}
        for name in fields.keys() - {"max_episode_steps"}:
            self.arguments |= {name: name, f"_{name}": name}
            self.acting |= {prefix + name for prefix in original.prefixes if fields[name]}
        self.constants = {name: name for name in task.constants()}
        self.variables = {name: name for name in task.variables()}
        for name, own in original.acting.items():
            for kind in (self.constants, self.variables, self.arguments):
                if own in kind.values():
                    kind[name] = own
                    break
        self._values, self._shown = original.values(task), original.shown
        self.names = frozenset(
            {*self.constants, *self.variables, *self.arguments, *self._values, *self._shown}
            | {*original.others.split(), "model", "data", "dt", "_get_obs", "_elapsed_steps"}
            | {name for name in GOAL_FUNCTIONS if hasattr(task, name)}
        )

    def read(self, name: str, varying: Callable[[], tuple[Mapping, Mapping]]) -> Any:
        """`varying` gives the constants and the variables of the running episode, by name."""
        if name in self.constants:
            own = self.constants[name]
            return _shown(varying()[0].get(own, self._task.constants()[own]))
        if name in self.variables:
            value = varying()[1].get(self.variables[name])
            return None if value is None else _shown(value)
        if name in self._values:
            return self._values[name]
        if name in self._shown:
            return getattr(self._task, name)
        if name in self.arguments:
            value = getattr(self._task, self.arguments[name])
            # An edit in place would not reach the compiled task.
            if not isinstance(value, list | dict | np.ndarray):
                return value
        raise AttributeError(
            f"The native {type(self._task).__name__} does not show {name!r}. The manual's page on "
            "tasks says how to make the original."
        )

    def refusal(self, name: str) -> UsageError:
        """Returns the error for an attribute that cannot be set, with what to do instead."""
        if name in self.constants:
            own = self.constants[name]
            remedy = (
                f"Use a dynamics shift of {own!r}, or get_adapter(env).set_param({own!r}, ...)."
            )
        elif name in self.variables or name in ("init_qpos", "init_qvel", "goal"):
            keys = ", ".join(self._task.start_keys)
            remedy = f"Give the start as reset(options=...), which takes {keys}."
        elif name in self.arguments and any(
            field.init and field.name == self.arguments[name]
            for field in dataclasses.fields(self._task)
        ):
            remedy = f"Give {self.arguments[name]}=... when you make the environment."
        elif name in SETTING_NAMES:
            remedy = "Give it in mp_config_override when you make the environment."
        else:
            remedy = "Make the original and set it there; build_pipeline puts that under shifts."
        return UsageError(
            f"Setting {name!r} would not reach the compiled {type(self._task).__name__}. {remedy}"
        )


def is_same(one: Any, other: Any) -> bool:
    """Whether setting `other` in place of `one` asks for no change."""
    return one is other or np.array_equal(np.array(one, object), np.array(other, object))


def _shown(value: Any) -> Any:
    """An array is read-only, since a write into it would be lost."""
    array = np.array(value)
    if array.dtype.kind == "f":
        # The shortest decimal gives back the 9.8 that float32 holds as 9.80000019.
        array = array.astype(float) if array.ndim else np.array(float(str(array)))
    array.flags.writeable = False
    return array if array.ndim else array.item()

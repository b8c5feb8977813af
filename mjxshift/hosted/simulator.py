"""What shifts can reach inside a Gymnasium environment."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from mjxshift.errors import UsageError
from shifts import Context, Parameter, Writes
from shifts.model.fields import get_field

Fields = Mapping[str, np.ndarray]
Actuate = Callable[[int], tuple[Fields, np.ndarray, int]]
"""From the physics steps still to run to the next span's model fields, `ctrl` and steps."""


class Simulator:
    """An environment of which only the attributes that it names can be shifted.

    It names them in `shift_parameters`: a list of attributes, or a mapping from parameter names to
    attributes. A dotted path reaches into a part, and a property can update what depends on it.

    Attributes:
        env: the unwrapped environment.
        constants: the nominal value of each parameter that is no field of a MuJoCo model.
        parameters: what `dynamics` edits can address.
        can_stretch: whether `stepping` can change the length of a control step.
        can_actuate: whether `actuating` can come between the environment and its physics.
    """

    can_stretch = can_actuate = False

    def __init__(self, env: Any) -> None:
        self.env = env
        declared = getattr(env, "shift_parameters", ())
        names = [declared] if isinstance(declared, str) else declared
        self.attributes = dict(names) if isinstance(names, Mapping) else {n: n for n in names}
        self.constants: dict[str, np.ndarray] = {}
        for name, path in self.attributes.items():
            try:
                self.constants[name] = np.array(get_field(env, path)).astype(float, casting="safe")
            except (AttributeError, KeyError, TypeError, ValueError):
                raise UsageError(
                    f"{type(env).__name__}.shift_parameters names {path!r}, which must be an "
                    "attribute that holds a number or an array from the constructor on."
                ) from None
        self.parameters = {name: Parameter(name) for name in self.constants}

    def context(self, outer: gymnasium.Env) -> Context:
        """`outer` is the environment with its own wrappers, whose spaces the shifts meet."""
        return Context(
            constants=self.constants,
            parameters=self.parameters,
            observation_space=outer.observation_space,
            action_space=outer.action_space,
            dt=self.period(),
            horizon=None if outer.spec is None else outer.spec.max_episode_steps,
        )

    def period(self) -> float | None:
        """Returns the seconds in a control step, if the environment tells them."""
        period = getattr(self.env, "dt", None)
        return float(period) if isinstance(period, float | int | np.floating) else None

    def pytrees(self) -> tuple[Any, Any]:
        """Returns the nominal model and data in the form that hooks expect."""
        return dict(self.constants), {}

    def read(self, path: str) -> np.ndarray:
        """Returns a copy of the live value of a model field or of a constant."""
        return np.array(get_field(self.env, self.attributes[path]), float)

    def read_data(self, path: str) -> np.ndarray:
        raise KeyError(path)

    def write(self, model: Fields, data: Fields) -> None:
        """Writes live values, and brings what depends on them up to date."""
        for name, value in model.items():
            owner, _, attribute = self.attributes[name].rpartition(".")
            target = get_field(self.env, owner) if owner else self.env
            old = get_field(target, attribute)
            new: Any
            if isinstance(old, np.ndarray):
                new = value.astype(old.dtype if old.dtype.kind == "f" else float)
            elif isinstance(old, bool) or (isinstance(old, int) and value == int(value)):
                new = type(old)(value)
            else:
                new = value.tolist()
            if isinstance(target, dict):
                target[attribute] = new
            else:
                setattr(target, attribute, new)

    def prepare(self, writes: Writes) -> None:
        """Makes these elements ready to be written, or refuses them."""

    def begin(self) -> None:
        """Runs after each reset of the environment, before any edit."""

    def settle(self) -> None:
        """Runs after the edits of a reset."""

    def observe(self) -> Any:
        """Returns the bare task's observation of the present state; None if it has no way to."""
        return self.env._get_obs() if hasattr(self.env, "_get_obs") else None

    def goal(self) -> np.ndarray | None:
        return None

    def has_blown_up(self) -> bool:
        return False

    @contextlib.contextmanager
    def stepping(self, substeps: int | None) -> Iterator[None]:
        """Surrounds a step of the environment; `substeps` is None for one of the usual length."""
        yield

    def actuating(self, actuate: Actuate) -> contextlib.AbstractContextManager[None]:
        """Surrounds a step of the environment, whose physics then gets what `actuate` returns."""
        raise NotImplementedError

    def inert(self, edited: Collection[str] = ()) -> Mapping[str, str]:
        """Returns the parameters that do nothing while only `edited` change, each with why."""
        return {}


@dataclasses.dataclass
class Edits:
    """Writes to a simulator's model that can be taken back.

    Attributes:
        record: for each field, its value before the first write and the value last written.
    """

    simulator: Simulator
    record: dict[str, tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=dict)

    def write(self, model: Fields, data: Fields) -> None:
        before = {path: self.simulator.read(path) for path in model}
        self.simulator.write(model, data)
        for path, live in before.items():
            first, last = self.record.get(path, (live, live))
            self.record[path] = np.where(live == last, first, live), self.simulator.read(path)

    def undo(self) -> None:
        """Restores each element, unless someone else has written it since."""
        restored = {}
        for path, (first, last) in self.record.items():
            live = self.simulator.read(path)
            restored[path] = np.where(live == last, first, live)
        self.record = {}
        if restored:
            self.simulator.write(restored, {})

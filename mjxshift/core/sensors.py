"""The parts of an observation."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import gymnasium

from mjxshift.core.scene import Scene
from mjxshift.errors import UsageError


class SensorLike(Protocol):
    """Gives one or more entries of a dict observation."""

    def readings(self, scene: Scene) -> Mapping[str, Any]: ...

    def spaces(self) -> Mapping[str, gymnasium.Space]:
        """Returns the spaces of the entries that are bounded."""


@dataclasses.dataclass(frozen=True)
class Sensor:
    """The entry `name` of the observation is `read(scene)`. Without a `space` it is unbounded."""

    name: str
    read: Callable[[Scene], Any]
    space: gymnasium.Space | None = None

    def readings(self, scene: Scene) -> Mapping[str, Any]:
        return {self.name: self.read(scene)}

    def spaces(self) -> Mapping[str, gymnasium.Space]:
        return {} if self.space is None else {self.name: self.space}


def read_sensors(sensors: Iterable[SensorLike], scene: Scene) -> dict[str, Any]:
    observation: dict[str, Any] = {}
    for sensor in sensors:
        for name, value in sensor.readings(scene).items():
            if name in observation:
                raise UsageError(f"Two sensors are named {name!r}; give each its own name.")
            observation[name] = value
    return observation

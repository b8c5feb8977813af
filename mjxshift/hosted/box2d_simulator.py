"""Physical shifts for an environment that keeps a Box2D `world`, such as LunarLander."""

import contextlib
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from mjxshift.hosted.simulator import Fields, Simulator
from mjxshift.references import is_instance
from shifts import Context, Parameter

_LANDER = "gymnasium.envs.box2d.lunar_lander"
_CAR = "gymnasium.envs.box2d.car_racing:CarRacing"
_WIND = ("enable_wind", "wind_power", "turbulence_power")
ENGINES = ("main_engine_power", "side_engine_power")
_WIND_PHASES = (-9999, 9999)


class Box2dSimulator(Simulator):
    """`friction` has an entry for each distinct friction among the fixtures, in rising order."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        own = {"gravity": env.world.gravity[1]}
        self._lander: Any = None
        if is_instance(env, f"{_LANDER}:LunarLander"):
            self._lander = sys.modules[_LANDER]
            self.attributes |= {name: name for name in _WIND}
            own |= {name: getattr(env, name) for name in _WIND}
            own |= {name: getattr(self._lander, name.upper()) for name in ENGINES}
            self.parameters["engine_power"] = Parameter(ENGINES[0], also_scales=ENGINES[1:])
        self.constants |= {name: np.array(value, float) for name, value in own.items()}
        self.parameters |= {name: Parameter(name) for name in (*own, "friction")}
        self._values = {name: self.constants[name] for name in ENGINES if self._lander}
        self._fixtures: list[tuple[Any, int]] = []

    def context(self, outer: gymnasium.Env) -> Context:
        if "friction" not in self.constants:
            if not self.env.world.bodies:
                self.env.reset()  # Only a reset creates the fixtures.
            levels = np.unique([fixture.friction for fixture in self._all_fixtures()])
            self.constants["friction"] = levels
            self.begin()
        return super().context(outer)

    def period(self) -> float | None:
        rate = self.env.metadata.get("render_fps")
        return super().period() or (1 / rate if rate else None)

    def read(self, path: str) -> np.ndarray:
        if path == "gravity":
            return np.array(self.env.world.gravity[1])
        return self._values[path].copy() if path in self._values else super().read(path)

    def write(self, model: Fields, data: Fields) -> None:
        was_calm = not getattr(self.env, "enable_wind", True)
        super().write({name: model[name] for name in model if name in self.attributes}, {})
        self._values |= {name: np.array(model[name]) for name in model if name in self._values}
        if "gravity" in model:
            self.env.world.gravity = (self.env.world.gravity[0], float(model["gravity"]))
            if self._lander:
                self.env.gravity = float(model["gravity"])
        if "friction" in model:
            for fixture, level in self._fixtures:
                fixture.friction = float(model["friction"][level])
            for contact in self.env.world.contacts:
                contact.ResetFriction()
        if self._lander and was_calm and self.env.enable_wind:
            # The lander draws these at a reset, but only if the wind is already on.
            self.env.wind_idx, self.env.torque_idx = self.env.np_random.integers(*_WIND_PHASES, 2)

    def begin(self) -> None:
        if (levels := self.constants.get("friction")) is not None:
            self._values["friction"] = levels
            self._fixtures = [
                (fixture, int(np.abs(levels - fixture.friction).argmin()))
                for fixture in self._all_fixtures()
            ]

    @contextlib.contextmanager
    def stepping(self, substeps: int | None) -> Iterator[None]:
        """The lander's thrusts are constants of its module, which all landers share."""
        names = [n for n in ENGINES if self._lander and self._values[n] != self.constants[n]]
        for name in names:
            setattr(self._lander, name.upper(), float(self._values[name]))
        try:
            yield
        finally:
            for name in names:
                setattr(self._lander, name.upper(), float(self.constants[name]))

    def inert(self, edited: Collection[str] = ()) -> Mapping[str, str]:
        if self._lander and not self.constants["enable_wind"] and "enable_wind" not in edited:
            return dict.fromkeys(_WIND, "while the wind is off; also set enable_wind to 1")
        if is_instance(self.env, _CAR):
            return {"friction": "on a car, whose tyres get their grip from no fixture"}
        return {}

    def _all_fixtures(self) -> list[Any]:
        return [fixture for body in self.env.world.bodies for fixture in body.fixtures]

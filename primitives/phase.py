"""The phase maps clock time to progress through a movement.

A movement begins after `delay` seconds and lasts `tau` seconds, so its scaled time is
`s = max((t - delay) / tau, 0)`. If `phase_generator_type` is `linear`, the phase is `min(s, 1)`. If
it is `exp`, the phase is `exp(-alpha_phase * s)`.

Each of the three values is either fixed by its key, or learned as a part of the parameter vector:

| Key | Default | Learned with | Key of its bounds | Default bounds |
|---|---|---|---|---|
| `tau` | The duration | `learn_tau` | `tau_bound` | 2 dt to the duration |
| `delay` | 0 | `learn_delay` | `delay_bound` | 0 to the duration less 2 dt |
| `alpha_phase` | 3 | `learn_alpha_phase` | `alpha_phase_bound` | 1e-5 and above |

Only the `exp` phase has an `alpha_phase`, and a ProDMP cannot learn it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

from primitives.arrays import AnyArray
from primitives.options import Options, read_options


class Timing(NamedTuple):
    """The timing of a movement, as three scalars.

    Attributes:
        tau: How many seconds the movement lasts.
        delay: How many seconds into the episode it begins.
        alpha_phase: How fast an exponential phase decays.
    """

    tau: AnyArray
    delay: AnyArray
    alpha_phase: AnyArray

    def scaled_time(self, xp: ModuleType, time: AnyArray) -> AnyArray:
        """0 until the movement begins, 1 when it has run for `tau`, and growing after that."""
        return xp.maximum((time - self.delay) / self.tau, 0.0)


@dataclass(frozen=True)
class Phase:
    """A linear or exponential phase.

    `learned` maps each timing value that comes from the parameter vector to its (low, high)
    bounds, in the order of that vector.
    """

    exponential: bool
    configured: Timing
    learned: Mapping[str, tuple[float, float]]

    def timing(self, entries: AnyArray) -> Timing:
        """The configured timing, with the learned values taken from the start of `entries`."""
        return self.configured._replace(**{name: entries[i] for i, name in enumerate(self.learned)})

    def at(self, xp: ModuleType, timing: Timing, time: AnyArray) -> AnyArray:
        """The phase at `time` seconds: rising from 0 to 1, or decaying from 1 towards 0."""
        scaled_time = timing.scaled_time(xp, time)
        if self.exponential:
            return xp.exp(-timing.alpha_phase * scaled_time)
        return xp.minimum(scaled_time, 1.0)


def make_phase(phase_kwargs: Mapping[str, Any], duration: float, dt: float) -> Phase:
    """Builds the phase of plans that last `duration` seconds at a control period of `dt`."""
    linear = {
        "tau": duration,
        "delay": 0.0,
        "learn_tau": False,
        "learn_delay": False,
        "tau_bound": (min(2 * dt, duration), duration),
        "delay_bound": (0.0, max(duration - 2 * dt, 0.0)),
    }
    decay = {"alpha_phase": 3.0, "learn_alpha_phase": False, "alpha_phase_bound": (1e-5, math.inf)}
    options = read_options(
        "phase_kwargs",
        phase_kwargs,
        "phase_generator_type",
        {"linear": linear, "exp": linear | decay},
    )
    if options.number("delay") < 0:
        raise options.refusal("delay", "0 or more")

    exponential = options.kind == "exp"
    configured = Timing(
        tau=options.positive("tau"),
        delay=options.number("delay"),
        alpha_phase=options.positive("alpha_phase") if exponential else 0.0,
    )
    learnable = Timing._fields if exponential else ("tau", "delay")
    learned = {name: _bound(options, name) for name in learnable if options.flag(f"learn_{name}")}
    return Phase(exponential, configured, learned)


def _bound(options: Options, name: str) -> tuple[float, float]:
    key = f"{name}_bound"
    may_be_zero = name == "delay"
    wanted = f"[low, high] with 0 {'<=' if may_be_zero else '<'} low <= high"
    bound = options.array(key, wanted)
    if bound.shape != (2,):
        raise options.refusal(key, wanted)
    low, high = bound.tolist()
    if not 0 <= low <= high or math.isinf(low) or (low == 0 and not may_be_zero):
        raise options.refusal(key, wanted)
    return low, high

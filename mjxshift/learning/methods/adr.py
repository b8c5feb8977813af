"""Automatic domain randomisation (OpenAI et al. 2019), within the shifts that the task is given."""

import dataclasses
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.state import State
from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.ppo import Ppo, PpoSettings, PpoState
from mjxshift.learning.collector import Experience
from mjxshift.learning.learner import setting
from mjxshift.learning.online import Metrics
from shifts import Stack, draws
from shifts.boundaries import boundaries_of, narrowed

_PIN, _SEVERITIES = 2**31 - 2, 2**31 - 3
# Without thresholds: the shares of the gain that a boundary may lose and widen, or must to narrow.
_WIDENS, _NARROWS = 0.2, 0.4


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdrSettings(PpoSettings):
    """Automatic domain randomisation (OpenAI et al., 2019) widens the shifts as the policy learns.

    The shifts that you give are the limits. A `uniform` or `loguniform` edit has a low and a high
    boundary, which both begin at the value that changes nothing. Any other shift has one boundary,
    its severity, and each episode draws a severity between 0 and that boundary. Every boundary is a
    column of the progress, such as `dynamics/uniform/gravity/high`. The task must be native. `adr`
    takes no `ramp`, and warns if it has no shifts.

    The paper has fixed thresholds and no limits. Here the thresholds are optional. Without them,
    the episodes on a boundary are compared with the unpinned episodes, in units of what those have
    gained since their lowest return. The boundary widens if it loses less than a fifth of that
    gain, and narrows if it loses more than two fifths.

    A policy that is poor everywhere loses nothing at a boundary, so the ranges open early, and then
    retreat from what the policy cannot learn. In one run on Hopper with limits of 0.6 and 1.4, the
    low boundaries of gear and morphology came back to about 0.8, and the other four ended at their
    limits. Give thresholds for a curriculum that waits for a good policy.

    Attributes:
        pinned: The share of the episodes that lie on one boundary, and so measure it.
        window: The number of episodes after which a boundary is judged, at most once in an update.
        stride: How far a boundary then moves, as a share of the whole way to its limit.
        widen_above: The mean return above which a boundary moves outwards.
        narrow_below: The mean return below which it moves inwards. Give both thresholds or neither.
    """

    pinned: float = setting(0.5, 0.01, 0.99)
    window: int = setting(10, 1)
    stride: float = setting(0.1, 0, 1)
    widen_above: float | None = setting(None, -math.inf)
    narrow_below: float | None = setting(None, -math.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        high, low = self.widen_above, self.narrow_below
        if (high is None) != (low is None) or (high or 0) < (low or 0):
            raise UsageError("Give 'widen_above' and a 'narrow_below' no higher, or neither.")
        if self.ramp:
            raise UsageError("adr moves the shifts' severities itself; leave out 'ramp'.")


class Adr(Ppo):
    """Without thresholds, a boundary is judged beside the episodes inside the boundaries, in units
    of what those have gained since their lowest return. That needs no scale and no zero."""

    settings: AdrSettings
    settings_type = AdrSettings

    def __init__(self, env: Any, steps: int, settings: AdrSettings) -> None:
        super().__init__(env, steps, settings)
        self.boundaries = boundaries_of(env.shifts)
        if not self.boundaries:
            warnings.warn("adr has no shifts to widen, so it trains as ppo does.", stacklevel=2)

    def init_extra(self, key: jax.Array) -> dict[str, jax.Array]:
        each = dict.fromkeys(("reach", "total", "count"), jnp.zeros(len(self.boundaries)))
        return each | {"inside": jnp.zeros(2), "lowest": jnp.array(jnp.inf, float)}

    def pin(self, key: jax.Array) -> jax.Array:
        """Returns the boundary that an episode lies on; for none, their number."""
        count = len(self.boundaries)
        share = draws.uniform(draws.fold_in(key, _PIN)) / self.settings.pinned
        return jnp.minimum(share * count, count).astype(int)

    def reset(self, state: PpoState, key: jax.Array, shifts: Stack) -> State:
        reach, own_key = state.extra["reach"], draws.fold_in(key, _SEVERITIES)
        shifts = narrowed(shifts, self.boundaries, reach, self.pin(key), own_key)
        return super().reset(state, key, shifts)

    def learn(self, state: PpoState, experience: Experience) -> tuple[PpoState, Metrics]:
        settings, old = self.settings, state.extra
        pins = jax.vmap(self.pin)(experience.episode_key.reshape(-1, 2))
        counted = (experience.finished & ~experience.diverged).ravel()
        totals, counts = (
            jnp.zeros(len(self.boundaries) + 1).at[pins].add(jnp.where(counted, x, 0))
            for x in (experience.episode_return.ravel(), 1.0)
        )
        fading = jnp.exp(-counts[-1] / (2 * settings.window))
        inside = fading * old["inside"] + jnp.stack([totals[-1], counts[-1]])
        usual = inside[0] / jnp.maximum(inside[1], 1)
        lowest = jnp.where(inside[1] > 0, jnp.minimum(old["lowest"], usual), jnp.inf)

        high, low, zero = settings.widen_above, settings.narrow_below, 0.0
        if high is None or low is None:
            high, low, zero = _WIDENS * (lowest - usual), _NARROWS * (lowest - usual), usual
        total = old["total"] + totals[:-1] - counts[:-1] * zero
        count = old["count"] + counts[:-1]
        is_full = count >= settings.window
        move = (total > count * high).astype(float) - (total < count * low)
        reach = jnp.clip(old["reach"] + settings.stride * is_full * move, 0, 1)
        windows = {"total": jnp.where(is_full, 0, total), "count": jnp.where(is_full, 0, count)}

        state, metrics = super().learn(state, experience)
        extra = windows | {"reach": reach, "inside": inside, "lowest": lowest}
        columns = {one.name: one.at(reach[index]) for index, one in enumerate(self.boundaries)}
        return state.replace(extra=extra), metrics | columns

"""Prioritised level replay (Jiang et al. 2021). A level is an episode's key, so it stands for
the draws of every shift and for the task's own."""

import dataclasses

import jax
import jax.numpy as jnp

from mjxshift.core.state import State
from mjxshift.learning.algorithms.ppo import Ppo, PpoSettings, PpoState
from mjxshift.learning.collector import Experience
from mjxshift.learning.learner import setting
from mjxshift.learning.online import Metrics
from shifts import Stack, draws

_REPLAY = 2**31 - 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlrSettings(PpoSettings):
    """Prioritised level replay (Jiang et al., 2021) repeats the episodes that teach the most.

    A level is an episode's random key, so it fixes the start and the draws of every shift. Its
    score is the mean size of the advantages in its last episode. The returns in the progress
    include the replays, so they are not those of the task's own distribution. The task must be
    native.

    The temperature is higher than the paper's, because many lanes draw a level before a new score
    arrives, and would otherwise all play the same one.

    Attributes:
        levels: The number of levels that are kept. The lowest score leaves first, and a level that
            diverges is dropped.
        replay: The share of the episodes that repeat a level.
        temperature: A level's chance is in proportion to `rank ** (-1 / temperature)`.
        staleness: The share of the replays that are instead chosen by the number of updates since a
            level's last score.
    """

    levels: int = setting(500, 1, 2**20)
    replay: float = setting(0.5, 0, 1)
    temperature: float = setting(1.0, 1e-3)
    staleness: float = setting(0.3, 0, 1)


class Plr(Ppo):
    """A level's score is the mean size of its last episode's advantages. The levels are kept in
    the order of their scores, and an empty place has the score -inf."""

    settings: PlrSettings
    settings_type = PlrSettings

    def init_extra(self, key: jax.Array) -> dict[str, jax.Array]:
        size = self.settings.levels
        return {
            "keys": jnp.zeros((size, 2), jnp.uint32),
            "scores": jnp.full(size, -jnp.inf, float),
            "ages": jnp.zeros(size, jnp.int32),
            "cumulative": jnp.zeros(size),
            "running": jnp.zeros(self.settings.num_envs),
        }

    def reset(self, state: PpoState, key: jax.Array, shifts: Stack) -> State:
        # The chances add up to `replay`, so a draw beyond them all stands for a new level.
        cumulative = state.extra["cumulative"]
        place = (cumulative <= draws.uniform(draws.fold_in(key, _REPLAY))).sum()
        replayed = state.extra["keys"].at[place].get(mode="clip")
        return super().reset(state, jnp.where(place < len(cumulative), replayed, key), shifts)

    def learn(self, state: PpoState, experience: Experience) -> tuple[PpoState, Metrics]:
        state, samples = self.estimate(state, experience)

        def add(total: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            is_first, advantage = step
            total = jnp.where(is_first, 0, total) + jnp.abs(advantage)
            return total, total

        steps = samples.is_first, samples.advantage
        running, totals = jax.lax.scan(add, state.extra["running"], steps)
        # A level that blows up the simulator is dropped.
        scores = jnp.where(experience.diverged, -jnp.inf, totals / experience.length)
        kept = self.merged(state, experience, scores)
        cumulative = self.settings.replay * jnp.cumsum(self.chances(kept))
        extra = kept | {"cumulative": cumulative, "running": running}
        state, metrics = self.fit(state.replace(extra=extra), samples)
        return state, metrics | {"levels": jnp.isfinite(kept["scores"]).sum().astype(float)}

    def merged(
        self, state: PpoState, played: Experience, scores: jax.Array
    ) -> dict[str, jax.Array]:
        """Returns the best levels, each once, of those kept and of the first `levels` played."""
        size, old = self.settings.levels, state.extra
        ends = jnp.nonzero(played.finished, size=size)
        scores = jnp.where(jnp.arange(size) < played.finished.sum(), scores[ends], -jnp.inf)
        keys = jnp.where(played.finished[ends][:, None], played.episode_key[ends], 0)
        new = {"keys": keys, "scores": scores, "ages": jnp.zeros(size, jnp.int32)}
        both = {name: jnp.concatenate([part, old[name]]) for name, part in new.items()}
        both["ages"] += 1
        # The sort is stable, so a level's new score comes before its old one.
        order = jnp.lexsort(both["keys"].T)
        both = {name: part[order] for name, part in both.items()}
        repeats = jnp.append(False, (both["keys"][1:] == both["keys"][:-1]).all(1))
        both["scores"] = jnp.where(repeats, -jnp.inf, both["scores"])
        best = jnp.argsort(-both["scores"])[:size]
        return {name: part[best] for name, part in both.items()}

    def chances(self, kept: dict[str, jax.Array]) -> jax.Array:
        settings, is_filled = self.settings, jnp.isfinite(kept["scores"])
        by_rank = is_filled * jnp.arange(1.0, settings.levels + 1) ** (-1 / settings.temperature)
        by_age = is_filled * kept["ages"]
        by_rank, by_age = (part / jnp.maximum(part.sum(), 1) for part in (by_rank, by_age))
        return (1 - settings.staleness) * by_rank + settings.staleness * by_age

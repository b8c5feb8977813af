"""CMA-ES, from evosax: a search for one parameter vector that serves every episode."""

import dataclasses
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.learning.algorithms.black_box_search import (
    BlackBoxSearch,
    Played,
    SearchSettings,
    is_shifted,
    scores,
)
from mjxshift.learning.learner import setting
from mjxshift.policies.policy import ConstantPolicy
from shifts.draws import key_data
from shifts.pytree import PyTreeNode
from shifts.spaces import flat_size


@dataclasses.dataclass(frozen=True, kw_only=True)
class CmaEsSettings(SearchSettings):
    """CMA-ES, as evosax implements it, searches for one parameter vector that serves all episodes.

    It needs a black-box task, such as a movement primitive's. The vector cannot depend on the
    episode's goal, so fix the goal with `start`, or use `episodic`. The result is the mean of the
    search distribution, not the best candidate.

    Attributes:
        population: The number of candidates in each generation.
    """

    population: int = setting(32, 4)
    initial_std: float = setting(0.5, 1e-6)


class CmaEsState(PyTreeNode):
    key: jax.Array
    updates: jax.Array
    search: Any


class CmaEs(BlackBoxSearch):
    settings: CmaEsSettings
    settings_type = CmaEsSettings

    def __init__(self, env: Any, steps: int, settings: CmaEsSettings) -> None:
        # It is slow to import, and whoever lists the learners that fit a task has no use for it.
        from evosax.algorithms import CMA_ES

        super().__init__(env, steps, settings, settings.population, starts=0)
        with jax.ensure_compile_time_eval():
            self.strategy = CMA_ES(settings.population, jnp.zeros(self.actions.size))
            constants = jax.jit(lambda: self.strategy.default_params)()
        self.constants = constants.replace(std_init=settings.initial_std, std_min=1e-6)

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """By default it takes 10,000 `steps`.

        If the task has shifts or a context, it takes 50,000, with `draws=8`. On a hosted task it
        takes 2,000 steps with `population=16`, and shifts or a context give `draws=2`.
        """
        varies = is_shifted(env) or flat_size(env.observation_space) > 0
        if isinstance(env, gymnasium.Env):
            return {"steps": 2_000, "population": 16, "draws": 2 if varies else 1}
        return {"steps": 50_000 if varies else 10_000, "draws": 8 if varies else 1}

    def init(self, key: jax.Array) -> CmaEsState:
        search = self.strategy.init(key, jnp.zeros(self.actions.size), self.constants)
        return CmaEsState(key_data(key), jnp.int32(0), search)

    def propose(self, state: CmaEsState, obs: Any, key: jax.Array) -> tuple[Any, ...]:
        with jax.default_matmul_precision("highest"):
            candidates, search = self.strategy.ask(key, state.search, self.constants)
        actions = self.actions.to_env(jnp.repeat(candidates[:, None], self.episodes, 1))
        return state.replace(search=search), candidates, actions

    def learn(
        self, state: Any, obs: Any, candidates: Any, played: Played, key: jax.Array
    ) -> tuple[CmaEsState, dict[str, jax.Array]]:
        found = scores(played, self.settings)[:, 0]
        with jax.default_matmul_precision("highest"):
            search, _ = self.strategy.tell(key, candidates, -found, state.search, self.constants)
        return state.replace(search=search), {"best_score": found.max(), "std": search.std}

    def policy(self, state: CmaEsState) -> ConstantPolicy:
        # The mean has averaged over many draws; the best candidate was lucky in its few.
        return ConstantPolicy(self.actions.to_env(state.search.mean))

"""Writes a learner of your own with PPO's hooks, and sets it beside PPO.

The mountain car pays 100 for reaching the goal, and charges a little for using the engine. Random
actions almost never get it there, so PPO learns to stand still. This variant adds a bonus for
places and speeds that it has seldom seen. Both are trained for equally many steps, and evaluated
on the same episodes, also with a weaker engine. Run it from any folder:

    python examples/own_learner.py

In the folder that holds this file, the command line takes the learner too:

    mjxshift train MountainCarContinuous-v0 --algo own_learner:Curious --set bonus=5 --out run
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

import mjxshift

TASK = "MountainCarContinuous-v0"
CELLS = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class CuriousSettings(mjxshift.PpoSettings):
    """A step into a cell that has been visited n times earns `bonus` / sqrt(n) more."""

    bonus: float = mjxshift.setting(3.0, low=0)


class Curious(mjxshift.Ppo):
    """Counts its visits to the cells of a grid over an observation of two bounded numbers."""

    settings_type = CuriousSettings

    def init_extra(self, key: jax.Array) -> jax.Array:
        # Hooks are pure functions, so the counts live in the state, where checkpoints keep them.
        return jnp.zeros((CELLS, CELLS))

    def learn(self, state: Any, experience: mjxshift.Experience) -> tuple[Any, dict[str, Any]]:
        space = self.env.observation_space
        scaled = (experience.next_obs - space.low) / (space.high - space.low)
        cell = jnp.clip(scaled * CELLS, 0, CELLS - 1).astype(int)
        row, column = cell[..., 0], cell[..., 1]
        visits = state.extra.at[row, column].add(1)

        # Only the learning sees the bonus. The progress still shows the task's own returns.
        reward = experience.reward + self.settings.bonus / jnp.sqrt(visits[row, column])
        state, metrics = super().learn(
            state.replace(extra=visits), experience.replace(reward=reward)
        )
        return state, metrics | {"cells_seen": (visits > 0).mean()}


def main() -> None:
    weak = {"target": "dynamics", "mode": "scale", "params": {"param": "power", "factor": 0.7}}
    grid = {"grid": [{"name": "nominal"}, {"name": "weak engine", "shifts": [weak]}]}

    print("Mean return of one training seed each. A car that never arrives earns at most 0.")
    print(f"{'':10}{'nominal':>14}{'weak engine':>14}")
    for name, algo in {"PPO": "ppo", "Curious": Curious}.items():
        run = mjxshift.train(TASK, algo, steps=200_000, seed=0, gamma=0.99)
        result = mjxshift.evaluate(TASK, run.policy, grid, episodes=100)
        print(f"{name:10}" + "".join(f"{m['return_mean']:14.1f}" for m in result.metrics.values()))


if __name__ == "__main__":
    main()

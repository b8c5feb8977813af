"""Where the physics runs on a GPU, `ppo` takes more lanes, since many cost no more than few.

Its `steps` stay the same. The table shows `num_envs` and `unroll`. Its last column shows the lanes
in runs of at least 16, 64 and 256 times the default steps.

| Task | On a CPU | On a GPU | Lanes in long runs |
|---|---|---|---|
| Not a robot | 128, 64 | 256, 32 | 512; 1,024; 2,048 |
| A robot | 512, 32 | 1,024, 16 | 2,048; 4,096; 8,192 |

Except in those long runs, an update keeps its size, so the run makes as many updates as on a CPU.
Sizes that a task states are scaled in the same way, and sizes that you set are kept. The lanes grow
only while each can play four whole episodes, and `unroll` is halved only if that suits
`minibatches`, `gamma` and `gae_lambda`. In a job of several processes, the lanes are rounded up to
a multiple of its devices. `config.json` lists the changes as `scaled_defaults`.

This also applies to `learner`. Runs with pictures, a memory or your own network keep the defaults
of a CPU, as do the methods built on PPO and all other algorithms.

The sizes in the first row were compared on a CPU, by
`mjxshift train TASK --set num_envs=256 --set unroll=32` and 32 nominal episodes of each seed's
policy. The differences lie within the spread of the seeds, which are too few to rule out a loss of
some percent. The other sizes have not been compared.

| Return by seed | 128, 64 | 256, 32 |
|---|---|---|
| Hopper | 3,418; 3,575 | 3,448; 3,713 |
| Walker2d | 5,112; 4,748 | 4,929; 4,386 |
| HalfCheetah | 6,627; 5,143; 6,183 | 6,359; 5,605; 5,170; 5,740 |
"""

from collections.abc import Collection
from typing import Any

import jax

from mjxshift.core.env import Env
from mjxshift.envs.step_costs import pixels_in
from mjxshift.learning.algorithms.ppo import Ppo, PpoSettings
from mjxshift.learning.learner import Learner, horizon_of

_SHORTEST_UNROLL = 16
# An unroll spans so many times the steps over which an advantage decays. With 0.9, which is a
# quarter of the usual unroll, HalfCheetah learnt less, and once to run on its back.
_LEAST_DECAYS = 1.5
# A lane's first episode is cut short, and the policy must also meet the ends of long ones.
_EPISODES_PER_LANE = 4
# In a run of four times the usual steps, twice the batch may still learn a little less.
_LONG_RUN, _MOST_GROWTH = 16, 8


def scaled_defaults(
    kind: type[Learner],
    env: Any,
    steps: int,
    settings: Any,
    usual: dict[str, Any],
    given: Collection[str],
) -> dict[str, int]:
    """Returns the hyperparameters to change, of those that are not `given`.

    Twice the lanes take half the steps each, so an update keeps its size and the run its number of
    updates. In a very long run the updates also grow, with the root of its steps.

    Args:
        usual: the defaults on a CPU, with `steps`.
    """
    # A method's rounds and curricula count in lanes and updates, and a memory learns from no more
    # than one unroll. Pictures would fill the card.
    if kind is not Ppo or not isinstance(env, Env) or pixels_in(env.observation_space):
        return {}
    if settings.recurrent or settings.network is not None:
        return {}
    lanes, unroll, growth = settings.num_envs, settings.unroll, 1
    while growth < _MOST_GROWTH and steps >= _LONG_RUN * growth**2 * usual["steps"]:
        growth *= 2
    batch = usual.get("num_envs", PpoSettings.num_envs) * usual.get("unroll", PpoSettings.unroll)
    batch = min(batch, lanes * unroll) * growth
    shortest = unroll // 2 if "unroll" not in given and _may_halve_unroll(settings) else unroll
    if "num_envs" not in given:
        most = min(batch // shortest, steps // (_EPISODES_PER_LANE * horizon_of(env)))
        while 2 * lanes <= most:
            lanes *= 2
    if lanes * shortest >= batch:
        unroll = shortest
    if "num_envs" not in given and jax.process_count() > 1:
        lanes += -lanes % jax.device_count()
    found = {"num_envs": lanes, "unroll": unroll}
    return {name: value for name, value in found.items() if value != getattr(settings, name)}


def _may_halve_unroll(settings: PpoSettings) -> bool:
    half, fading = settings.unroll / 2, 1 - settings.gamma * settings.gae_lambda
    is_long = half >= _SHORTEST_UNROLL and half * fading >= _LEAST_DECAYS
    return is_long and half % settings.minibatches == 0

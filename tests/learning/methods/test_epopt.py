import jax
import numpy as np
import pytest

import mjxshift
from tests.learning.methods.wager import QUIET, SIZES, TINY, Wager, answer
from tests.toys import Countdown, shift


class Idle(Countdown):
    def step(self, scene, action, physics):
        return super().step(scene, 0 * action, physics)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "best"), [("epopt", 0.0), ("ppo", 0.3)])
def test_it_guesses_halfway_between_the_cases_where_ppo_guesses_their_mean(algo, best):
    run = mjxshift.train(Wager, algo, **SIZES, **TINY, **QUIET)
    assert answer(run) == pytest.approx(best, abs=0.04)


@pytest.mark.slow
def test_the_progress_and_the_tail_are_those_of_whole_sound_episodes():
    """Lengths are 1 to 30, and a step earns 1. The even ones blow up in their second step."""
    learn = mjxshift.learner(
        Idle,
        "epopt",
        [shift("dynamics", "scale", param="poison", factor=2)],
        task_kwargs={"max_episode_steps": 32},
        steps=1,
        num_envs=4000,
        recurrent="gru",
        memory_size=2,
        **TINY,
    )
    _, progress = jax.jit(learn)(jax.random.key(0))
    assert progress.episodes == 4000
    assert progress.total_length / 4000 == pytest.approx(np.mean([15, 2]), abs=0.4)
    # The worst tenth has the lengths 1, 3 and 5; the blow-ups would give 1.
    assert progress.metrics["tail_return"] == pytest.approx(3, abs=0.5)


def test_it_refuses_an_unroll_that_holds_no_whole_episode():
    with pytest.raises(mjxshift.UsageError, match=r"'unroll' \(64\) must be at least .* 200"):
        mjxshift.learner("Pendulum-v1", "epopt", unroll=64)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.learning.collector import Experience
from tests.learning.methods.wager import QUIET, SIZES, TINY, Wager, answer


@pytest.mark.slow
def test_it_replays_the_rare_levels_and_guesses_nearer_to_them_than_ppo():
    """They are all the replays and a fifth of the rest, so 0.4 of the episodes. PPO guesses 0.3."""
    run = mjxshift.train(Wager, "plr", replay=0.25, levels=200, **SIZES, **TINY, **QUIET)
    assert answer(run) == pytest.approx(0.6 * 0.5 - 0.4 * 0.5, abs=0.04)


def test_a_level_is_kept_once_with_its_last_score_and_drawn_by_rank_and_age():
    learn = mjxshift.learner(Wager, "plr", levels=4, temperature=0.5, staleness=0.25)
    state = jax.eval_shape(learn.init, jax.random.key(0)).replace(extra=learn.init_extra(None))

    @jax.jit
    def after(extra, levels, scores):
        keys = jnp.stack([levels, levels], -1).astype(jnp.uint32)
        fields = dict.fromkeys(Experience.__annotations__)
        played = Experience(**fields | {"finished": levels > 0, "episode_key": keys})
        kept = learn.merged(state.replace(extra=extra), played, scores)
        return extra | kept, learn.chances(kept)

    extra, _ = after(state.extra, np.array([[7, 8, 0, 9]]), np.array([[3.0, 2, 99, 1]]))
    extra, _ = after(extra, np.zeros((1, 4), int), np.zeros((1, 4)))
    extra, chances = after(extra, np.array([[0, 7, 9, 5]]), np.array([[99, 0.5, -np.inf, 4]]))
    assert extra["keys"][:3, 0].tolist() == [5, 8, 7]
    assert extra["scores"].tolist() == [4, 2, 0.5, -np.inf]
    by_rank, by_age = np.array([36, 9, 4, 0]) / 49, np.array([1, 3, 1, 0]) / 5
    np.testing.assert_allclose(chances, 0.75 * by_rank + 0.25 * by_age, rtol=1e-5)

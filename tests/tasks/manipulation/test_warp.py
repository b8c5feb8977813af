"""One task of each suite on the `mjx` engine, which takes Warp for them."""

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.tasks.registry import EXTRAS, entries
from tests import quick
from tests.tasks.manipulation import originals
from tests.tasks.originals import errors

pytest.importorskip("warp")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task_id", "make", "length"),
    [
        # The drawer is welded to the world at a new place in each episode.
        ("metaworld:drawer-open-v3", lambda: originals.MetaWorld("drawer-open"), 84),
        ("FetchPickAndPlaceDense-v4", lambda: originals.Fetch("FetchPickAndPlaceDense-v4"), 24),
    ],
    ids=["metaworld", "fetch"],
)
def test_warp_steps_a_grasp_as_the_original_does(task_id, make, length):
    pytest.importorskip(EXTRAS[entries()[task_id].extra])
    source, env = make(), mjxshift.load(task_id, engine="mjx")
    starts, actions, expected = jax.tree.map(lambda x: x[-3:], originals.visit(source, 1, length))
    assert np.abs(starts["qvel"][:, -1]).max() > 0.01, "the hand must be moving the object"

    def run(start, actions):
        def step(state, action):
            state = env.step(state, action)
            return state, (state.obs, state.reward, state.unconverged)

        return jax.lax.scan(step, env.reset(np.zeros(2, np.uint32), start), actions)[1]

    obs, rewards, overflows = jax.jit(jax.vmap(run), compiler_options=quick.QUICKEST)(
        starts, actions
    )
    assert not overflows.any()
    assert errors((obs, rewards), (expected.obs, expected.reward)).max() < 2e-5

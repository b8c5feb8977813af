"""Tasks with welds, meshes, cylinders or the elliptic cone: `auto` takes fused, and it is right.

Their logic is compared with the originals elsewhere, on the mujoco engine.
"""

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.tasks.registry import EXTRAS, entries
from tests import quick
from tests.toys import scale

TASKS = ["Pusher-v5", "dmc:finger-turn_hard", "FetchPickAndPlace-v4", "metaworld:pick-place-v3"]
TASKS += [
    "dmc:manipulator-insert_peg",
    "dmc:dog-fetch",
    "AdroitHandDoor-v1",
]
SHIFTS = [scale("body_density", 1.3, index="all"), scale("contact_friction", 0.8)]
EPISODES, STEPS = 16, 8


def episodes(env, actions):
    """Returns the observations and rewards, in a row for each episode."""

    def step(state, action):
        state = env.step(state, action)
        return state, (state.obs, state.reward)

    def episode(key, actions):
        return jax.lax.scan(step, env.reset(key), actions)[1]

    keys = np.arange(2 * EPISODES, dtype=np.uint32).reshape(-1, 2)
    results = jax.jit(jax.vmap(episode), compiler_options=quick.QUICKEST)(keys, actions)
    return np.hstack([np.reshape(leaf, (EPISODES, -1)) for leaf in jax.tree.leaves(results)])


@pytest.mark.filterwarnings("error::mjxshift.physics.selection.EngineFallback")
@pytest.mark.slow_except("Pusher-v5-nominal")
@pytest.mark.parametrize(
    ("task_id", "shifts"),
    [pytest.param(task_id, [], id=f"{task_id}-nominal") for task_id in TASKS]
    + [pytest.param("metaworld:drawer-open-v3", SHIFTS, id="metaworld:drawer-open-v3-shifted")]
    + [pytest.param("FetchReach-v4", [scale("actuator_gear", 0.6)], id="FetchReach-v4-weak")],
)
def test_episodes_on_fused_are_those_on_mujoco(task_id, shifts):
    if extra := entries()[task_id].extra:
        pytest.importorskip(EXTRAS[extra])
    fused, mujoco = (mjxshift.load(task_id, shifts, engine=name) for name in ("auto", "mujoco"))
    assert fused.engine == "fused"
    actions = np.random.default_rng(0).uniform(-1, 1, (EPISODES, STEPS, *fused.action_space.shape))
    found, expected = episodes(fused, actions), episodes(mujoco, actions)
    errors = (np.abs(found - expected) / (1 + np.abs(expected))).max(1)
    assert np.median(errors) < 1e-4
    assert errors.max() < 1e-3


@pytest.mark.slow
def test_the_quadruped_lands_on_its_own_terrain_as_on_mujoco():
    """In float32 the stiff servos leave its force sensors four digits, which could hide a fault."""
    pytest.importorskip("dm_control")
    actions = np.random.default_rng(0).uniform(-1, 1, (EPISODES, 3 * STEPS, 12))
    with jax.enable_x64():
        found, expected = (
            episodes(mjxshift.load("dmc:quadruped-escape", engine=name), actions)
            for name in ("fused", "mujoco")
        )
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)

"""An episode's bits depend on no other episode or thread, with Newton's solver and any shapes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.physics.fused import oracle
from tests.physics.fused.random_scenes import SOLIDS, random_scene, scene_states

EPISODES = 64
SLOW = pytest.mark.slow


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((32, {}), id="float32"),
        pytest.param((64, {"iterations": 3, "cone": "pyramidal"}), id="cut short", marks=SLOW),
    ],
)
def case(request):
    bits, options = request.param
    model = random_scene(0, (-1, 0, -1, -1), SOLIDS, "hfield", 2, ["connect"], **options)
    inputs = [*oracle.INPUTS, "eq_active"]
    kernel = oracle.kernels(model, ["cfrc_ext"], ["geom_size"], inputs=inputs, bits=bits).step
    states = scene_states([model] * EPISODES)
    growth = np.random.default_rng(0).uniform(0.9, 1.1, (EPISODES, 1, 1))
    states["geom_size"] = model.geom_size * growth
    return kernel, states, oracle.in_kernel(kernel, states, 3)


def assert_same_bits(found, expected, episodes=slice(None)):
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name][episodes], name)


def test_an_episode_does_not_depend_on_its_batch(case):
    kernel, states, together = case
    for episodes in [np.random.default_rng(0).permutation(EPISODES), *np.c_[:EPISODES]]:
        chosen = {name: values[episodes] for name, values in states.items()}
        assert_same_bits(oracle.in_kernel(kernel, chosen, 3), together, episodes)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30, 1e12, 1e5, 0])
@pytest.mark.parametrize("field", ["qpos", "qvel", "qacc_warmstart", "xfrc_applied"])
def test_a_spoilt_episode_harms_no_other(case, field, bad, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    kernel, states, clean = case
    spoilt = states[field].copy()
    spoilt[::2] = np.where(np.random.default_rng(0).random(spoilt.shape) < 0.2, bad, spoilt)[::2]
    spoilt[0] = bad
    found = oracle.in_kernel(kernel, states | {field: spoilt}, 3)
    assert_same_bits({name: found[name][1::2] for name in found}, clean, slice(1, None, 2))
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_threads_share_a_kernel(case):
    kernel, states, alone = case

    def run(seed):
        episodes = np.random.default_rng(seed).integers(EPISODES, size=200)
        chosen = {name: values[episodes] for name, values in states.items()}
        assert_same_bits(oracle.in_kernel(kernel, chosen, 3), alone, episodes)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(16)))

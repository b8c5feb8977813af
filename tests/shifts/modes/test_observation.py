import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from shifts import NeedsActor, ShiftError, ShiftSpec

RAMP = {"type": "linear", "start": 0.5, "end": 2.0, "t1": 3}
STRENGTHS = np.array([0.5, 1.0, 1.5, 2.0, 2.0])[:, None]
OBS = np.random.default_rng(0).normal(size=(5, 3))


def observation(mode, schedule=None, **params):
    return ShiftSpec("observation", mode, params, schedule)


def follows(values, law, *args):
    return stats.kstest(np.ravel(values), getattr(stats, law)(*args).cdf).pvalue > 1e-3


def test_gauss_scales_its_deviation_but_not_its_mean(play):
    run = play(observation("gauss", RAMP, mu=1, sigma=[1, 2, 3]), steps=4, episodes=500, obs=OBS)
    assert follows((run.obs - OBS - 1) / STRENGTHS / [1, 2, 3], "norm")


@pytest.mark.parametrize(("params", "law"), [({"range": 2}, (-2, 4)), ({"high": 1}, (-0.1, 1.1))])
def test_uniform_scales_both_bounds(play, params, law):
    run = play(observation("uniform", RAMP, **params), steps=4, episodes=500, obs=OBS)
    assert follows((run.obs - OBS) / STRENGTHS, "uniform", *law)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (RAMP, STRENGTHS[:, 0]),
        ({"start": 3}, [3] * 5),
        ({"type": "step", "start": 1, "end": 4, "t0": 1, "t1": 3}, [1, 1, 1, 4, 4]),
        ({"type": "linear", "start": 1, "end": 3, "t0": 1, "t1": 3}, [1, 1, 2, 3, 3]),
        ({"type": "sine", "start": 1, "end": 3, "period": 4}, [2, 3, 2, 1, 2]),
    ],
)
def test_shift_follows_each_schedule_from_the_reset_on(play, schedule, expected):
    run = play(observation("shift", schedule, value=0.1), steps=4)
    np.testing.assert_allclose(run.obs[0, :, 0], 0.1 * np.array(expected), atol=1e-6)


def test_relative_uses_the_given_or_the_running_deviation(play):
    given = play(observation("relative", frac=1, ref_std=[1, 2, 3]), steps=4, episodes=500, obs=OBS)
    z = (given.obs - OBS) / [1, 2, 3]
    assert follows(z, "norm")
    running = play(observation("relative", RAMP, frac=0.3), steps=4, episodes=500, obs=OBS)
    deviation = [np.zeros(3), *(OBS[:n].std(0, ddof=1) for n in range(2, 6))]
    np.testing.assert_allclose(running.obs, OBS + z * 0.3 * deviation * STRENGTHS, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "law"), [({"sigma": 2}, ("norm", 0, 2)), ({}, ("uniform", -0.05, 0.1))]
)
def test_bias_is_drawn_once_and_reported(play, params, law):
    run = play(observation("bias", RAMP, **params), steps=4, episodes=500)
    bias = run.info["observation/bias/bias"][:, :1]
    np.testing.assert_allclose(run.obs, bias * STRENGTHS, atol=1e-6)
    assert follows(bias, *law)


def test_correlated_noise_is_stationary_with_the_given_correlation(play):
    noise = play(observation("correlated", sigma=2, rho=0.8), steps=4, episodes=4000).obs
    lags = np.abs(np.arange(5) - np.arange(5)[:, None])
    np.testing.assert_allclose(np.cov(noise.swapaxes(0, 1).reshape(5, -1)), 4 * 0.8**lags, atol=0.2)


def test_dropout_zeroes_or_holds(play):
    zeroed = play(observation("dropout", prob=0.3), steps=4, episodes=500, obs=OBS).obs
    lost = zeroed == 0
    assert lost.mean() == pytest.approx(0.3, abs=0.02)
    np.testing.assert_allclose(zeroed, np.where(lost, 0, OBS), rtol=1e-6)
    held = play(observation("dropout", prob=0.3, fill="hold"), steps=4, episodes=500, obs=OBS).obs
    expected = np.tile(OBS, (500, 1, 1))
    for t in range(1, 5):
        expected[:, t] = np.where(lost[:, t], expected[:, t - 1], OBS[t])
    np.testing.assert_allclose(held, expected, rtol=1e-6)
    whole = play(observation("dropout", together=True), steps=4, episodes=50, obs=OBS).obs
    assert set((whole == 0).sum(-1).ravel()) == {0, 3}


def test_quantize_rounds_to_its_step(play):
    run = play(observation("quantize", step=[0.5, 0.1, 0]), steps=4, obs=OBS)
    expected = np.stack([np.round(OBS[:, 0] * 2) / 2, OBS[:, 1].round(1), OBS[:, 2]], 1)
    np.testing.assert_allclose(run.obs[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("names", "keys", "changed"),
    [
        (["observation", "goal"], None, ["observation"]),
        (["arm", "goal"], None, ["arm", "goal"]),
        (["observation", "goal"], ["goal", "absent"], ["goal"]),
    ],
)
def test_keys_select_the_entries_of_a_dict(play, names, keys, changed):
    obs = {names[0]: OBS, names[1]: OBS[:, :2]}
    run = play(observation("shift", shift=1, keys=keys), steps=4, obs=obs)
    for name in names:
        np.testing.assert_allclose(run.obs[name][0], obs[name] + (name in changed), atol=1e-6)
    assert bool(run.warned) == (keys is not None)


def test_pixels_are_rounded_and_do_not_wrap(play):
    pixels = np.array([[[0, 250], [7, 100]]] * 2, np.uint8)
    space = gymnasium.spaces.Box(0, 255, (2, 2), np.uint8)
    spec = observation("shift", shift=[[-9, 9], [0.6, -0.4]])
    run = play(spec, steps=1, obs=pixels, observation_space=space)
    assert run.obs.dtype == np.uint8
    assert run.obs[0, 1].tolist() == [[0, 255], [8, 100]]


WEIGHTS = np.random.default_rng(1).normal(size=(3, 2))


def actor(obs):
    return jnp.tanh(obs @ WEIGHTS)


def test_attack_follows_the_closed_form_gradient(play):
    eps, steps = 0.1 * STRENGTHS, 7
    attacked = observation("adversarial", RAMP, eps=0.1, steps=steps)
    run = play(attacked, steps=4, episodes=50, obs=OBS, actor=actor)
    # An actor without a slope leaves the attack at its random start.
    start = play(attacked, steps=4, episodes=50, obs=OBS, actor=lambda obs: 0 * obs).obs - OBS
    assert follows(start / eps, "uniform", -1, 2)

    change, clean = start, np.tanh(OBS @ WEIGHTS)
    for _ in range(steps):
        action = np.tanh((OBS + change) @ WEIGHTS)
        slope = (2 * (action - clean) * (1 - action**2)) @ WEIGHTS.T
        change = np.clip(change + 2.5 * eps / steps * np.sign(slope), -eps, eps)
    np.testing.assert_allclose(run.obs, OBS + change, atol=1e-6)
    assert (np.abs(run.obs - OBS.astype(np.float32)) <= eps.astype(np.float32)).all()

    def moved(obs):
        return np.linalg.norm(np.tanh(obs @ WEIGHTS) - clean, axis=-1).mean()

    assert moved(run.obs) > 1.5 * moved(OBS + start)


def test_attack_on_a_dict_leaves_the_goal_alone(play):
    obs = {"observation": OBS, "goal": OBS[::-1]}
    spec = observation("adversarial", actor=lambda obs: actor(obs["observation"] - obs["goal"]))
    run = play(spec, steps=4, obs=obs)
    np.testing.assert_allclose(run.obs["goal"][0], obs["goal"], rtol=1e-6)
    assert np.abs(run.obs["observation"] - OBS).max() == pytest.approx(0.05, abs=1e-6)


@pytest.mark.parametrize("policy", [None, lambda obs: np.tanh(obs), lambda obs: obs.argmax()])
def test_an_attack_needs_a_differentiable_actor(play, policy):
    with pytest.raises(NeedsActor, match="Shift 1"):
        play(observation("adversarial"), steps=1, actor=policy)


def test_another_fault_is_not_hidden_behind_a_missing_actor(play):
    with pytest.raises(ShiftError, match="sigm") as caught:
        play(observation("adversarial"), observation("gauss", sigm=1), steps=1)
    assert not isinstance(caught.value, NeedsActor)

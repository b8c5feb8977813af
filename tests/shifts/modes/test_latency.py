import gymnasium
import numpy as np
import pytest
from scipy import stats

from shifts import ShiftSpec

COUNTING = np.arange(1.0, 41.0)
OBS = np.random.default_rng(0).normal(size=(41, 3))


def latency(mode, schedule=None, **params):
    return ShiftSpec("latency", mode, params, schedule)


def test_fixed_fills_its_queue_with_the_first_action(play):
    run = play(latency("fixed", steps=2), steps=6, actions=COUNTING[:6, None] / 10)
    np.testing.assert_allclose(run.action.ravel(), [0.1, 0.1, 0.1, 0.2, 0.3, 0.4])


def test_a_discrete_action_stays_whole(play):
    space = gymnasium.spaces.Discrete(5)
    run = play(latency("fixed", steps=1), steps=3, actions=np.array([4, 2, 1]), action_space=space)
    assert run.action.dtype == np.int32
    assert run.action.tolist() == [[4, 4, 2]]


def test_buffer_delays_each_episode_by_exactly_its_own_draw(play):
    run = play(latency("buffer", high=16), steps=40, episodes=400, actions=COUNTING[:, None])
    lags = run.info["latency/buffer/steps"]
    assert (lags == lags[:, :1]).all()
    assert stats.chisquare(np.bincount(lags[:, 0], minlength=17)).pvalue > 1e-3
    np.testing.assert_array_equal(run.action[..., 0], np.maximum(1, COUNTING - lags))


def test_buffer_redrawn_on_each_step_behaves_like_a_queue(play):
    spec = latency("buffer", low=1, high=4, resample="step")
    run = play(spec, steps=40, episodes=2000, actions=COUNTING[:, None])
    rng, executed = np.random.default_rng(0), np.zeros((2000, 40))
    for episode in executed:
        queue = None
        for k, lag in enumerate(rng.integers(1, 5, 40)):
            queue = [*(queue or [1] * lag), k + 1][-lag - 1 :]
            episode[k] = queue[0]
    np.testing.assert_allclose(run.action[..., 0].mean(0), executed.mean(0), atol=0.13)
    lags = run.info["latency/buffer/steps"]
    np.testing.assert_array_equal(run.action[..., 0], np.maximum(1, COUNTING - lags))
    assert np.diff(lags).max() == 1
    assert lags[:, 0].mean() == pytest.approx(2.5, abs=0.1)
    assert "short delays" in run.warned[0]


def test_substep_stretches_the_period_by_an_exponential_draw(play, hopper):
    spec = latency("substep", {"start": 2})
    run = play(spec, steps=400, episodes=200, mj_model=hopper.mj_model, frame_skip=4)
    rate, count = run.info["latency/substep/lambda"], run.info["latency/substep/substeps"]
    assert stats.kstest(rate[:, 0], stats.uniform(125, 875).cdf).pvalue > 1e-3
    np.testing.assert_allclose(run.dt, count * 0.002, rtol=1e-6)
    assert count.min() == 4
    for extra in (1, 2, 5):
        chance = np.exp(-rate * (extra - 0.5) * 0.002 / 2).mean()
        assert (count >= 4 + extra).mean() == pytest.approx(chance, abs=0.007)


def interpolated(times, lags):
    wanted = times - np.append(0, lags)
    return np.stack([np.interp(wanted, times, feature) for feature in OBS.T], 1)


@pytest.mark.parametrize(
    "spec",
    [
        latency("interp", low=0.002, high=0.03),
        latency("interp", low=0.032, high=0.032),
        latency("interp", {"type": "linear", "start": 0, "end": 9}, high=0.02, resample="step"),
    ],
)
def test_interp_reads_the_history_at_the_drawn_delay(play, spec):
    run = play(spec, steps=40, episodes=8, obs={"goal": OBS[:, :1], "observation": OBS[:, 1:]})
    seen = np.concatenate([run.obs["goal"], run.obs["observation"]], -1)
    for obs, lags in zip(seen, run.info["latency/interp/seconds"], strict=True):
        np.testing.assert_allclose(obs, interpolated(np.arange(41) * 0.008, lags), atol=2e-5)
        assert lags.max() >= 0.002


@pytest.mark.parametrize("substep_later", [True, False])
def test_interp_sees_stretched_periods_only_from_a_later_substep(play, hopper, substep_later):
    specs = [latency("interp", low=0.02, high=0.03), latency("substep", dt0=0.002)]
    specs = specs if substep_later else specs[::-1]
    run = play(*specs, steps=40, episodes=4, obs=OBS, mj_model=hopper.mj_model)
    for obs, dt, lags in zip(run.obs, run.dt, run.info["latency/interp/seconds"], strict=True):
        times = np.append(0, np.cumsum(dt if substep_later else [0.008] * 40, dtype=float))
        np.testing.assert_allclose(obs, interpolated(times, lags), atol=2e-5)
    assert bool(run.warned) != substep_later


def test_interp_takes_the_period_of_a_task_without_a_clock(play):
    run = play(latency("interp", low=0.1, high=0.1, control_dt=0.05), steps=40, obs=OBS, dt=None)
    np.testing.assert_allclose(run.obs[0, 2:], OBS[:-2], atol=1e-6)


@pytest.mark.parametrize("target", ["latency", "reward"])
@pytest.mark.parametrize(
    ("release", "expected"),
    [("interval", [0, 0, 6, 0, 0, 15, 7]), ("shift", [0, 0, 0, 1, 2, 3, 22])],
)
def test_a_delayed_reward_is_paid_in_full(play, target, release, expected):
    spec = ShiftSpec(target, "delay", {"steps": 3, "release": release})
    assert play(spec, steps=7, rewards=COUNTING[:7]).reward[0].tolist() == expected

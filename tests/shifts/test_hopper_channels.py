"""The bundled `sb3` Hopper policy under a shift of each channel, through `evaluate`.

The reference returns are those of 100 episodes in stock Gymnasium 1.4, under a separate NumPy
implementation of the shifts. The settings are those of RobustRLlib's study of isolated channels.
"""

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.bundled import bundled_policies
from tests.toys import grid_of, shift

POLICY = mjxshift.load_policy(bundled_policies("Hopper-v5")["sb3"])
SPREADS = [0.162, 0.0626, 0.208, 0.289, 0.611, 0.816, 1.436, 1.154, 2.295, 3.358, 6.113]
PUSH = {"interval": 250, "duration": 12, "force": 60, "direction": "random_x"}


def gear(factor, **schedule):
    edit = shift("dynamics", "scale", param="actuator_gear", index="all", factor=factor)
    return edit | {"schedule": schedule or None}


MEAN_STD_SHIFT = [
    (2551.9, 696.9, shift("observation", "relative", frac=0.1, ref_std=SPREADS)),
    (681.5, 440.9, shift("observation", "uniform", low=-0.1, high=0.1)),
    (256.5, 104.5, shift("observation", "gauss", sigma=0.1)),
    (2805.2, 568.7, shift("action", "uniform", range=0.1, clip_first=True)),
    (2480.5, 657.2, shift("action", "gauss", sigma=0.1, clip_first=True)),
    (1224.5, 47.1, shift("action", "shift", shift=0.05, clip_first=True)),
    (1413.8, 375.8, shift("action", "oppose", eps=0.1, clip_first=True)),
    (645.1, 52.2, shift("action", "oppose", eps=0.2)),
    (396.6, 1.6, gear(0.8)),
    (1952.0, 280.4, gear(1, type="linear", start=1, end=0.8, t1=1000)),
    (1401.2, 254.6, gear(1, type="sine", start=0.8, end=1.2, period=500)),
    (1252.8, 719.6, shift("dynamics", "push", **PUSH)),
    (2237.4, 690.1, shift("transition", "gauss", q_sigma=0.001, v_sigma=0.01)),
    (2806.8, 663.7, shift("latency", "interp", low=0.002, high=0.004)),
    (1767.2, 630.0, shift("latency", "interp", low=0.004, high=0.008)),
    (473.0, 322.4, shift("latency", "interp", low=0.008, high=0.016)),
    (931.8, 72.2, shift("latency", "fixed", steps=1)),
    (1847.7, 1119.7, shift("latency", "buffer", low=0, high=1)),
]


@pytest.mark.slow
def test_every_channel_has_the_return_that_it_has_in_gymnasium():
    conditions = {f"shift_{number}": [row[2]] for number, row in enumerate(MEAN_STD_SHIFT)}
    result = mjxshift.evaluate("Hopper-v5", POLICY, grid_of(**conditions), episodes=100)
    assert result.engine == "fused"
    for name, (mean, std, spec) in zip(conditions, MEAN_STD_SHIFT, strict=True):
        returns = result[name].returns
        error = np.sqrt((returns.var() + std**2) / 100)
        assert abs(returns.mean() - mean) <= 4 * error + 0.01 * mean, spec


def test_an_attack_stays_within_eps_and_moves_the_action_more_than_noise_does(play):
    seen = np.asarray(
        POLICY.obs_mean + POLICY.obs_std * np.random.default_rng(0).normal(size=(100, 11))
    )
    act, moved = jax.jit(jax.vmap(POLICY)), {}
    for mode, params in (("adversarial", {"eps": 0.02}), ("uniform", {"range": 0.02})):
        obs = play(shift("observation", mode, **params), steps=99, obs=seen, actor=POLICY).obs[0]
        assert 0.019 < np.abs(obs - seen).max() <= 0.02 + 1e-6 * (mode == "uniform")
        moved[mode] = np.linalg.norm(act(obs) - act(seen), axis=1).mean()
    assert moved["adversarial"] > 2 * moved["uniform"]

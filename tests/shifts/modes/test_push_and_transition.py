import numpy as np
import pytest
from scipy import stats

from shifts import ShiftSpec

RAMP = {"type": "linear", "start": 1, "end": 3, "t1": 20}


@pytest.fixture
def pushed(play, hopper):
    def run(*specs, episodes):
        data = {"xfrc_applied": np.zeros((5, 6))}
        return play(*specs, steps=20, episodes=episodes, data=data, mj_model=hopper.mj_model)

    return run


def test_pushes_come_at_a_drawn_phase_and_keep_their_direction(pushed):
    run = pushed(ShiftSpec("dynamics", "push", {"interval": 6, "duration": 2}, RAMP), episodes=300)
    phases, wrenches = run.info["dynamics/push/phase"][:, 0], run.during["xfrc_applied"]
    assert stats.chisquare(np.bincount(phases, minlength=6)).pvalue > 1e-3
    angles = []
    for phase, force in zip(phases, wrenches[:, :, 1, :2] @ [1, 1j], strict=True):
        expected = np.zeros(21, complex)
        for start in range(phase, 20, 6):
            angles.append(np.angle(force[start]))
            expected[start : start + 2] = 50 * np.exp(1j * angles[-1])
        np.testing.assert_allclose(force, expected[:20] * (1 + np.arange(20) / 10), atol=1e-4)
    assert len(set(angles)) > 0.99 * len(angles)
    assert stats.kstest(angles, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3
    assert not wrenches[:, :, [0, 2, 3, 4]].any() and not wrenches[..., 2:].any()
    np.testing.assert_array_equal(run.data["xfrc_applied"][:, :-1], wrenches[:, :-1])
    assert not run.data["xfrc_applied"][:, -1].any()


def test_pushes_and_torques_on_one_body_add_up(pushed):
    always = {"body": "foot", "interval": 1, "duration": 1}
    run = pushed(
        ShiftSpec("dynamics", "push", always | {"force": 10, "direction": [3, 0, 4]}),
        ShiftSpec("dynamics", "push", always | {"force": 1, "direction": [1, 0, 0]}),
        ShiftSpec("dynamics", "torque", always | {"torque": 2, "axis": "random_y"}),
        episodes=50,
    )
    wrenches = run.during["xfrc_applied"][:, :, 4].reshape(-1, 6)
    np.testing.assert_allclose(np.abs(wrenches), np.tile([7, 0, 8, 0, 2, 0], (1000, 1)), rtol=1e-6)
    assert (wrenches[:, 4] > 0).mean() == pytest.approx(0.5, abs=0.06)


def test_state_noise_follows_each_step_but_the_last(play, hopper):
    spec = ShiftSpec("transition", "gauss", {"sigma": 2, "q_sigma": 0.5}, RAMP)
    data = {"qpos": np.zeros(6), "qvel": np.zeros(6)}
    run = play(spec, steps=5, episodes=300, data=data, mj_model=hopper.mj_model)
    for name, sigma in (("qpos", 0.5), ("qvel", 2)):
        added = (run.data[name] - run.during[name]) / (1 + np.arange(1, 6) / 10)[:, None]
        assert stats.kstest(added[:, :-1].ravel(), stats.norm(0, sigma).cdf).pvalue > 1e-3
        assert not added[:, -1].any()

"""What recorded episodes do not show: resets, collisions, and the original's faults set right."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mjxshift
from mjxshift.tasks.fancy.planar_geometry import chain, crosses_itself, is_in_ground
from tests.wrappers.black_box.running import compiled, nth, run

KEYS = np.stack([np.zeros(2000), np.arange(2000)], 1).astype(np.uint32)


def first_observations(task):
    return compiled(jax.vmap(lambda key: mjxshift.load(task).reset(key).obs))(KEYS)


def assert_independent_and_uniform(*columns):
    """Each is (values, low, high)."""
    shares = np.array([(values - low) / (high - low) for values, low, high in columns])
    assert shares.min() > -1e-4 and shares.max() < 1 + 1e-4
    assert all(stats.kstest(share, "uniform").pvalue > 1e-3 for share in shares)
    assert np.abs(np.corrcoef(shares) - np.eye(len(shares))).max() < 0.1


def in_ring(points, inner, outer):
    return (np.abs(points) ** 2, inner**2, outer**2), (np.angle(points), -np.pi, np.pi)


def test_the_hole_and_the_start_are_drawn_as_specified():
    obs = first_observations("HoleReacher-v0")
    angle, width = np.arctan2(obs[:, 5], obs[:, 0]), obs[:, 15]
    x, y = (5 * obs[:, [0, 5]] - obs[:, 16:18]).T
    assert_independent_and_uniform(
        (angle, np.pi / 4, 3 * np.pi / 4), (width, 0.15, 0.5), (np.abs(x), width / 2, 3.5)
    )
    assert_allclose(y, -1, atol=1e-5)
    assert 0.45 < np.mean(x > 0) < 0.55


def test_points_are_uniform_in_their_rings():
    obs = first_observations("ViaPointReacher-v0")
    via, goal = (5j - obs[:, at : at + 2] @ [1, 1j] for at in (15, 17))
    assert_independent_and_uniform(*in_ring(via, 0, 2.5), *in_ring(goal, 2.5, 5))


def test_the_hopper_starts_bent_and_in_the_air():
    obs = first_observations("HopperJump-v0")
    ranges = {3: (-0.5, 0), 4: (-0.2, 0), 5: (0, 0.785), 15: (0.3, 1.35)}
    assert_independent_and_uniform(*((obs[:, at], *bounds) for at, bounds in ranges.items()))
    assert (obs[:, :3] == [0, 1.5, 0]).all() and not obs[:, 6:12].any()


def test_the_ground_test_equals_looking_at_100_points_on_each_link():
    random = np.random.default_rng(0)
    # Chains that hang over the pit, where the answer is in doubt.
    joints = np.cumsum(random.normal([0, -0.1], [0.1, 0.3], (20000, 4, 2)), 1) + [0, 0.4]  # noqa: RUF005
    share = np.linspace(0, 1, 100)[:, None, None, None]
    x, y = np.moveaxis((1 - share) * joints[:, :-1] + share * joints[:, 1:], -1, 0)
    expected = np.where(np.abs(x - 0.05) > 0.15, y < 0, y < -0.6).any((0, 2))
    found = compiled(jax.vmap(lambda one: is_in_ground(one, 0.05, 0.3, 0.6)))(joints)
    assert 0.2 < expected.mean() < 0.8 and (found == expected).all()


def test_a_straight_arm_never_crosses_itself():
    angles = np.linspace(0, np.pi, 5000)[:, None] * np.eye(5)[0]
    crosses = compiled(jax.vmap(lambda one: crosses_itself(chain(one, np.ones(5)))))
    assert not crosses(angles).any()
    assert crosses(angles + [0, 2.5, 2.5, 0, 0]).all()  # noqa: RUF005


def test_crashing_early_is_not_free_under_vel_acc():
    env = mjxshift.load("HoleReacher-v0", rew_fct="vel_acc")
    start = {"qpos": np.zeros(5), "hole_x": 2.0}
    state = nth(run(env, [-np.eye(5)[0]], start)[1], 0)
    square = np.sum((state.info["end_effector"] - [2, -1]) ** 2)
    assert state.terminated
    assert_allclose(state.reward, -101 * square - 1e-4 - 1e-2, rtol=1e-5)


def test_a_far_target_of_the_long_reacher_stays_still():
    _, states = run(
        mjxshift.load("Reacher7d-v0"), np.ones((20, 7)), {"goal": np.array([0.6, -0.3])}
    )
    assert_allclose(states.obs[:, 14:16], np.tile([0.6, -0.3], (20, 1)), atol=1e-6)


def test_standing_on_the_box_is_recognised():
    start = {"qpos": np.array([1.7, 1.6, 0, 0, 0, 0]), "box_x": 2.0}
    _, states = run(mjxshift.load("HopperJumpOnBox-v0"), np.zeros((60, 3)), start)
    end = states.terminated.argmax()
    assert states.terminated[end:].all() and end > 0
    assert_allclose(states.reward[end], 0, atol=1e-3)
    assert states.info["height"][-1] > 1.45, "the box carries the robot"


def test_a_ball_that_drops_into_the_basket_is_a_hit():
    start = {"qpos": np.array([0, 1.25, 0, 0, 0, 0, 5.15, 0, 0])}
    env = mjxshift.load("HopperThrowInBasket-v0", context=False, penalty=-0.5)
    _, states = run(env, np.tile([1e-3, 0, 1e-3], (80, 1)), start)
    end = states.terminated.argmax()
    assert_allclose(states.reward[: end + 1], [-0.5] * 9 + [0] * (end - 9) + [10], atol=1e-6)
    assert states.obs[:, 7].min() + 1.53 > 0.05, "it bounces off the basket, not off the ground"


def test_the_walkers_time_limit_is_a_truncation():
    env = mjxshift.load("Walker2DJump-v0", max_episode_steps=4)
    state = nth(run(env, np.zeros((4, 6)), {"goal": 2.0})[1], -1)
    assert state.truncated and not state.terminated
    assert_allclose(state.reward, -10 * (2 - state.info["max_height"]) + 0.01, rtol=1e-6)


def test_a_planar_arm_draws_itself_and_the_pit():
    env = mjxshift.make("HoleReacher-v0", render_mode="rgb_array", width=110, height=110)
    env.reset(options={"random_start": False, "hole_x": 2.0, "hole_width": 1.0, "hole_depth": 2.0})
    picture = env.render()

    def at(x, y):
        return picture[int(55 - 10 * y), int(55 + 10 * x)].tolist()

    assert at(2, -1) == at(3, 3) == [255] * 3
    assert len({tuple(at(*point)) for point in [(0, 3), (-2, -1), (2, -2), (3, 3)]}) == 4


@pytest.mark.parametrize(
    ("task", "kwargs", "size"),
    [
        ("HoleReacherDMP-v0", {"random_start": False, "hole_width": 0.3}, 2),
        ("HopperJumpProMP-v0", {"exclude_current_positions_from_observation": True}, 4),
        ("AntJumpProMP-v0", {}, 1),
    ],
)
def test_the_context_follows_the_tasks_arguments(task, kwargs, size):
    assert mjxshift.load(task, engine="mujoco", **kwargs).observation_space.shape == (size,)

"""Whole maze episodes beside Gymnasium-Robotics, under RobustRLlib's kinds of edit."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from tests.tasks import originals
from tests.toys import grid_of, scale, shift

pytest.importorskip("gymnasium_robotics")

KEY = jax.random.key(0)
CORRIDOR = [[0, 0, 0]]


def seek(obs, xp=jnp):
    return xp.clip(
        10 * (obs["desired_goal"] - obs["achieved_goal"]) - obs["observation"][2:], -1, 1
    )


def dry_friction(value):
    return shift("dynamics", "set", param="dof_frictionloss", index="all", value=value)


CONDITIONS = {
    **{f"gear_{f}": [scale("actuator_gear", f, index="all")] for f in (0.4, 0.2, 0.1, 0.05)},
    **{f"friction_{value}": [dry_friction(value)] for value in (30, 45, 60, 75)},
    **{f"rotate_{angle}": [shift("action", "rotate", degrees=angle)] for angle in (60, 90)},
    "away_0.5": [shift("action", "oppose_goal", eps=0.5)],
    "oppose_1": [shift("action", "oppose", eps=1.0)],
}


def original_episode(task_id, condition, **kwargs):
    """Returns the original under a condition, and a function that plays on from an observation."""
    source, (kind, _, size) = originals.original(task_id, **kwargs), condition.partition("_")
    size = float(size or 0)
    source.model.actuator_gear *= size if kind == "gear" else 1
    source.model.dof_frictionloss = size if kind == "friction" else 0
    mujoco.mj_setConst(source.model, source.env.data)

    def disturbed(action):
        push, toward = complex(*action), complex(*(source.env.goal - source.env.data.qpos))
        if kind == "rotate":
            push *= np.exp(1j * np.radians(size))
        elif kind == "oppose":
            push -= size * push / abs(push)
        elif kind == "away":
            push -= size * (push / toward).real * toward
        return np.clip([push.real, push.imag], -1, 1)

    def play(obs, steps):
        rewards = []
        for _ in range(steps):
            obs, reward, _, _ = source.step(disturbed(seek(obs, np)))
            rewards.append(reward)
        return sum(rewards)

    return source, play


@pytest.mark.slow
def test_a_grid_gives_the_returns_of_the_original_from_the_same_starts():
    task_id, episodes = "PointMaze_Open-v3", 4
    result = mjxshift.evaluate(task_id, seek, grid_of(**CONDITIONS), episodes, seed=0)
    assert result.engine == "fused"
    keys = jax.vmap(jax.random.key)(np.arange(episodes))
    first = jax.device_get(
        jax.jit(jax.vmap(mjxshift.load(task_id, engine="mujoco").reset))(keys).obs
    )
    for name, found in result.items():
        source, play = original_episode(task_id, name)
        expected = []
        for row in range(episodes):
            obs = {key: part[row].astype(float) for key, part in first.items()}
            source.restart(
                {"qpos": obs["achieved_goal"], "qvel": np.zeros(2), "goal": obs["desired_goal"]}
            )
            expected.append(play(obs, 300))
        # The last digits can decide the step in which the ball crosses the goal's rim.
        np.testing.assert_allclose(found.returns, expected, atol=1, err_msg=name)
        np.testing.assert_array_equal(found.successes, np.array(expected) > 0)
    assert len({found.returns.sum() for found in result.values()}) > 10


def test_with_moving_goals_as_many_are_reached_as_in_the_original():
    task_id = "PointMaze_Open-v3"
    ours = mjxshift.evaluate(task_id, seek, grid_of(), 400, reset_target=True)["nominal"].returns
    source, play = original_episode(task_id, "nominal", reset_target=True)
    theirs = np.array([play(source.reset().obs, 300) for _ in range(50)])
    error = np.sqrt(ours.var() / len(ours) + theirs.var() / len(theirs))
    assert theirs.mean() > 2 and abs(ours.mean() - theirs.mean()) < 4 * error


@pytest.mark.slow_except("fused", "mujoco")
@pytest.mark.parametrize("engine", ["fused", "mujoco", "mjx"])
def test_friction_loss_raised_from_zero_acts(engine):
    env = mjxshift.load("PointMaze_Open-v3", [dry_friction(60)], engine=engine, maze_map=CORRIDOR)
    start = {"qpos": np.zeros(2), "qvel": np.array([1.0, 0]), "goal": np.ones(2)}
    found = originals.replay(env, originals.stacked([start]), np.ones((1, 10, 2)))[0].obs
    speeds = {}
    for condition in ("nominal", "friction_60"):
        source, _ = original_episode("PointMaze_Open-v3", condition, maze_map=CORRIDOR)
        source.restart(start)
        speeds[condition] = [source.step(np.ones(2)).obs["observation"][2:] for _ in range(10)]
    np.testing.assert_allclose(found["observation"][0, :, 2:], speeds["friction_60"], atol=1e-5)
    assert (speeds["nominal"][-1] - speeds["friction_60"][-1] > 1).all()


@pytest.mark.parametrize("task_id", ["PointMaze_UMaze-v3", "PointMaze_UMazeDense-v3"])
def test_hindsight_rewards_are_the_originals(task_id):
    source = originals.original(task_id, continuing_task=False).env
    task = mjxshift.load(task_id, engine="mujoco", continuing_task=False).task
    achieved, desired = np.random.default_rng(0).uniform(0, 1, (2, 50, 2))
    rewards = task.compute_reward(achieved, desired, None)
    assert isinstance(rewards, np.ndarray)
    np.testing.assert_allclose(rewards, source.compute_reward(achieved, desired, None))
    ends = [source.compute_terminated(*pair, None) for pair in zip(achieved, desired, strict=True)]
    np.testing.assert_array_equal(task.compute_terminated(achieved, desired, None), ends)


@pytest.mark.slow
def test_cells_place_the_ball_and_the_goal_as_in_the_original():
    cells = {"goal_cell": np.array([1, 3]), "reset_cell": np.array([3, 1])}
    theirs = originals.original("PointMaze_UMaze-v3").env.reset(options=cells)[0]
    env = mjxshift.load("PointMaze_UMaze-v3", engine="mujoco")
    reset = jax.jit(env.reset)
    ours = reset(KEY, cells).obs
    for name in ("achieved_goal", "desired_goal"):
        np.testing.assert_array_equal(np.round(ours[name]), np.round(theirs[name]))
    with pytest.raises(mjxshift.UsageError, match="a free cell in the 5 by 5 maze"):
        env.reset(KEY, {"goal_cell": (0, 0)})
    with pytest.raises(mjxshift.UsageError, match="a free cell"):
        mjxshift.make("PointMaze_UMaze-v3", engine="mujoco").reset(options={"reset_cell": [0, 0]})
    for cell in ([0, 0], [1, 7], [-2, 1]):
        assert reset(KEY, cells | {"reset_cell": np.array(cell)}).diverged


@pytest.mark.parametrize(
    ("maze_map", "message"),
    [
        ("UMAZE", "U_MAZE"),
        ([[1, 0], [1]], "rows of equal length"),
        ([[0, "x"]], "rows of equal length"),
        ([[1, 0, 1]], "another cell to start in"),
    ],
)
def test_a_faulty_layout_is_refused(maze_map, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.load("PointMaze_Open-v3", maze_map=maze_map)

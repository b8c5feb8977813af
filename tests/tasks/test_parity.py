"""Every native task of Gymnasium, the mazes, the door and DeepMind Control beside its original."""

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.tasks.registry import EXTRAS, entries
from tests.tasks import originals

# Rewards divide differences of float32 positions by the control period.
TOLERANCE = 1e-4

PAID_BY_THE_STEP = ("Acrobot-v1", "CartPole-v1", "MountainCar-v0", "InvertedPendulum-v4")

CHANGED_ARGUMENTS = {
    "Ant-v5": {
        "main_body": "aux_1",
        "forward_reward_weight": 2.0,
        "contact_force_range": (-20, 30),
        "healthy_z_range": (0.5, 0.7),
        "exclude_current_positions_from_observation": False,
        "frame_skip": 3,
    },
    "Ant-v4": {"use_contact_forces": True, "terminate_when_unhealthy": False},
    "Humanoid-v5": {
        "include_cinert_in_observation": False,
        "include_qfrc_actuator_in_observation": False,
        "contact_cost_range": (0.001, 0.01),
        "reset_noise_scale": 0.1,
    },
    "Reacher-v5": {"reward_dist_weight": 2.0, "reward_control_weight": 0.1},
    "PointMaze_Open-v3": {
        "maze_map": [[1, 1, 1, 1], [1, "r", 0, 1], [1, 0, 1, 1], [1, 1, 1, 1]],
        "continuing_task": False,
    },
    "dmc:finger-turn_easy": {"flat_observation": False},
}

MODEL_FIELDS = """body_mass body_inertia body_pos jnt_range jnt_solimp dof_damping dof_armature
    geom_size geom_rgba geom_friction geom_margin geom_condim actuator_gear actuator_ctrlrange
    site_size site_rgba cam_pos jnt_stiffness actuator_gainprm actuator_biasprm""".split()  # noqa: SIM905


def distribution_gap(ours, theirs):
    """Returns the largest Kolmogorov-Smirnov distance of any column, forgiving rounding."""
    gaps = [0.0]
    for a, b in zip(np.sort(ours, 0).T, np.sort(theirs, 0).T, strict=True):
        slack = 1e-5 * (1 + np.abs(b).max())
        for x, y in ((a, b), (b, a)):
            ahead = np.arange(1, len(x) + 1) / len(x) - np.searchsorted(y, x + slack) / len(y)
            gaps.append(ahead.max())
    return max(gaps)


def columns(tree):
    return np.hstack([np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(tree)])


@pytest.mark.slow_except(
    "CartPole", "Pendulum", "Acrobot", "Hopper-v5", "Ant-v5", "PointMaze_UMaze-v3", "dmc:cheetah"
)
@pytest.mark.parametrize(
    ("task_id", "kwargs"),
    [pytest.param(task_id, {}, id=task_id) for task_id in originals.native_ids()]
    + [pytest.param(*case, id=f"{case[0]}-changed") for case in CHANGED_ARGUMENTS.items()],
)
def test_a_native_task_is_its_original(task_id, kwargs):
    if extra := entries()[task_id].extra:
        pytest.importorskip(EXTRAS[extra])
    source = originals.original(task_id, **kwargs)
    env = mjxshift.load(task_id, engine="mujoco", **kwargs)

    assert env.task.max_episode_steps == source.horizon
    assert env.action_space == source.action_space
    assert source.dt is None or env.dt == pytest.approx(source.dt)
    if source.model is None:
        assert env.observation_space == source.observation_space
    for field in MODEL_FIELDS if source.model else ():
        ours, theirs = getattr(env.mj_model, field), getattr(source.model, field)
        theirs = np.where(env.task_info.writes.model.get(field, False), ours, theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=field)

    draws = 250 if task_id.startswith("dmc:") else 1000
    starts, actions, expected = originals.visit(source)
    steps, resets = originals.replay(env, starts, actions, draws)
    np.testing.assert_array_equal(steps.terminated, expected.terminated)
    assert originals.errors(steps, expected).max() < TOLERANCE
    assert np.ptp(expected.reward) > 1e-3 or task_id in PAID_BY_THE_STEP

    drawn = originals.stacked([source.reset() for _ in range(draws)])
    info = {name: resets.info[name] for name in drawn.info}
    gap = distribution_gap(columns((resets.obs, info)), columns((drawn.obs, drawn.info)))
    # Equal distributions pass this in all but one column in a million.
    assert gap < np.sqrt(-np.log(1e-6 / 2) / draws)

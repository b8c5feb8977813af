"""What one black-box step does, on a pure environment and in the Python loop."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxshift
from mjxshift import UsageError
from mjxshift.tasks.primitive_variants.fancy import SimpleReacherInterface
from mjxshift.wrappers.black_box.rewards import Aggregation
from tests.toys import grid_of, scale, shift
from tests.wrappers.black_box.running import KEY, compiled, episode, nth, random_params, run

START = {"qpos": np.array([0.5, 0.2]), "qvel": np.array([0.3, -0.1]), "goal": np.array([1.0, 0.5])}
REPLANS = {"verbose": 2, "replan_every": 50, "max_planning_times": 3}
LEARNS_TAU = {"learn_tau": True, "tau_bound": [1.0, 2.0]}


class Fussy(SimpleReacherInterface):
    """Halves every plan, and refuses one whose first parameter is negative."""

    def set_episode_arguments(self, action, positions, velocities):
        return positions / 2, velocities / 2

    def preprocessing_and_validity_callback(self, action, positions, velocities, *bounds):
        return action[0] >= 0, positions, velocities

    def invalid_traj_callback(self, action, positions, velocities, contextual, *bounds):
        return np.arange(9.0), 10 * action[0], False, True, {"trajectory_length": 1}


@pytest.mark.parametrize("on_desired", [False, True])
def test_a_new_plan_starts_from_the_state_that_its_rule_names(on_desired):
    options = REPLANS | {"condition_on_desired": on_desired}
    env = mjxshift.load("SimpleReacherProDMP-v0", black_box_kwargs=options)
    _, states = run(env, random_params(env, 3), START)
    info = states.info
    assert info["trajectory_length"].tolist() == [50, 50, 100]
    for plan in (1, 2):
        desired = info["positions"][plan - 1, 49], info["velocities"][plan - 1, 49]
        measured = [states.episode.data[name][plan - 1] for name in ("qpos", "qvel")]
        assert np.abs(desired[0] - measured[0]).max() > 0.05
        for name, joint in zip(
            ("positions", "velocities"), desired if on_desired else measured, strict=True
        ):
            # The plan has no row for its own start, so the first three are extrapolated back.
            assert_allclose([3, -3, 1] @ info[name][plan, :3], joint, atol=1e-3)


@pytest.mark.parametrize("wrappers", [[], [gymnasium.Wrapper]], ids=["scan", "loop"])
def test_an_episode_run_second_equals_the_same_episode_run_first(wrappers):
    env = mjxshift.make_bb(
        "SimpleReacher-v0",
        [SimpleReacherInterface, *wrappers],
        mp_type="ProDMP",
        phase_kwargs=LEARNS_TAU,
        black_box_kwargs=REPLANS | {"replan_every": 4, "condition_on_desired": True},
        max_episode_steps=16,
    )
    params = random_params(env, 3)

    def play(taus):
        env.reset(options=START)
        return [env.step(np.r_[tau, row[1:]]) for tau, row in zip(taus, params, strict=False)]

    first = play([1.2, 1.2, 1.2])
    play([1.9, 1.9])
    # Only the first tau of an episode counts, and it is clipped to its bounds.
    for one, other in zip(first, play([1.2, 1.7, 1.0]), strict=True):
        assert_array_equal(one[4]["positions"], other[4]["positions"])
        assert one[1:4] == other[1:4]
    assert play([7.0])[0][1] == play([2.0])[0][1] != first[0][1]
    assert [step[0][-1] for step in first] == [0.25, 0.5, 1.0]


@pytest.mark.slow
def test_a_schedule_sees_the_state_and_both_loops_agree():
    def schedule(pos, vel, obs, action, t):
        return (pos[0] < 0.55) & (vel[0] < 0) & (t > 20) & (obs[-1] > 0.1) & (action[0] < 1000)

    options = {"verbose": 2, "replanning_schedule": schedule, "max_planning_times": 2}
    results = []
    for wrappers in ([], [gymnasium.Wrapper]):
        env = mjxshift.make_bb(
            "SimpleReacher-v0",
            [SimpleReacherInterface, *wrappers],
            mp_type="DMP",
            black_box_kwargs=options,
        )
        env.reset(options=START)
        results.append([env.step(np.tile([0, 0, 0, 0, 0, -3.0], 2)) for _ in range(2)])
    for scan, loop in zip(*results, strict=True):
        assert scan[2:4] == loop[2:4] and scan[4].keys() == loop[4].keys()
        assert_allclose(scan[1], loop[1], rtol=1e-5)
        for name in scan[4].keys() - {"diverged", "unphysical"}:
            assert_allclose(scan[4][name], loop[4][name], atol=1e-4, err_msg=name)
    seen = results[0][0][4]["step_observations"]
    due = (np.arctan2(seen[:, 2], seen[:, 0]) < 0.55) & (seen[:, 4] < 0) & (seen[:, -2] > 20)
    assert due[-1] and not due[:-1].any() and len(due) < 200


@pytest.mark.parametrize("wrappers", [[], [gymnasium.Wrapper]], ids=["scan", "loop"])
def test_hooks_change_a_plan_and_refuse_one(wrappers):
    env = mjxshift.make_bb("SimpleReacher-v0", [Fussy, *wrappers], black_box_kwargs={"verbose": 2})
    env.reset(options=START)
    obs, reward, terminated, truncated, info = env.step(np.full(10, -0.5))
    assert (reward, terminated, truncated, info["trajectory_length"]) == (-5, False, True, 1)
    assert obs.tolist() == list(range(8))
    env.reset(options=START)
    info = env.step(np.zeros(10))[4]
    assert_allclose(info["positions"], np.tile(START["qpos"] / 2, (200, 1)), atol=1e-6)
    pull = 0.6 * -START["qpos"] / 2 - 0.075 * START["qvel"]
    assert_allclose(info["step_actions"][0], pull, atol=1e-6)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (np.mean, -2),
        ("max", -1),
        ("last", -2),
        (lambda rewards: float(np.sum(rewards[::2])), -3),
        (lambda rewards: jnp.prod(rewards), -6),
    ],
)
def test_only_the_steps_that_ran_are_aggregated(choice, expected):
    aggregate, rewards = Aggregation(choice), np.float32([-1, -3, -2, 0, 0])
    assert compiled(jax.vmap(aggregate, (None, 0)))(rewards, np.array([3, 0])).tolist() == [
        expected,
        0,
    ]
    assert aggregate.on_host(rewards[:3]) == expected


@pytest.mark.parametrize("measure", ["state", "observation"])
def test_shifts_act_at_every_control_step(measure):
    """The oracle is a NumPy loop of controller, delay, gear and arm."""
    shifts = [
        scale("actuator_gear", 1.5),
        scale("link_length", 0.8),
        shift("latency", "fixed", steps=3),
        shift("observation", "gauss", sigma=0.05),
    ]
    options = {"verbose": 2, "measure": measure}
    env = mjxshift.load("SimpleReacherProMP-v0", shifts, black_box_kwargs=options)
    first, states = run(env, random_params(env, 1), START)
    state = nth(states, 0)
    info, q, v, sent = state.info, START["qpos"], START["qvel"], []
    observations = np.vstack([np.append(first.obs, 0), info["step_observations"]])
    for position, velocity, obs in zip(
        info["positions"], info["velocities"], observations, strict=False
    ):
        seen = (q, v) if measure == "state" else (np.arctan2(obs[2:4], obs[:2]), obs[4:6])
        sent.append(0.6 * (position - seen[0]) + 0.075 * (velocity - seen[1]))
        v = v + 0.01 * 1.5 * sent[max(len(sent) - 4, 0)]
        q = q + 0.01 * v
    assert_allclose(info["step_actions"], sent, atol=1e-5)
    tip = 0.8 * np.exp(1j * np.cumsum(q)).sum()
    assert_allclose(info["reward_dist"][-1], -abs(tip - complex(*START["goal"])), atol=1e-4)
    assert 1e-3 < np.abs(first.obs[4:6] - START["qvel"]).max() < 0.25


@pytest.mark.slow
def test_evaluate_takes_a_parameter_vector_and_counts_control_steps():
    task, grid = "HoleReacherProMP-v0", grid_of(long=[scale("link_length", 1.2)])
    env = mjxshift.load(task)
    params = random_params(env, spread=0.3)
    result = mjxshift.evaluate(task, params, grid, episodes=12, seed=3)
    keys = jax.vmap(jax.random.key)(3 + np.arange(12))
    _, states = compiled(jax.vmap(episode(env), (None, None, 0)))(params[None], None, keys)
    assert_allclose(result["nominal"].returns, states.reward[:, 0], rtol=1e-4)
    assert result["nominal"].lengths.tolist() == states.info["trajectory_length"][:, 0].tolist()
    assert len(set(result["nominal"].lengths)) > 1
    assert result["nominal"].successes.tolist() == [False] * 12
    assert np.abs(result["long"].returns - result["nominal"].returns).min() > 1e-3


@pytest.mark.slow
def test_a_batch_needs_neither_a_longer_program_nor_memory_for_unread_info():
    shifts = [shift("dynamics", "uniform", param="actuator_gear", index="all")]

    def traced(horizon):
        env = mjxshift.load(
            "Reacher5dDMP-v0", shifts, max_episode_steps=horizon, black_box_kwargs={"verbose": 2}
        )
        returns = jax.vmap(lambda key, params: env.step(env.reset(key), params).reward)
        return jax.jit(returns).trace(np.tile(KEY, (4096, 1)), np.zeros((4096, 30)))

    short, long = traced(20), traced(1000)
    assert str(short.jaxpr).count(" = ") == str(long.jaxpr).count(" = ")
    rewards = 4096 * 1000 * 4
    assert long.lower().compile().memory_analysis().temp_size_in_bytes < 2.5 * rewards


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"mp_config_override": {"phase_generator": {}}}, "phase_generator_kwargs"),
        ({"traj_gen_kwargs": {"weight_scale": 2}}, "weights_scale"),
        ({"black_box_kwargs": {"verbos": 2}}, "verbose"),
        ({"black_box_kwargs": {"learn_sub_trajectories": True, "replan_every": 5}}, "Choose one"),
        ({"black_box_kwargs": {"replanning_schedule": 25}}, "replan_every"),
        ({"black_box_kwargs": {"reward_aggregation": "total"}}, "sum"),
        ({"black_box_kwargs": {"duration": 1e9}}, "shorter"),
        ({"controller_kwargs": {"p_gains": [1, 2, 3]}}, r"one per dimension \(2\)"),
        ({"basis_kwargs": {"basis_generator_type": "prodmp"}}, "cannot use"),
        ({"target": [1, 2, 3]}, "two numbers"),
        ({"n_link": 3}, "n_links"),
    ],
)
def test_a_bad_configuration_is_named(kwargs, message):
    with pytest.raises(UsageError, match=message):
        mjxshift.load("SimpleReacherProMP-v0", **kwargs)


def test_a_wrong_number_of_parameters_is_named():
    env = mjxshift.load("SimpleReacherDMP-v0", phase_kwargs=LEARNS_TAU)
    with pytest.raises(UsageError, match=r"13 parameters \(tau, then 6 for each of 2"):
        jax.eval_shape(lambda: env.step(env.reset(KEY), np.zeros(12)))


def test_settings_that_do_nothing_leave_the_action_alone():
    given = {
        "black_box_kwargs": {"learn_sub_trajectories": False, "max_planning_times": np.inf},
        "phase_generator_kwargs": {"tau": None},
        "trajectory_generator_kwargs": {"duration": 5.0},
        "wrappers": [],
    }
    with pytest.warns(UserWarning, match="no effect: a plan lasts 2 s"):
        env = mjxshift.load("SimpleReacherProMP-v0", mp_config_override=given)
    assert (env.action_space.shape, env.generator.num_steps) == ((10,), 200)

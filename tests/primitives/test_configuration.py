import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import primitives
from primitives import PrimitiveError


def test_parameter_layout_and_bounds(build):
    generator = build(
        "dmp",
        {"params_bound": [[-1, -2, -3], [1, 2, 3]]},
        {"learn_tau": True, "learn_delay": True, "learn_alpha_phase": True},
        {"num_basis": 2},
    )
    low, high = generator.bounds
    assert generator.timing_names == ("tau", "delay", "alpha_phase")
    assert (generator.num_params, low.dtype) == (9, np.float32)
    np.testing.assert_allclose(low, [0.04, 0, 1e-5, -1, -2, -3, -1, -2, -3], rtol=1e-6)
    np.testing.assert_allclose(high, [2, 1.96, np.inf, 1, 2, 3, 1, 2, 3], rtol=1e-6)


def test_timing_mixes_learned_and_configured_values(build):
    generator = build("dmp", phase={"learn_delay": True})
    assert generator.timing(np.full(13, 0.25)) == (2.0, 0.25, 3.0)


def test_weights_are_unbounded_by_default(build):
    low, high = build("promp").bounds
    assert (low.tolist(), high.tolist()) == ([-np.inf] * 10, [np.inf] * 10)


def test_type_names_ignore_case_and_dictionaries_are_left_alone():
    given = (
        {"trajectory_generator_type": "ProDMP", "action_dim": 1},
        {"phase_generator_type": "EXP"},
        {"basis_generator_type": "ProDMP"},
    )
    before = copy.deepcopy(given)
    assert isinstance(primitives.make_generator(*given, duration=1, dt=0.1), primitives.ProDMP)
    assert given == before


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("promp", {"generator": {"weight_scale": 2}}, "Did you mean 'weights_scale'"),
        ("prodmp", {"generator": {"goal_offset": 1}}, "'goal_offset'.*Valid keys"),
        ("promp", {"generator": {"goal_scale": 1}}, "set trajectory_generator_type to 'dmp'"),
        ("promp", {"phase": {"alpha_phase": 2}}, "set phase_generator_type to 'exp'"),
        ("promp", {"basis": {"n_basis": 2}}, "Did you mean 'num_basis'"),
        ("promp", {"phase": {"phase_generator_type": "rhythmic"}}, "one of: linear, exp"),
        ("dmp", {"phase": {"phase_generator_type": "linear"}}, "to 'exp'"),
        ("dmp", {"basis": {"basis_generator_type": "zero_rbf"}}, "to 'rbf'"),
        ("promp", {"basis": {"basis_generator_type": "prodmp"}}, "'rbf' or 'zero_rbf'"),
        ("prodmp", {"basis": {"basis_generator_type": "rbf"}}, "to 'prodmp'"),
        ("prodmp", {"phase": {"learn_alpha_phase": True}}, "cannot learn alpha_phase"),
        ("prodmp", {"generator": {"disable_goal": True, "disable_weights": True}}, "nothing to"),
        ("prodmp", {"basis": {"dt": 1e-9}}, "table would need"),
        ("dmp", {"basis": {"num_basis_outside": 2}}, "at most 1"),
        ("promp", {"basis": {"num_basis": 0}}, "1 or more"),
        ("promp", {"basis": {"num_basis": 2.5}}, "whole number"),
        ("promp", {"generator": {"weights_scale": [1, 2]}}, r"one per basis function \(5\)"),
        ("promp", {"generator": {"weights_scale": "big"}}, "finite number"),
        ("promp", {"generator": {"params_bound": [1, -1]}}, "low <= high"),
        ("promp", {"generator": {"action_dim": None}}, "no 'action_dim'"),
        ("promp", {"generator": {"duration": 3}}, "plan's duration, 2"),
        ("promp", {"phase": {"tau": 0}}, "above 0"),
        ("promp", {"phase": {"tau": float("nan")}}, "finite"),
        ("promp", {"phase": {"delay": -1}}, "0 or more"),
        ("promp", {"phase": {"learn_tau": "false"}}, "True or False"),
        ("promp", {"phase": {"learn_tau": True, "tau_bound": [0, 1]}}, "0 < low"),
        ("promp", {"dt": 0}, "no rows"),
        ("promp", {"duration": 0.001}, "no rows"),
    ],
)
def test_bad_configuration_names_cause_and_remedy(build, kind, keys, message):
    with pytest.raises(PrimitiveError, match=message):
        build(kind, **keys)


def test_misspelt_type_key():
    with pytest.raises(PrimitiveError, match="Is 'controler_type' meant"):
        primitives.make_controller({"controler_type": "motor"})


@pytest.mark.parametrize(
    ("params", "init_pos", "message"),
    [
        (np.ones(10), np.zeros(2), r"\(11,\): tau, then 5 values for each of 2 dimensions"),
        (np.ones((4, 11)), np.zeros(2), "jax.vmap"),
        (np.ones(11), np.zeros(3), r"init_pos has shape \(3,\)"),
        (np.zeros(11), np.zeros(2), "tau.*above 0"),
    ],
)
def test_bad_arguments(build, params, init_pos, message):
    with pytest.raises(PrimitiveError, match=message):
        build("promp", phase={"learn_tau": True})(params, init_pos, np.zeros(2))


def test_dmp_warns_just_where_it_starts_to_diverge(build):
    def last_position(tau):
        generator = build("dmp", phase={"tau": tau}, duration=4.0)
        return np.abs(generator(np.zeros(12), np.ones(2), np.zeros(2))[0][-1]).max()

    assert last_position(0.31) < 1e-3
    with pytest.warns(UserWarning, match="tau must be above 0.302"):
        assert last_position(0.295) > 1e3


def test_import_is_silent_and_needs_only_jax():
    script = (
        "import sys, primitives\n"
        "assert not {'mjxshift', 'shifts', 'flax', 'mujoco', 'gymnasium'} & set(sys.modules)"
    )
    root = Path(primitives.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")

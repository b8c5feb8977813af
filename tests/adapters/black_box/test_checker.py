"""Gymnasium's `check_env` on black boxes, and the option that it needs."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import ClipAction

import mjxshift
from mjxshift.tasks.primitive_variants.fancy import SimpleReacherInterface
from mjxshift.tasks.registry import entries, require_extra
from tests.adapters.black_box.test_make_bb import OldStyleReacher, Slider, SliderInterface

FINITE = {"black_box_kwargs": {"finite_horizon": True}}

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN. (A Box|For Box|The env|Not able)")


def flags_of_a_step(env):
    env.reset(seed=0)
    return env.step(np.zeros(env.action_space.shape, np.float32))[2:4]


@pytest.mark.slow_except("SimpleReacher")
@pytest.mark.parametrize(
    "task_id",
    [
        "SimpleReacherDMP-v0",
        "ReacherProMP-v5",
        "dm_control_ProMP/reacher-easy-v0",
        "dm_control_ProMP/reach_site_features-v0",
        "metaworld_ProMP/reach-v2",
    ],
)
def test_it_passes_on_the_ids_of_each_suite(task_id):
    try:
        require_extra(entries()[task_id].extra, task_id)
    except mjxshift.UsageError as error:
        pytest.skip(str(error))
    env = gymnasium.make(f"mjxshift/{task_id.replace('/', '-')}", **FINITE)
    check_env(env, skip_render_check=True)
    assert flags_of_a_step(env) == (True, False)


@pytest.mark.slow_except("hosted")
@pytest.mark.parametrize(
    ("base", "wrappers"),
    [
        pytest.param("Reacher-v5", [OldStyleReacher], id="hosted"),
        pytest.param("SimpleReacher-v0", [SimpleReacherInterface], id="native"),
        pytest.param("SimpleReacher-v0", [SimpleReacherInterface, ClipAction], id="bridged"),
    ],
)
def test_it_passes_on_make_bb(base, wrappers):
    check_env(mjxshift.make_bb(base, wrappers, seed=0, **FINITE), skip_render_check=True)


def test_the_spec_of_a_hosted_black_box_makes_it_again():
    weak = {"param": "actuator_gear", "index": "all", "factor": 0.5}
    shifts = [mjxshift.ShiftSpec("dynamics", "scale", weak)]
    env = mjxshift.make_bb("Reacher-v5", [OldStyleReacher], time_limit=0.2, shifts=shifts)
    results = []
    for one in (env, env.spec.make()):
        one.reset(seed=0)
        obs, reward, *flags, info = one.step(np.ones(one.action_space.shape))
        results.append((obs.tolist(), reward, flags, info["trajectory_length"]))
    assert results[0] == results[1] and results[0][2:] == ([False, True], 10)
    plain = mjxshift.make_bb("Reacher-v5", [OldStyleReacher]).spec
    with pytest.raises(mjxshift.UsageError, match="JSON cannot hold"):
        type(plain).from_json(plain.to_json()).make()


def test_only_the_last_plan_of_a_finite_horizon_terminates():
    options = {"finite_horizon": True, "replan_every": 2}
    env = mjxshift.make_bb(
        Slider, [SliderInterface], fallback_max_steps=4, black_box_kwargs=options
    )
    assert flags_of_a_step(env) == (False, False)
    assert env.step(env.action_space.sample())[2:4] == (True, False)

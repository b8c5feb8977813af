"""What a faulty or doubtful shift list is told when it is built."""

import pathlib

import gymnasium
import pytest

from shifts import Context, ShiftError, ShiftSpec, ShiftWarning, build, build_stack, is_attack
from shifts.reference import page

RAMP = {"type": "linear", "start": 1, "end": 2, "t1": 100}


def shift(name, schedule=None, **params):
    target, mode = name.split("/")
    return {"target": target, "mode": mode, "params": params, "schedule": schedule}


def scale(param, index=None, schedule=None, **params):
    return shift("dynamics/scale", schedule, param=param, index=index, **params)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (shift("observations/gauss"), "Did you mean 'observation'"),
        (shift("observation/Gauss"), "Did you mean 'gauss'"),
        (shift("cost/delay"), "Choose from: gauss, uniform, shift"),
        ({"target": "action", "mode": "gauss", "param": {}}, "Did you mean 'params'"),
        ("action/gauss", "is a mapping"),
        (scale("gravity", facter=2), "Did you mean 'factor'"),
        (scale("gravity", factor="high"), "must be a finite number"),
        (scale("gravity", schedule={"type": "linar"}), "Did you mean 'linear'"),
        (scale("gravity", schedule={"strat": 1}), "Did you mean 'start'"),
        (scale("gravity", operation="set"), "needs 'nominal'"),
        (scale("body_mas", "all"), "Did you mean 'body_mass'"),
        (scale("body_mass"), "needs an 'index'.*torso"),
        (scale("body_mass", "torzo"), "Did you mean 'torso'"),
        (scale("body_mass", 5), "from 0 to 4"),
        (scale("freejoint_pos", "torso"), "no free joint"),
        (shift("dynamics/scale"), "'param' is required"),
        (shift("dynamics/loguniform", param="gravity", low=0), "must be positive"),
        (shift("dynamics/translate", param="body_pos_xyz", index=1, offset=[1, 2]), "list of 3"),
        (shift("dynamics/push", body="tors"), "Did you mean 'torso'"),
        (shift("dynamics/push", interval=0), "positive number of control steps"),
        (shift("dynamics/push", direction="random"), "Did you mean 'random_"),
        (shift("dynamics/push", direction=[0, 0, 0]), "not all 0"),
        (shift("observation/gauss", sigma=-1), "at least 0"),
        (shift("observation/relative", ref_std=[1, 2]), "list of 11"),
        (shift("observation/uniform", low=1), "above 'high'"),
        (shift("observation/adversarial", steps=0), "from 1"),
        (shift("observation/adversarial", actor="policy.pt"), "JAX function"),
        (shift("action/rotate"), "2 numbers"),
        (shift("action/oppose_goal"), "maze"),
        (shift("action/adversarial", kind="opose"), "Did you mean 'oppose'"),
        (shift("latency/fixed"), "'steps' is required"),
        (shift("latency/fixed", steps=1.5), "whole number"),
        (shift("latency/fixed", steps=10**6), "4096 control steps"),
        (shift("latency/interp", high=100), "4096 control steps"),
        (shift("latency/substep", lambda_low=0.001), "in 1/s"),
        (shift("latency/delay", steps=0), "at least 1"),
        (shift("latency/delay", release="late"), "interval, shift"),
        (shift("appearance/hue", degrees=9), "which geoms"),
        (shift("appearance/hue", geom_prefix="arm", degrees=9), "torso_geom"),
        (shift("appearance/swap", geom_a=1, geom_b=2), "same colour"),
    ],
)
def test_a_fault_is_reported_with_its_position_and_a_remedy(hopper, spec, message):
    with pytest.raises(ShiftError, match=f"^Shift 2.*{message}"):
        build_stack([scale("gravity"), spec], hopper)


def test_all_faults_are_reported_at_once(hopper):
    with pytest.raises(ShiftError, match=r"(?s)Shift 1.*Shift 3"):
        build_stack([scale("mass"), scale("gravity"), shift("action/rotate")], hopper)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (shift("action/gauss"), "continuous action"),
        (shift("observation/gauss"), "continuous observation"),
        (shift("latency/interp", high=1), "continuous observation"),
        (shift("latency/substep"), "MuJoCo"),
        (shift("dynamics/push"), "MuJoCo"),
        (shift("transition/gauss", sigma=1), "MuJoCo"),
        (shift("appearance/tint", geom=0), "MuJoCo"),
    ],
)
def test_a_shift_that_a_task_cannot_take_says_why(spec, message):
    space = gymnasium.spaces.Discrete(3)
    with pytest.raises(ShiftError, match=message):
        build_stack([spec], Context(observation_space=space, action_space=space))


@pytest.mark.parametrize("spec", [shift("dynamics/push"), shift("action/gauss")])
def test_a_bare_model_takes_only_edits(hopper, spec):
    with pytest.raises(ShiftError, match=r"mjxshift\.load"):
        build([spec], hopper.mj_model)


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ([scale("dof_frictionloss", "all")], "because it is zero"),
        ([shift("dynamics/set", param="wind", value=3)], "no fluid"),
        ([scale("geom_friction", "floor", factor=0.5)], "'foot_geom' rules"),
        ([scale("body_mass", 0)], "is the world"),
        ([scale("body_pos_xyz", "all")], "root body 'torso'"),
        ([scale("body_mass", "all", RAMP | {"end": 0})], "flagged unphysical"),
        ([scale("gravity", schedule={"type": "linear"})], "starts at 0"),
        ([scale("gravity"), scale("gravity", "all")], "last one wins"),
        ([shift("dynamics/gauss", param="body_mass", index=1, sigma=0.5)], "flagged unphysical"),
        ([shift("dynamics/uniform", RAMP, param="gravity")], "before every step"),
        ([shift("dynamics/set", RAMP, param="gravity", value=1)], "ignores its schedule"),
        ([shift("dynamics/push", body="world")], "fixed to the world"),
        ([shift("dynamics/push"), shift("dynamics/push", body="foot")], "same draws"),
        ([shift("latency/fixed", RAMP, steps=1)], "ignores its schedule"),
        ([shift("latency/delay", RAMP)], "ignores its schedule"),
        ([shift("latency/buffer", resample="steps")], "once per episode"),
        ([shift("latency/interp")], "no effect"),
        ([shift("latency/interp", RAMP, high=0.01)], "step 0"),
        ([shift("transition/gauss")], "no effect"),
        ([shift("action/shift")], "no effect"),
        ([shift("appearance/hue", geom=1, degrees=9)], "only pictures"),
        ([shift("action/stuck", after=1000)], "no effect"),
    ],
)
def test_a_doubtful_shift_warns(hopper, specs, message):
    with pytest.warns(ShiftWarning) as caught:
        build_stack(specs, hopper)
    assert any(message in str(warning.message) for warning in caught)


def test_a_sound_list_builds_in_silence(hopper):
    warned = []
    specs = [scale("gravity", factor=1.2), scale("actuator_gear", "all", RAMP)]
    specs += [shift("dynamics/push"), shift("latency/fixed", steps=1), shift("observation/gauss")]
    assert len(build_stack(specs, hopper, warned.append).layers) == 5
    assert warned == []


def test_only_the_observation_attack_needs_an_actor():
    assert is_attack(shift("observation/adversarial"))
    assert not is_attack(ShiftSpec("action", "adversarial"))


def test_the_reference_page_is_current():
    path = pathlib.Path(__file__).parents[2] / "docs" / "shift-reference.md"
    assert path.read_text() == page() + "\n", "run: python -m shifts.reference > " + str(path)

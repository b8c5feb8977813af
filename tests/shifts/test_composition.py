"""How edits combine with each other and with schedules."""

import numpy as np
import pytest
from scipy import stats

from shifts import Frame, Parameter, Shift, ShiftError, ShiftSpec, build_stack, register_parameter
from shifts.model.parameters import PARAMETERS
from shifts.registry import MODES

RAMP = {"type": "linear", "start": 1, "end": 2, "t1": 4}


def edit(mode, schedule=None, **params):
    return ShiftSpec("dynamics", mode, {"param": "body_mass", "index": "all", **params}, schedule)


@pytest.fixture
def masses(play, hopper):
    def run(*specs, episodes=1):
        """Returns the run, and each body's mass over its nominal one."""
        nominal = hopper.nominal("body_mass")
        model = {"body_mass": nominal}
        run = play(*specs, steps=5, episodes=episodes, model=model, mj_model=hopper.mj_model)
        return run, run.model["body_mass"][..., 1:] / nominal[1:]

    return run


def test_the_last_edit_wins_where_two_overlap_also_under_a_schedule(masses):
    run, factors = masses(edit("scale", RAMP, factor=1.2), edit("scale", index="leg", factor=1.5))
    expected = 1.2 * np.linspace(1, 2, 5)[:, None].repeat(4, 1)
    expected[:, 2] = 1.5
    np.testing.assert_allclose(factors[0], expected, rtol=1e-6)
    assert ["the last one wins" in warning for warning in run.warned] == [True]


def test_translations_add_up_without_a_warning_and_do_not_compound(masses, hopper):
    run, _ = masses(edit("scale", factor=2), edit("translate", RAMP, offset=1))
    expected = 2 * hopper.nominal("body_mass") + np.linspace(1, 2, 5)[:, None]
    np.testing.assert_allclose(run.model["body_mass"][0], expected, rtol=1e-6)
    assert run.warned == []


def test_operation_set_moves_from_the_nominal_to_the_value(masses):
    schedule = RAMP | {"start": 0, "end": 1}
    run, _ = masses(edit("scale", schedule, factor=6, operation="set", nominal=2))
    np.testing.assert_allclose(run.model["body_mass"][0, :, 1], [2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("mode", "law", "arguments"),
    [
        ("gauss", "norm", (1, 0.1)),
        ("uniform", "uniform", (0.8, 0.4)),
        ("loguniform", "loguniform", (0.8, 1.2)),
    ],
)
def test_one_reported_factor_serves_every_body_for_the_episode(masses, mode, law, arguments):
    run, factors = masses(edit(mode), episodes=4000)
    reported = run.info[f"dynamics/{mode}/body_mass/all/factor"][:, 0]
    np.testing.assert_allclose(factors / reported[:, None, None], 1, rtol=1e-6)
    assert stats.kstest(reported, getattr(stats, law)(*arguments).cdf).pvalue > 1e-3


def test_independent_scheduled_draws_differ_by_body_and_by_step(masses):
    run, factors = masses(edit("uniform", RAMP, index=["foot", "t*"], independent=True))
    reported = run.info["dynamics/uniform/body_mass/foot+t*/factor"][0]
    assert len(set(reported.ravel())) == 15
    expected = reported * np.linspace(1, 2, 5)[:, None]
    np.testing.assert_allclose(factors[0][:, [3, 0, 1]], expected, rtol=1e-6)


def test_equal_salts_add_the_same_noise_twice(play):
    noise = ShiftSpec("observation", "gauss")
    twice, once = play(noise, noise, steps=2).obs, play(noise, steps=2).obs
    np.testing.assert_array_max_ulp(twice, 2 * once)


@pytest.mark.parametrize("factor", [-1, 0, 1])
def test_a_mass_that_is_not_positive_flags_the_episode(hopper, factor):
    stack = build_stack([edit("scale", factor=factor)], hopper, lambda message: None)
    frame = Frame({"body_mass": hopper.nominal("body_mass")}, {})
    _, frame = stack.reset(frame, np.zeros(2, np.uint32), lambda model: model)
    assert frame.unphysical == (factor <= 0)


def test_a_mass_that_drifts_through_zero_flags_the_episode_then(hopper):
    spec = edit("translate", RAMP | {"start": 0}, index="leg", offset=-2)
    frame = Frame({"body_mass": hopper.nominal("body_mass")}, {})
    stack = build_stack([spec], hopper, lambda message: None)
    stack, frame = stack.reset(frame, np.zeros(2, np.uint32), lambda model: model)
    frames = [stack.before_step(frame.replace(t=t), lambda model: model)[1] for t in range(4)]
    assert [frame.unphysical for frame in frames] == [False, False, False, True]


def test_a_registered_parameter_takes_every_edit(play, hopper, monkeypatch):
    monkeypatch.setitem(PARAMETERS, "contact_time", None)
    register_parameter("contact_time", Parameter("geom_solref", "geom", column=0))
    solref = hopper.nominal("geom_solref")
    spec = edit("scale", param="contact_time", index="foot_geom", factor=3)
    run = play(spec, steps=1, model={"geom_solref": solref.copy()}, mj_model=hopper.mj_model)
    solref[4, 0] *= 3
    np.testing.assert_allclose(run.model["geom_solref"][0, 0], solref, rtol=1e-6)


def test_a_mistaken_registration_is_explained(hopper, monkeypatch):
    with pytest.raises(ShiftError, match="Did you mean 'geom_solref'"):
        register_parameter("contact_time", Parameter("geom_soref", "geom"))

    class Named(Shift):
        name: str

    monkeypatch.setitem(MODES, "own", {"named": lambda context: Named("torso")})
    with pytest.raises(ShiftError, match=r"static\(\)"):
        build_stack([ShiftSpec("own", "named")], hopper)

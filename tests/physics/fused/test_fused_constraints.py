"""Newton's solver with cones, pairs, equalities and islands, against C MuJoCo in float64."""

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.coverage import unsupported
from shifts.model.fields import Writes
from tests.physics.fused import oracle
from tests.physics.fused.random_scenes import EQUALITIES, SOLIDS, random_scene, scene_states

FORCES = ("qacc", "qfrc_constraint", "cfrc_ext", "sensordata")
THREE_TREES = {"parents": (-1, 0, -1, -1), "pairs": 2}
# A torso with six limbs and three loose bodies, which can all touch: the Hessian is then dense.
LIMBS = {"parents": (-1, *(p for n in range(6) for p in (0, 2 * n + 1)), -1, -1, -1), "pairs": 0}

SCENES = {
    "equalities": (6, {"equalities": EQUALITIES}),
    "pyramids and equalities": (19, {"equalities": EQUALITIES}),
    "unrolled pairs": (3, {"pairs": 8}),
    "solids": (8, {"shapes": SOLIDS, "ground": "hfield"}),
    "limbs": (12, LIMBS),
}
# The seed picks the cone and the integrator.
CUT_SHORT = {
    "no pass": (21, {"iterations": 0}),
    "one trial": (47, {"iterations": 1, "ls_iterations": 1}),
    "Euler, damped": (30, {"iterations": 1, "ls_iterations": 2}),
    "RK4": (25, {"iterations": 2, "ls_iterations": 3}),
    "implicitfast": (26, {"iterations": 3, "ls_iterations": 4}),
    "five passes": (36, {"iterations": 5, "ls_iterations": 5, "impratio": 100}),
    "one island": (28, {"iterations": 2, "ls_iterations": 6, "disable": ["island"]}),
    "cold": (29, {"iterations": 1, "ls_iterations": 7, "disable": ["warmstart"]}),
    "Euler, undamped": (30, {"iterations": 2, "ls_iterations": 8, "damped": False}),
    "loose tolerance": (31, {"tolerance": 0.1, "integrator": "Euler"}),
    "loose line search": (32, {"tolerance": 0.01, "ls_tolerance": 0.5}),
}


def share_of_ties(model, outputs, steps=1, count=120):
    assert not unsupported(model, Writes(), outputs)
    kernels = oracle.kernels(model, outputs, inputs=[*oracle.INPUTS, "eq_active"])
    models = [model] * count
    states = scene_states(models)
    found = oracle.in_kernel(kernels.step, states, steps)
    assert not found["unconverged"].any()
    fields = ["qpos", "qvel", "qacc_warmstart", *kernels.outputs]
    return oracle.ties(found, models, states, fields, steps)


def test_the_scenes_use_every_kind_of_contact_and_equality():
    models = [random_scene(seed, **options) for seed, options in SCENES.values()]
    dimensions, islands = set(), set()
    for model in models:
        data = mujoco.MjData(model)
        for _ in range(20):
            mujoco.mj_step(model, data, 10)
            dimensions |= {(model.opt.cone, dim) for dim in data.contact.dim.tolist()}
            islands.add(data.nisland)
    assert len(dimensions) == 8
    assert {1, 2, 3} <= islands
    kinds = {both for m in models for both in zip(m.eq_type, m.eq_objtype, strict=True)}
    assert len(kinds) == 6
    assert any((m.geom_solimp[:, 4] % 1).any() for m in models)
    assert any(m.pair_solreffriction.any() and m.opt.cone for m in models)


@pytest.mark.slow_except("equalities")
@pytest.mark.parametrize("name", SCENES)
def test_a_converged_scene_matches_mujoco(name):
    seed, options = SCENES[name]
    model = oracle.converging(random_scene(seed, **options))
    assert share_of_ties(model, FORCES) <= 0.1 * ("shapes" in options)


@pytest.mark.slow_except("Euler, damped")
@pytest.mark.parametrize("name", CUT_SHORT)
def test_a_solver_that_is_cut_short_stops_where_mujocos_does(name):
    seed, options = CUT_SHORT[name]
    model = random_scene(seed, **THREE_TREES | options)
    assert share_of_ties(model, ["qacc", "qfrc_constraint"]) < 0.1
    states = scene_states([model] * 120)
    short, full = (
        oracle.in_mujoco([m] * 120, states, ["qacc"])["qacc"]
        for m in (model, oracle.converging(model))
    )
    assert oracle.errors(short, full, relative=True).max() > 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["PGS", "CG"])
def test_newton_stands_in_for_another_solver_that_converges(solver):
    options = {"solver": solver, "iterations": 2000, "tolerance": 1e-14}
    model = random_scene(21, (-1, 0), pairs=1, equalities=["connect"], **options)
    assert not unsupported(model, Writes(), [])
    states = scene_states([model] * 120)
    kernels = oracle.kernels(model, inputs=[*oracle.INPUTS, "eq_active"])
    expected = oracle.in_mujoco([model] * 120, states, ["qpos", "qvel"], 1)
    # Newton's method then stops at its default tolerance.
    oracle.assert_same(oracle.in_kernel(kernels.step, states), expected, 1e-6)


BALL = """<geom name="floor" type="plane" size="1 1 1"/>
  <body name="ball" pos="0 0 .1"><freejoint/><geom name="ball" size=".1"/>
    <body><geom name="knob" pos=".1 0 0" size=".1"/></body></body>"""
PIVOTS = "".join(
    f"""<body name="{name}"><joint type="ball" frictionloss=".3"/>
    <geom size=".1" pos="{at}" contype="0"/></body>"""
    for name, at in (("a", ".1 0 0"), ("b", "0 .1 0"))
)
CORNERS = {
    "a weld that nothing can move": (
        f'{BALL}<body name="hand" mocap="true"/>',
        '<equality><weld body1="hand"/></equality>',
    ),
    "a pair that nothing can move": (BALL, '<contact><pair geom1="ball" geom2="knob"/></contact>'),
    "a weld that only turns": (PIVOTS, '<equality><weld body1="a" body2="b"/></equality>'),
    "a weld without torque": (BALL, '<equality><weld body1="ball" torquescale="0"/></equality>'),
    "a pair listed twice": (
        BALL,
        """<contact><pair geom1="ball" geom2="floor" condim="6" friction="1 0 0 0 0"/>
        <pair geom1="floor" geom2="ball" solimp=".9 .95 .01 .5 .5"/></contact>""",
    ),
}


@pytest.mark.parametrize("name", CORNERS)
def test_a_corner_case_matches_mujoco(name):
    bodies, rest = CORNERS[name]
    xml = f'<mujoco><option cone="elliptic"/><worldbody>{bodies}</worldbody>{rest}</mujoco>'
    assert share_of_ties(mujoco.MjModel.from_xml_string(xml), FORCES) == 0


@pytest.mark.parametrize("islands", ["enable", "disable"])
def test_the_tolerance_is_scaled_as_in_mujoco(islands):
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco><option tolerance=".01"><flag island="{islands}"/></option>
        <statistic meaninertia="300"/><worldbody>{BALL}</worldbody></mujoco>""")
    assert share_of_ties(model, ["qacc"]) < 0.05


@pytest.mark.slow
def test_float32_stays_close():
    models = [random_scene(6, shapes=SOLIDS, equalities=EQUALITIES)] * 200
    kernels = oracle.kernels(models[0], inputs=[*oracle.INPUTS, "eq_active"], bits=32)
    states = scene_states(models)
    found = oracle.in_kernel(kernels.step, states, 4)
    assert not found["unconverged"].any()
    wrong = oracle.errors(found["qpos"], oracle.in_mujoco(models, states, ["qpos"], 4)["qpos"])
    assert np.median(wrong) < 1e-6
    assert np.quantile(wrong, 0.9) < 1e-4

"""Scenes at the edges of what the culls assume. No contact may be lost in them."""

from unittest import mock

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.collision import wrists
from tests.physics.fused import oracle

pytestmark = pytest.mark.slow

CUBE = " ".join(f"{x} {y} {z}" for x in (-0.05, 0.05) for y in (-0.04, 0.04) for z in (-0.03, 0.03))
MESH = '<geom type="mesh" mesh="cube"'


def scene(ground, bodies, option=""):
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco><option cone="elliptic" {option}/>
          <asset><mesh name="cube" vertex="{CUBE}"/></asset>
          <worldbody>{ground}{bodies}</worldbody>
        </mujoco>""")


def errors(model, qpos, field, bits, steps=1):
    """Returns each element's error after some steps from rest."""
    still = np.zeros((len(qpos), model.nv))
    qpos = qpos.astype(f"float{bits}").astype(float)
    states = {"qpos": qpos, "qvel": still, "qacc_warmstart": still}
    found = oracle.in_kernel(oracle.kernels(model, bits=bits).step, states, steps)[field]
    return np.abs(found - oracle.in_mujoco([model] * len(qpos), states, [field], steps)[field])


def test_a_box_rests_anywhere_on_a_very_large_one():
    floor = '<body><geom type="box" size="50 50 .1" pos="0 0 -.1"/></body>'
    model = scene("", f'<body><freejoint/><geom type="box" size=".05 .05 .05"/></body>{floor}')
    random, count = np.random.default_rng(0), 2048
    half = random.uniform(0, np.pi, (count, 1))
    on_its_side = np.hstack([np.cos(half), np.cos(half), np.sin(half), np.sin(half)]) * 0.5**0.5
    qpos = np.hstack(
        [random.uniform(-45, 45, (count, 2)), np.full((count, 1), 0.0499), on_its_side]
    )
    # A step of free fall gains 0.02 m/s.
    assert errors(model, qpos, "qvel", 32)[:, 2].max() < 2e-3


@pytest.mark.parametrize(
    ("ground", "geom"),
    [
        ('type="box" size=".5 .5 .02" pos="0 0 -.02"', '<geom type="box" size=".05 .04 .03"'),
        ('type="box" size=".5 .5 .02" pos="0 0 -.02"', MESH),
        ('type="plane" size="1e6 1e6 1"', MESH),
    ],
    ids=["box", "mesh", "endless plane"],
)
def test_a_negative_margin_keeps_its_contacts(ground, geom):
    model = scene(f"<geom {ground}/>", f'<body><freejoint/>{geom} margin="-.005"/></body>')
    # Lying flat, its edges are parallel to the ground's.
    qpos = np.random.default_rng(0).normal([0, 0, 0.02, 1, 0, 0, 0], [0.003] * 3 + [0] * 4, (32, 7))
    assert np.median(errors(oracle.converging(model), qpos, "qvel", 64).max(1)) < 1e-7


def test_a_distance_that_is_cut_short_rules_nothing_out():
    hill = '<geom type="ellipsoid" size=".3 .1 .05"/>'
    model = scene(hill, f"<body><freejoint/>{MESH}/></body>", 'ccd_iterations="4"')
    random, count = np.random.default_rng(0), 1024
    qpos = np.hstack(
        [random.normal([0.1, 0.05, 0.1], 0.03, (count, 3)), random.normal(size=(count, 4))]
    )
    qvel = random.normal([0, 0, -1.0, 0, 0, 0], [0.3] * 3 + [6] * 3, (count, 6))
    kernel = oracle.kernels(model).step
    states = stepwise = {"qpos": qpos, "qvel": qvel, "qacc_warmstart": qvel * 0}
    # A call of one step keeps no planes.
    for _ in range(20):
        stepwise = oracle.in_kernel(kernel, {name: stepwise[name] for name in states})
    differences = oracle.errors(oracle.in_kernel(kernel, states, 20)["qpos"], stepwise["qpos"])
    assert differences.max() < 1e-5


def test_an_object_that_fell_away_does_not_blur_the_robots_contacts():
    link = """<joint axis="0 1 0" damping=".01"/>
        <geom type="capsule" fromto="0 0 0 .06 0 0" size=".01"/>"""
    model = scene(
        '<geom type="box" size=".3 .3 .02" pos="0 0 -.02"/>',
        f'<body pos="0 0 .08">{link}<body pos=".06 0 0">{link}</body></body>'
        '<body pos="1 0 0"><freejoint/><geom size=".02"/></body>',
    )
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 300)
    assert data.ncon
    qpos = np.random.default_rng(0).normal(data.qpos, 0.002, (64, model.nq))
    qpos[:, 4] = -500
    assert np.median(errors(model, qpos, "qpos", 32, steps=10)[:, :2].max(1)) < 1e-6


def test_no_body_falls_through_any_part_of_the_scenery():
    shelves = "".join(
        f'<body pos="{x} 0 {x / 4}" euler="5 0 20"><geom type="box" size=".2 .6 .02"/></body>'
        for x in (0, 1, 2, 3)
    )
    model = scene(shelves, '<body><freejoint/><geom size=".03" margin=".01"/></body>' * 6)
    random, count = np.random.default_rng(0), 256
    # All the balls of a state are at one shelf, so that the others are ruled out as a whole.
    shelf = random.integers(4, size=(count, 1, 1)) * np.array([1, 0, 0.25])
    places = shelf + random.uniform([-0.2, -0.6, 0.05], [0.2, 0.6, 0.3], (count, 6, 3))
    qpos = np.concatenate([places, np.tile([1, 0, 0, 0], (count, 6, 1))], 2).reshape(count, -1)
    assert errors(oracle.converging(model), qpos, "qvel", 64, steps=3).max() < 1e-6


@pytest.mark.parametrize("tip", [MESH, '<geom type="capsule" size=".02 .03"'], ids=["mesh", "tip"])
def test_fingers_that_slide_meet_where_they_touch(tip):
    fingers = "".join(
        f"""<body><joint type="slide" axis="0 {side} 0" range="0 .1"/>
              {geom} pos=".01 {side * 0.02} 0" euler="{turn}" margin=".002"/></body>"""
        for side, geom, turn in [(1, tip, "10 20 30"), (-1, MESH, "0 15 -25")]
    )
    model = scene("", f'<body><joint type="ball"/><geom size=".01"/>{fingers}</body>')
    random, count = np.random.default_rng(0), 256
    qpos = np.hstack([random.normal(size=(count, 4)), random.uniform(0, 0.05, (count, 2))])
    assert errors(oracle.converging(model), qpos, "qvel", 64, steps=3).max() < 1e-4


@pytest.mark.parametrize("limits", ['range="-100 140"', ""], ids=["limited", "endless"])
def test_links_across_a_wrist_meet_where_they_touch(limits):
    wrist = f"""<body><joint type="ball"/>{MESH}/>
        <body pos=".09 0 0"><joint axis="1 0 .3" {limits}/><geom size=".01" contype="0"/>
          <body pos=".025 0 0"><joint axis="0 1 0"/>{MESH} pos=".01 0 0" margin=".002"/></body>
        </body></body>"""
    model, random, count = scene("", wrist), np.random.default_rng(0), 2048
    qpos = np.hstack([random.normal(size=(count, 4)), random.uniform(-3.5, 3.5, (count, 2))])
    with mock.patch.object(wrists, "_survey", wraps=wrists._survey) as survey:
        found = errors(oracle.converging(model), qpos, "qvel", 64).max(1)
    assert survey.call_args.args[-1] == wrists._CELLS
    assert found.max() < 1e-3

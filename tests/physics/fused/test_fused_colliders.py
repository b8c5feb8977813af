"""Each collider against C MuJoCo, through the wrench that its contacts put on a free body."""

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.collision.colliders import COLLIDERS
from mjxshift.physics.fused.kernels import NO_ADVANCE
from tests.physics.fused import oracle

POSES = 1500
PAIRS = [tuple(mujoco.mjtGeom(kind).name[7:].lower() for kind in pair) for pair in COLLIDERS]
QUARTER_TURNS = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 1, 1.0]])


def two_shapes(fixed, moving):
    return oracle.converging(
        mujoco.MjModel.from_xml_string(f"""
        <mujoco><worldbody>
          <geom type="{fixed}" size=".11 .2 .15" margin=".004"/>
          <body><freejoint/><geom type="{moving}" size=".07 .13 .09"/></body>
        </worldbody></mujoco>""")
    )


def wrenches(model, states):
    return oracle.in_mujoco([model] * len(states["qpos"]), states, ["cfrc_ext"])["cfrc_ext"]


def assert_same_wrenches(model, kernel, qpos):
    """Where rounding picks one of two equally near features, either pick is right."""
    random, blank = np.random.default_rng(1), np.zeros((len(qpos), 6))
    states = {"qpos": qpos, "qvel": random.normal(blank, 0.1), "qacc_warmstart": blank}
    found, expected = (
        oracle.in_kernel(kernel, states, NO_ADVANCE)["cfrc_ext"],
        wrenches(model, states),
    )
    assert expected.any((1, 2)).mean() > 0.1
    for pose in np.flatnonzero(~(oracle.errors(found, expected, relative=True) < 1e-7)):
        nearby = {name: np.tile(values[pose], (40, 1)) for name, values in states.items()}
        nearby["qpos"] = random.normal(nearby["qpos"], 1e-15)
        assert np.ptp(wrenches(model, nearby), axis=0).max() > 1e-4, qpos[pose]


@pytest.mark.parametrize(("fixed", "moving"), PAIRS)
def test_contacts_match_mujoco(fixed, moving, subtests):
    model, random = two_shapes(fixed, moving), np.random.default_rng(0)
    kernel = oracle.kernels(model, ["cfrc_ext"]).forward
    positions = random.uniform(-0.28, 0.28, (POSES, 3))
    aligned = QUARTER_TURNS[random.integers(len(QUARTER_TURNS), size=POSES)]
    for name, quaternions in {
        "any orientation": random.normal(size=(POSES, 4)),
        "nearly aligned": random.normal(aligned, 0.01),
        "aligned": aligned,
    }.items():
        with subtests.test(name):
            assert_same_wrenches(model, kernel, np.hstack([positions, quaternions]))


@pytest.mark.parametrize("bits", [32, 64])
def test_a_box_rests_on_one_of_its_own_size(bits):
    model = mujoco.MjModel.from_xml_string("""
        <mujoco><worldbody>
          <geom type="box" size=".1 .2 .1" pos="30 -7 0"/>
          <body pos="30 -7 .21"><freejoint/><geom type="box" size=".1 .2 .1"/></body>
        </worldbody></mujoco>""")
    start = {"qpos": model.qpos0[None], "qvel": np.zeros((1, 6))}
    found = oracle.in_kernel(oracle.kernels(model, bits=bits).step, start, 500)
    expected = oracle.in_mujoco([model], start, ["qpos"], 500)["qpos"]
    assert 0.199 < expected[0, 2] < 0.2
    np.testing.assert_allclose(found["qpos"][:, 2:], expected[:, 2:], atol=2e-5)

"""Contacts with height fields against C MuJoCo: one by one, and through the kernel."""

import copy

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.kernels import NO_ADVANCE
from tests.physics.fused import oracle
from tests.physics.fused.terrain_probe import difference, mujoco_contacts, probe

ROWS, COLUMNS = 25, 31
NOISE = np.random.default_rng(0).random((ROWS, COLUMNS))
# The heights of each terrain, and how high it is.
TERRAINS = {
    "rough": (NOISE, 0.05),
    "steep": (NOISE, 0.25),
    "gentle": (NOISE, 0.005),
    "flat": (NOISE * 0, 0.05),
    "stairs": (NOISE * 0 + np.arange(COLUMNS) // 3 / 10, 0.5),
}
SIZES = {"sphere": ".025", "box": ".09 .03 .012"}


def scene(shape, heights=NOISE, height=0.05, option="", field="", geom="", size=None):
    form = 'mesh="m"' if shape == "mesh" else f'size="{size or SIZES.get(shape, ".03 .06 .02")}"'
    rows, columns = heights.shape
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>{option}
          <asset>
            <hfield name="unused" nrow="3" ncol="4" size="1 1 1 1"/>
            <hfield name="h" nrow="{rows}" ncol="{columns}" size="1.1 .8 {height} .2"/>
            <mesh name="m" vertex="0 0 0  .12 0 0  0 .06 0  0 0 .05  .03 .04 .04"/>
          </asset>
          <worldbody>
            <geom type="hfield" hfield="h" {field}/>
            <body><freejoint/><geom type="{shape}" {form} {geom}/></body>
          </worldbody>
        </mujoco>""")
    model.hfield_data[12:] = heights.ravel()
    return oracle.converging(model)


def poses(model, count, above=0.0, below=0.012):
    """Returns poses near first touch, over the whole field and its rim. Some are on grid lines."""
    random, data, size = np.random.default_rng(1), mujoco.MjData(model), model.hfield_size[1]
    mujoco.mj_kinematics(model, data)
    origin, rotation = data.geom_xpos[0].copy(), data.geom_xmat[0].reshape(3, 3).copy()
    step, places = size[:2] * 2 / (COLUMNS - 1, ROWS - 1), random.uniform(-1, 1, (count, 2))
    places *= size[:2]
    places = np.where(random.random((count, 2)) < 0.1, np.round(places / step) * step, places)
    tilts = random.choice([0.0, 0.01, 0.05, 0.2, 2.0], (count, 1), p=[0.04] + [0.24] * 4)
    turns = random.normal(random.normal(size=(count, 4)) * [1, 0, 0, 1], tilts)
    found = []
    for place, turn in zip(places, turns, strict=True):
        low, high = -0.05, size[2] + 0.2
        for _ in range(9):
            middle = (low + high) / 2
            touches = len(
                mujoco_contacts(model, data, [*origin + rotation @ [*place, middle], *turn])
            )
            low, high = (middle, high) if touches else (low, middle)
        found.append([*origin + rotation @ [*place, low + random.uniform(-below, above)], *turn])
    return np.array(found)


def assert_same_contacts(model, qpos, least_share):
    found, asks = probe(model)(qpos)
    data = mujoco.MjData(model)
    expected = [mujoco_contacts(model, data, pose) for pose in qpos]
    for pose in np.flatnonzero(~asks):
        assert difference(found[pose], expected[pose]) < 1e-7, qpos[pose].tolist()
    assert not any(len(found[pose]) for pose in np.flatnonzero(asks))
    assert sum(map(len, found)) > least_share * sum(map(len, expected)) > 0


def states(qpos):
    blank = np.zeros((len(qpos), 6))
    return {
        "qpos": qpos,
        "qvel": np.random.default_rng(2).normal(blank, 0.1),
        "qacc_warmstart": blank,
    }


def wrenches(model, qpos, models=None, varying=()):
    """Returns the kernel's and MuJoCo's."""
    models, kernel = models or [model] * len(qpos), oracle.kernels(model, ["cfrc_ext"], varying)
    buffers = states(qpos) | oracle.parameters(models, varying)
    found = oracle.in_kernel(kernel.forward, buffers, NO_ADVANCE)["cfrc_ext"]
    return found, oracle.in_mujoco(models, states(qpos), ["cfrc_ext"])["cfrc_ext"]


@pytest.mark.parametrize("terrain", TERRAINS)
@pytest.mark.parametrize("shape", SIZES)
def test_contacts_are_mujocos_one_by_one(shape, terrain):
    model = scene(shape, *TERRAINS[terrain])
    assert_same_contacts(model, poses(model, 500, below=0.006), {"sphere": 0.8, "box": 0.4}[shape])


@pytest.mark.slow
@pytest.mark.parametrize("terrain", TERRAINS)
@pytest.mark.parametrize(("shape", "size"), [("sphere", ".09"), ("box", ".03 .05 .07")])
def test_larger_shapes_and_deeper_contacts(shape, size, terrain):
    model = scene(shape, *TERRAINS[terrain], size=size)
    assert_same_contacts(model, poses(model, 3000, below=0.04), 0.3)


def test_a_box_has_one_contact_with_each_prism_without_multiccd():
    model = scene("box", option='<option><flag multiccd="disable"/></option>')
    assert_same_contacts(model, poses(model, 300), 0.5)


@pytest.mark.parametrize(
    "option", ['<option><flag nativeccd="disable"/></option>', '<option ccd_iterations="3"/>']
)
def test_mujoco_collides_where_its_search_is_not_exact(option):
    model = scene("sphere", option=option)
    qpos = poses(model, 50)
    found, asks = probe(model)(qpos)
    data = mujoco.MjData(model)
    touches = np.array([len(mujoco_contacts(model, data, pose)) > 0 for pose in qpos])
    assert touches.any()
    assert asks[touches].all()
    assert not any(map(len, found))


@pytest.mark.parametrize("shape", SIZES)
def test_wrenches_on_a_tilted_field_with_varying_sizes(shape):
    model = scene(shape, field='pos="3 -2 1" euler="20 -10 50"')
    qpos, models = poses(model, 300, above=0.004), []
    for scale in np.random.default_rng(3).uniform(0.8, 1.0, len(qpos)):
        models.append(copy.copy(model))
        models[-1].geom_size[1] *= scale
        models[-1].geom_rbound[1] *= scale
    found, expected = wrenches(model, qpos, models, ["geom_size"])
    assert expected.any((1, 2)).mean() > 0.3
    assert oracle.errors(found, expected, relative=True).max() < 1e-7


@pytest.mark.parametrize(
    ("shape", "margin"),
    [("sphere", 0.01), ("capsule", 0), ("ellipsoid", 0), ("cylinder", 0.01), ("mesh", 0)],
)
def test_the_cull_loses_no_contact(shape, margin):
    model = scene(shape, field='euler="10 0 30"', geom=f'margin="{margin}"')
    found, expected = wrenches(model, poses(model, 300, above=0.003, below=0.003))
    assert 0.3 < expected.any((1, 2)).mean() < 0.7
    np.testing.assert_array_equal(found.any((1, 2)), expected.any((1, 2)))
    assert np.median(oracle.errors(found, expected, relative=True)[expected.any((1, 2))]) < 1e-5


@pytest.mark.parametrize("shape", SIZES)
def test_the_cull_spares_mujoco_what_is_clear_of_the_ground(shape):
    model = scene(shape, option='<option ccd_iterations="3"/>')
    qpos = poses(scene(shape), 100, above=0.001, below=0.0)
    qpos[:, 2] += 0.01
    assert probe(model)(qpos)[1].mean() < 0.25


@pytest.mark.parametrize("shape", SIZES)
def test_in_float32_a_lane_depends_on_no_other(shape):
    model = scene(shape)
    kernel, start = oracle.kernels(model, bits=32).step, states(poses(model, 128))
    found = oracle.in_kernel(kernel, start)["qvel"]
    expected = oracle.in_mujoco([model] * 128, start, ["qvel"], 1)["qvel"]
    assert np.quantile(oracle.errors(found, expected), 0.95) < 1e-3
    wild = start | {"qpos": start["qpos"].copy()}
    wild["qpos"][1::2, :3] = np.resize([np.nan, np.inf, -np.inf, 1e30, 0.0, -1e9, 0.01], (64, 3))
    wild["qpos"][1::8] = start["qpos"][1::8] * [1, 1, 1, np.nan, 1, 1, 1]
    np.testing.assert_array_equal(oracle.in_kernel(kernel, wild)["qvel"][::2], found[::2])


def test_wild_positions_read_no_height_out_of_range():
    qpos = np.tile([0, 0, 0.02, 1, 0, 0, 0], (48, 1))
    qpos[:, :2] = np.resize([np.nan, np.inf, -np.inf, 1e30, -1e12, 0.3, 5e9], (48, 2))
    assert not any(map(len, probe(scene("sphere"), bits=32)(qpos)[0]))


def test_the_code_holds_no_heights():
    small, large = (scene("sphere", np.zeros((n, n))) for n in (8, 600))
    lengths = [len(oracle.kernels(model).step.text) for model in (small, large)]
    assert lengths[1] < lengths[0] * 1.05

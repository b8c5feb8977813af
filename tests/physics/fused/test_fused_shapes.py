"""Every pair of shapes on the tabled route: culling loses no contact, and sizes reach colliders."""

import copy

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.collision import detection
from mjxshift.physics.fused.kernels import NO_ADVANCE
from tests.physics.fused import oracle
from tests.physics.fused.random_models import tag
from tests.physics.fused.random_scenes import SOLIDS, assets, set_radii, shape

POSES = 1000
SIZES = [0.04, 0.16, 0.09]


def scene(fixed, moving, random, turned=True, **surface):
    """A free body with a geom of each `moving` shape, whose contacts are elliptic."""

    def geom(kind, reach):
        place = {"pos": random.uniform(-reach, reach, 3), "quat": random.normal(size=4)}
        return tag(
            "geom", **shape(kind, random.permutation(SIZES)), **surface, **place if turned else {}
        )

    inertial = tag("inertial", pos=[0, 0, 0], mass=1, diaginertia=[0.01] * 3)
    body = tag("body", tag("freejoint"), inertial, *(geom(kind, 0.25) for kind in moving))
    world = tag("worldbody", *(geom(kind, 0.1) for kind in fixed), body)
    xml = tag("mujoco", tag("option", cone="elliptic"), assets(random), world)
    return oracle.converging(mujoco.MjModel.from_xml_string(xml))


def grazing(models, random):
    """Poses in which the body has come in from afar, to a little past its first contact."""
    data, poses = mujoco.MjData(models[0]), []

    def touches(model, position):
        data.qpos[:3] = position
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        return (data.contact.exclude == 0).any()

    for model in models:
        data.qpos[3:], far = random.normal(size=4), random.normal(size=3)
        far *= 1.5 / np.linalg.norm(far)
        far *= -1 if touches(model, far) else 1
        near = next((far * s for s in np.linspace(0.8, -0.8, 17) if touches(model, far * s)), far)
        for _ in range(10):
            middle = (near + far) / 2
            near, far = (middle, far) if touches(model, middle) else (near, middle)
        poses.append([*near + (near - far) * random.choice([1, 20]), *data.qpos[3:]])
    blank = np.zeros((len(models), 6))
    return {"qpos": np.array(poses), "qvel": random.normal(blank, 0.02), "qacc_warmstart": blank}


def resized(model, random):
    model = copy.copy(model)
    is_primitive = ~np.isin(
        model.geom_type, [mujoco.mjtGeom.mjGEOM_MESH, mujoco.mjtGeom.mjGEOM_HFIELD]
    )
    model.geom_size[is_primitive] *= random.uniform(0.7, 2, (is_primitive.sum(), 3))
    set_radii(model)
    return model


@pytest.mark.slow_except("hfield-True")
@pytest.mark.parametrize(
    ("fixed", "varies"),
    [*((kind, True) for kind in ("plane", "hfield", *SOLIDS)), ("mesh", False)],
)
def test_first_contacts_match_mujoco(fixed, varies):
    random = np.random.default_rng(0)
    model = scene([fixed], SOLIDS, random, margin=0.004 * varies, gap=0.002 * varies)
    variants = [resized(model, random) if varies else model for _ in range(10)]
    models, fields = variants * (POSES // 10), ["geom_size"] * varies
    states = grazing(models, random)
    kernel = oracle.kernels(model, ["cfrc_ext"], varying=fields).forward
    found = oracle.in_kernel(kernel, states | oracle.parameters(models, fields), NO_ADVANCE)
    pushes = oracle.in_mujoco(models, states, ["cfrc_ext"])["cfrc_ext"].any((1, 2))
    assert pushes.mean() > 0.5
    np.testing.assert_array_equal(found["cfrc_ext"].any((1, 2)), pushes)
    # MuJoCo's search on curved shapes stops at a tolerance, at a place that rounding picks.
    assert oracle.ties(found, models, states, ["cfrc_ext"]) < 0.1


@pytest.mark.slow_except("mesh")
@pytest.mark.parametrize("fixed", ["mesh", "cylinder", "hfield"])
def test_a_contact_that_begins_within_a_call_is_found(fixed):
    """Whatever a kernel remembers of its earlier steps, it must not overlook an approach."""
    random, steps = np.random.default_rng(1), 12
    models = [scene([fixed], SOLIDS, random, margin=0.002)] * 300
    model, states = models[0], grazing(models, random)
    states["qvel"] = random.normal(size=(300, 6)) * np.repeat([0.5, 5], 3)
    for qpos, qvel in zip(states["qpos"], states["qvel"], strict=True):
        mujoco.mj_integratePos(model, qpos, qvel, -0.9 * steps * model.opt.timestep)
    first, last = (
        oracle.in_mujoco(models, states, ["cfrc_ext"], n)["cfrc_ext"] for n in (1, steps)
    )
    is_clear = ~first.any((1, 2))
    assert (is_clear & last.any((1, 2))).mean() > 0.1
    found = oracle.in_kernel(oracle.kernels(model).step, states, steps)
    # Steps in contact amplify the tolerance of MuJoCo's colliders, so those starts are left out.
    found, states = ({name: each[name][is_clear] for name in each} for each in (found, states))
    assert oracle.ties(found, models[: is_clear.sum()], states, ["qpos"], steps) < 0.1


def test_a_moving_height_field_passes_through_the_ground():
    random = np.random.default_rng(0)
    models = [scene(["plane", "hfield", "sphere"], ["hfield"], random)] * 100
    states = grazing(models, random)
    found = oracle.in_kernel(oracle.kernels(models[0], ["cfrc_ext"]).forward, states, NO_ADVANCE)
    assert found["cfrc_ext"].any()
    assert oracle.ties(found, models, states, ["cfrc_ext"]) < 0.05


def test_more_contacts_than_there_is_room_for_count_as_unconverged(monkeypatch):
    monkeypatch.setattr(detection, "MAX_CONTACTS", 3)
    random = np.random.default_rng(0)
    model = scene(["plane"], ["box", "sphere"], random, turned=False)
    data, counts = mujoco.MjData(model), []
    qpos = np.hstack([random.uniform(0, 0.15, (100, 3)), random.normal(size=(100, 4))])
    for data.qpos in qpos:
        mujoco.mj_forward(model, data)
        counts.append(data.ncon)
    assert {3, 4} <= {*counts}
    states, fits = {"qpos": qpos, "qvel": np.zeros((100, 6))}, np.array(counts) <= 3
    found = oracle.in_kernel(oracle.kernels(model).step, states)
    np.testing.assert_array_equal(found["unconverged"], ~fits)
    expected = oracle.in_mujoco([model] * 100, states, ["qvel"], 1)
    oracle.assert_same({"qvel": found["qvel"][fits]}, {"qvel": expected["qvel"][fits]}, 1e-7)

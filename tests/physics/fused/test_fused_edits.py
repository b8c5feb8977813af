"""Models that differ between episodes: which fields may, and all that follows from them."""

import copy

import jax
import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.coverage import unsupported
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import create_engine
from shifts.model.constants import REFRESH_INPUTS, derived_fields
from shifts.model.fields import Writes, get_field
from shifts.model.parameters import PARAMETERS
from tests.physics.fused import oracle

MUSCULAR = """
<mujoco>
  <default><geom contype="0"/></default>
  <worldbody>
    <site name="hook" pos="0 0 1"/>
    <geom name="wheel" type="cylinder" size=".1 .3" pos=".25 0 .98" euler="85 5 0"/>
    <body pos=".5 0 1">
      <joint name="hinge" axis="0 1 0" range="-5 5"/><geom size=".1" pos=".1 0 0"/>
      <site name="tip" pos=".1 .02 0" euler="20 10 0"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="cord"><site site="hook"/><geom geom="wheel"/><site site="tip"/></spatial>
  </tendon>
  <equality><tendon tendon1="cord"/></equality>
  <actuator><motor joint="hinge" armature=".1" gear="2"/>{}</actuator>
</mujoco>"""
MUSCLE = """<general site="tip" gear="1 0 1 0 0 0" gaintype="muscle" lengthrange="-1 1"
    gainprm=".75 1.05 -1 200 .5 1.6 1.5 1.3 1.2"/>"""

NEARLY_ALIGNED = """
<mujoco><worldbody>
  <body>
    <joint type="ball"/>
    <inertial pos=".1 0 0" quat="1 .5 0 0" mass="1" diaginertia="1 2 2.5"/>
    <geom size=".1" pos="8e-7 0 0" quat="1 0 8e-7 0"/>
    <geom size=".1" pos=".2 0 0" quat="1 0 8e-7 0"/>
    <site pos=".1 8e-7 0" quat="1 .5 8e-7 0"/><site pos=".3 0 0" quat="1 .5 8e-7 0"/>
    <body pos="1 0 0">
      <joint/><inertial pos="8e-7 0 0" quat="1 0 0 8e-7" mass="1" diaginertia="1 2 2.5"/>
    </body>
  </body>
</worldbody></mujoco>"""
FRAMES = ("xipos", "ximat", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat")


def whole(model, fields):
    return Writes({field: np.ones(np.shape(get_field(model, field)), bool) for field in fields})


def edited(nominal, field, count=8):
    random, models = np.random.default_rng(0), [copy.copy(nominal) for _ in range(count)]
    for model in models:
        values = getattr(model, field)
        values *= random.uniform(0.8, 1.3, values.shape)
        if field.endswith("quat"):
            values /= np.linalg.norm(values, axis=1, keepdims=True)
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return models


def test_every_built_in_parameter_may_vary_but_shared_shapes_may_not():
    model = mujoco.MjModel.from_xml_string(MUSCULAR.format(""))
    fields = {field for one in PARAMETERS.values() for field in (one.field, *one.also_scales)}
    # These act only in models that are refused as a whole.
    fields -= {"flex_friction", "opt.o_friction", "flex_solref", "opt.o_solref"}
    assert unsupported(model, whole(model, fields), []) == []
    shared = ["hfield_nrow", "mesh_vert", "mesh_scale"]
    assert unsupported(model, whole(model, shared), []) == [f"a varying {f}" for f in shared]


@pytest.mark.parametrize(
    ("field", "extra"),
    [(field, "") for field in ("geom_size", "geom_pos", "geom_quat", "actuator_gear")]
    + [pytest.param("site_quat", MUSCLE, id="site_quat")],
)
def test_constants_follow_wrapped_geoms_rotors_and_muscles(field, extra):
    nominal = oracle.converging(mujoco.MjModel.from_xml_string(MUSCULAR.format(extra)))
    models = edited(nominal, field)
    states = {f: v for f, v in oracle.visited_states(models).items() if f in oracle.STATE}
    with jax.enable_x64():
        engine = FusedEngine(put(nominal), whole(nominal, [field]))
        found = oracle.in_engine(engine, models, states, 3)
    oracle.assert_same(found, oracle.in_mujoco(models, states, ["qpos", "qvel"], 3), 1e-7)
    assert field in REFRESH_INPUTS


def test_a_plain_model_derives_nothing_from_gears_or_the_poses_of_geoms():
    changed = ["actuator_gear", "geom_pos", "geom_quat", "site_quat"]
    assert derived_fields(oracle.gymnasium_model("hopper"), changed) == ()


@pytest.mark.parametrize("field", [None, "geom_pos", "site_quat", "body_ipos"])
def test_frames_snap_as_in_mujoco_unless_they_vary(field):
    nominal = mujoco.MjModel.from_xml_string(NEARLY_ALIGNED)
    assert {*nominal.geom_sameframe, *nominal.site_sameframe} == {1, 2, 3, 4}
    models, varying = [copy.copy(nominal) for _ in range(4)], [field] if field else []
    for model in models if field else ():
        values = getattr(model, field)
        values[int(field == "body_ipos") :, 1] += 0.1
        if field == "site_quat":
            values /= np.linalg.norm(values, axis=1, keepdims=True)
        mujoco.mj_setConst(model, mujoco.MjData(model))
    states = oracle.visited_states(models)
    with jax.enable_x64():
        kernel = oracle.kernels(nominal, FRAMES, varying).forward
        found = oracle.in_kernel(kernel, states | oracle.parameters(models, varying), -1)
    oracle.assert_same(found, oracle.in_mujoco(models, states, FRAMES), 1e-12)


def pebble(ground, shape):
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <asset>
        <hfield name="bumps" size="1 1 .02 .1" nrow="2" ncol="2" elevation="0 1 .3 .6"/>
      </asset>
      <worldbody>
        <geom {ground}/>
        <body pos=".3 .1 .2" euler="20 30 0">
          <freejoint/><geom type="{shape}" size=".1 .08 .06" pos=".01 .02 0"/>
        </body>
      </worldbody>
    </mujoco>""")
    return oracle.converging(model)


@pytest.mark.slow_except("box")
@pytest.mark.parametrize(
    ("ground", "shape"),
    [
        pytest.param('type="box" size="1 1 .02"', "ellipsoid", id="box"),
        *(
            pytest.param('type="hfield" hfield="bumps"', shape, id=f"terrain-{shape}")
            for shape in ("sphere", "capsule", "ellipsoid", "cylinder", "box")
        ),
    ],
)
def test_sizes_and_places_reach_mujocos_colliders(ground, shape):
    nominal, fields = pebble(ground, shape), ["geom_size", "geom_pos"]
    models = [copy.copy(nominal) for _ in range(8)]
    for factor, model in zip(np.linspace(2, 2.3, 8), models, strict=True):
        model.geom_size[1] *= factor
        model.geom_pos[1] *= -factor
        mujoco.mj_setConst(model, mujoco.MjData(model))
    states = {f: v for f, v in oracle.visited_states(models, 30).items() if f in oracle.STATE}
    expected = oracle.in_mujoco(models, states, ["qvel", "ncon"], 1)
    assert expected.pop("ncon").any()
    with jax.enable_x64():
        engine = FusedEngine(put(nominal), whole(nominal, fields))
        oracle.assert_same(oracle.in_engine(engine, models, states, 1), expected, 1e-7)


@pytest.mark.parametrize("name", ["fused", "mujoco"])
def test_a_mass_that_varies_leaves_an_edited_weld_alone(name):
    nominal = mujoco.MjModel.from_xml_string("""
    <mujoco>
      <worldbody><body name="hand" pos="0 0 1"><freejoint/><geom size=".1"/></body></worldbody>
      <equality><weld body1="hand"/></equality>
    </mujoco>""")
    nominal.eq_data[0, 5] += 0.2
    models = edited(nominal, "body_mass")
    for model in models:
        model.eq_data = nominal.eq_data
    states = {f: v for f, v in oracle.visited_states(models).items() if f in oracle.STATE}
    with jax.enable_x64():
        engine = create_engine(name, put(nominal), whole(nominal, ["body_mass"]))
        found = oracle.in_engine(engine, models, states, 3)
    oracle.assert_same(found, oracle.in_mujoco(models, states, ["qpos", "qvel"], 3), 1e-7)


def test_the_cutoff_of_a_sensor_may_vary():
    nominal = mujoco.MjModel.from_xml_string("""
    <mujoco>
      <worldbody><body><joint name="lift" type="slide"/><geom size=".1"/></body></worldbody>
      <sensor><jointvel joint="lift"/></sensor>
    </mujoco>""")
    kernel = oracle.kernels(nominal, ["sensordata"], ["sensor_cutoff"], bits=32).forward
    inputs = {"sensor_cutoff": np.array([[0.0], [1.0], [3.0]]), "qvel": -2.0, "qpos": 0.0}
    found = oracle.in_kernel(kernel, inputs, -1)
    assert found["sensordata"].ravel().tolist() == [-2, -1, -2]


def test_a_lone_sliders_weight_leaves_out_its_armature():
    model = mujoco.MjModel.from_xml_string("""
        <mujoco><worldbody>
          <body><joint type="slide" armature="8"/><geom size=".05" mass="2"/></body>
          <body pos="0 1 0"><joint/><geom size=".02" mass=".05"/></body>
        </worldbody></mujoco>""")
    kernel = oracle.kernels(model, varying=["body_mass"], constants=["dof_invweight0"]).refresh
    found = oracle.in_kernel(kernel, oracle.parameters([model], ["body_mass"]))
    np.testing.assert_allclose(found["dof_invweight0"][0], model.dof_invweight0, rtol=1e-9)
    assert model.dof_invweight0[0] == 0.5

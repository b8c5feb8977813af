"""Every edit mode on every parameter, against the same edit of an MjModel and `mj_setConst`."""

import copy
import functools

import jax
import mujoco
import numpy as np
import pytest

from shifts import Context, Frame, ShiftSpec, build_stack
from shifts.model.constants import SET_CONST_INPUTS, derived_fields, set_const
from shifts.model.fields import changed_fields, get_field, get_fields, set_fields
from shifts.model.mjx_import import mjx
from shifts.model.parameters import PARAMETERS

XML = """
<mujoco>
  <option density="1.2" wind="0.5 0.2 0.1" gravity="0.1 0.2 -9.81"/>
  <default><joint damping="0.3" frictionloss="0.1" armature="0.02" stiffness="2"/></default>
  <asset><material name="paint" rgba="0.2 0.4 0.6 0.9"/></asset>
  <worldbody>
    <light name="sun" pos="0.1 0.2 3" diffuse="0.5 0.6 0.7" ambient="0.1 0.2 0.3"/>
    <camera name="eye" pos="1 2 3" quat="0.5 0.5 0.5 0.5"/>
    <geom name="floor" type="plane" size="5 5 0.1"/>
    <body name="arm" pos="0.1 0.2 0.8">
      <joint name="shoulder" type="ball"/>
      <geom name="upper" type="capsule" size="0.04 0.2" pos="0 0 -0.2"/>
      <body name="hand" pos="0.05 0.02 -0.4">
        <joint name="elbow" axis="0 1 0" range="-60 90"/>
        <geom name="palm" type="box" size="0.05 0.06 0.07" pos="0.1 0.02 0.03" material="paint"/>
        <site name="tip" pos="0.1 0.2 0.3"/>
      </body>
    </body>
    <body name="ball" pos="1 0.5 0.3">
      <freejoint/><geom name="skin" size="0.1" pos="0.01 0 0"/>
    </body>
  </worldbody>
  <tendon><fixed name="cord"><joint joint="elbow" coef="0.5"/></fixed></tendon>
  <equality><connect body1="hand" body2="ball" anchor="0.1 0 0"/></equality>
  <actuator>
    <motor name="drive" joint="elbow" gear="20"/><position name="hold" joint="elbow" kp="5" kv="1"/>
  </actuator>
</mujoco>
"""
MJ_MODEL = mujoco.MjModel.from_xml_string(XML)
DERIVED = derived_fields(MJ_MODEL, SET_CONST_INPUTS)
# Stock MJX takes a height field's size for structure.
INPUTS = sorted({*SET_CONST_INPUTS, "actuator_gear"} - {"hfield_size"})

# Each parameter's index and the elements that it means, spelt out apart from the library's table.
CASES = {
    "gravity": (None, {"opt.gravity": np.s_[2]}),
    "wind": (None, {"opt.wind": np.s_[0]}),
    "body_mass": ("hand", {"body_mass": np.s_[2]}),
    "body_inertia": ("hand", {"body_inertia": np.s_[2, 0]}),
    "body_inertia_xyz": ("hand", {"body_inertia": np.s_[2]}),
    "body_density": ("hand", {"body_mass": np.s_[2], "body_inertia": np.s_[2]}),
    "body_com": ("hand", {"body_ipos": np.s_[2]}),
    "body_pos": ("hand", {"body_pos": np.s_[2, 2]}),
    "body_pos_xyz": (["arm", "hand"], {"body_pos": np.s_[1:3]}),
    "dof_damping": ("elbow", {"dof_damping": np.s_[3]}),
    "dof_frictionloss": ("shoulder", {"dof_frictionloss": np.s_[0]}),
    "dof_armature": (3, {"dof_armature": np.s_[3]}),
    "jnt_stiffness": ("el*", {"jnt_stiffness": np.s_[1]}),
    "jnt_range": ("elbow", {"jnt_range": np.s_[1]}),
    "geom_friction": ("all", {"geom_friction": np.s_[:, 0]}),
    "geom_size": (["upper", -1], {"geom_size": np.s_[[1, 3], 0]}),
    "geom_size_xyz": ("palm", {"geom_size": np.s_[2]}),
    "actuator_gear": ("all", {"actuator_gear": np.s_[:, 0]}),
    "actuator_gain": ("drive", {"actuator_gainprm": np.s_[0, 0]}),
    "servo_gain": ("hold", {"actuator_gainprm": np.s_[1, 0], "actuator_biasprm": np.s_[1]}),
    "freejoint_pos": ("ball", {"qpos": np.s_[5:8]}),
    "site_pos": ("tip", {"site_pos": np.s_[0]}),
    "geom_rgba": ("skin", {"geom_rgba": np.s_[3]}),
    "mat_rgba": ("paint", {"mat_rgba": np.s_[0]}),
    "light_diffuse": ("sun", {"light_diffuse": np.s_[0]}),
    "light_ambient": ("sun", {"light_ambient": np.s_[0]}),
    "light_pos": ("sun", {"light_pos": np.s_[0]}),
    "cam_pos": ("eye", {"cam_pos": np.s_[0]}),
    "cam_quat": ("eye", {"cam_quat": np.s_[0]}),
    "cam_fovy": ("eye", {"cam_fovy": np.s_[0]}),
}
MODES = {
    "scale": ({"factor": 1.3}, lambda old, drawn: old * 1.3),
    "gauss": ({"sigma": 0.05}, lambda old, drawn: old * drawn),
    "uniform": ({"low": 1.1, "high": 1.4}, lambda old, drawn: old * drawn),
    "loguniform": ({"low": 0.5, "high": 0.9}, lambda old, drawn: old * drawn),
    "set": ({"value": 0.25}, lambda old, drawn: 0.25),
    "translate": ({"offset": 0.03}, lambda old, drawn: old + 0.03),
}
ABSOLUTE = ("set", "translate")


@functools.cache
def nominal():
    return mjx.put_model(MJ_MODEL), mjx.make_data(MJ_MODEL)


@jax.jit
def derive(inputs):
    return get_fields(set_const(set_fields(nominal()[0], inputs), DERIVED), DERIVED)


def refresh(model):
    """Takes only the constants that the library deems stale, so that a forgotten one shows."""
    stale = derived_fields(MJ_MODEL, changed_fields(nominal()[0], model))
    derived = derive(get_fields(model, INPUTS))
    return set_fields(model, {field: derived[field] for field in stale})


def start(*specs, seed=0):
    stack = build_stack(list(specs), Context(MJ_MODEL), warn=lambda message: None)
    return stack.reset(Frame(*nominal()), np.array([0, seed], np.uint32), refresh)


def test_every_parameter_has_a_case():
    """What the others write depends on the model, so `kinds/` tests them by their effect."""
    others = {"contact_friction", "contact_softness", "terrain_height", "timestep", "joint_zero"}
    others |= {"actuator_strength", "torque_limit", "servo_kp", "servo_kd"}
    assert set(PARAMETERS) == {*CASES, *others}


@pytest.mark.parametrize(
    ("param", "mode"),
    [(p, m) for p in CASES for m in MODES if len(CASES[p][1]) == 1 or m not in ABSOLUTE],
)
def test_edit_matches_mujoco(param, mode):
    (index, places), (params, rule) = CASES[param], MODES[mode]
    stack, frame = start(ShiftSpec("dynamics", mode, {"param": param, "index": index, **params}))
    drawn = next(iter(stack.report().values()), None)

    model = copy.copy(MJ_MODEL)
    data = mujoco.MjData(model)
    for field, place in places.items():
        array = get_field(data if field == "qpos" else model, field)
        array[place] = rule(array[place], None if drawn is None else float(drawn))
    if not param.startswith("actuator"):  # As in RobustRLlib, these leave the constants alone.
        mujoco.mj_setConst(model, mujoco.MjData(model))

    np.testing.assert_allclose(frame.data.qpos, data.qpos, rtol=1e-6)
    for field in {*(p.field for p in PARAMETERS.values()), "actuator_biasprm", *DERIVED}:
        got, expected = np.ravel(get_field(frame.model, field)), np.ravel(get_field(model, field))
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6, err_msg=field)
    assert not frame.unphysical

"""The noslip solver against C MuJoCo's, which does not converge: each sweep must be the same."""

import copy
import functools

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.codegen.tracer import Graph
from mjxshift.physics.fused.collision.surfaces import in_contact_order, touching_pairs
from mjxshift.physics.fused.constraints.solver import calls_mujoco
from mjxshift.physics.fused.coverage import unsupported
from mjxshift.physics.fused.model import Model
from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import create_engine
from shifts.model.fields import Writes
from tests.physics.fused import oracle

OUTPUTS = ("qacc", "qfrc_constraint", "cfrc_ext")
FIELDS = ("qpos", "qvel", "qacc_warmstart", *OUTPUTS)
INPUTS = ("qfrc_applied", "xfrc_applied")

SCENE = """
<mujoco>
  <option noslip_iterations="4" tolerance="1e-14" {option}><flag {flags}/></option>
  <default><geom condim="1" friction=".6 .03 .02"/></default>
  <worldbody><geom name="floor" type="plane" size="3 3 .1"/>{bodies}</worldbody>
  {extra}
</mujoco>
"""
ARM = {
    "bodies": """
    <body pos="0 0 1">
      <joint name="shoulder" axis="0 1 0" frictionloss="2" damping=".1" range="-3 3"/>
      <geom type="capsule" size=".04" fromto="0 0 0 .3 0 0" contype="0" conaffinity="0"/>
      <body pos=".3 0 0">
        <joint name="elbow" axis="0 1 1" frictionloss=".7"/>
        <geom type="capsule" size=".04" fromto="0 0 0 .3 0 0" contype="0" conaffinity="0"/>
        <body pos=".3 0 0">
          <joint type="ball" frictionloss=".3"/>
          <geom size=".08" pos=".1 0 0" contype="0" conaffinity="0"/>
        </body>
      </body>
    </body>
    <body><joint name="a" frictionloss="1"/><geom size=".1" contype="0" conaffinity="0"/></body>
    <body><joint name="b" frictionloss="1"/><geom size=".1" contype="0" conaffinity="0"/></body>""",
    "extra": """
    <tendon><fixed frictionloss=".8">
      <joint joint="shoulder" coef="1"/><joint joint="elbow" coef="-.6"/>
    </fixed></tendon>
    <equality><joint joint1="a" joint2="b"/></equality>""",
}
# Its contacts alternate between groups, and the ball is an island of its own at times.
SLED = {
    "bodies": """
    <body pos="0 0 .045">
      <freejoint/>
      <geom type="box" size=".1 .1 .05" condim="3"/>
      <geom size=".05" pos=".2 0 0" condim="{condim}"/>
      <geom size=".05" pos="0 .2 0"/>
      <geom name="runner" size=".05" pos="0 -.2 0" condim="3"/>
      <geom size=".05" pos="-.2 0 0" condim="3" margin=".002" gap=".01"/>
    </body>
    <body pos=".295 0 .049"><freejoint/><geom size=".05" condim="{condim}"/></body>""",
    "extra": """
    <contact><pair geom1="runner" geom2="floor" condim="3" friction=".9 .3 0 0 0"/></contact>""",
}
# None of these can move along all the axes of its contact.
HEMMED_IN = {
    "bodies": """
    <body pos="0 0 .1"><joint axis=".3 1 .1"/><geom size=".05" pos=".2 0 -.052" condim="3"/></body>
    <body pos="1 0 .019">
      <joint type="slide" axis="1 0 0"/><joint type="slide"/><joint axis="0 1 0"/>
      <geom type="capsule" size=".02 .04" zaxis="1 0 0" condim="3" friction="1"/>
    </body>
    <body pos="2 0 .049">
      <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><joint type="slide"/>
      <geom size=".05" condim="4"/>
    </body>""",
}


def scene(bodies, extra="", option="", flags="", condim=4):
    bodies = bodies.format(condim=condim)
    xml = SCENE.format(bodies=bodies, extra=extra, option=option, flags=flags)
    return mujoco.MjModel.from_xml_string(xml)


ELLIPTIC = 'cone="elliptic" impratio="3"'
MODELS = {
    "friction loss": lambda: scene(**ARM),
    "pyramids": lambda: scene(**SLED),
    "cones": lambda: scene(**SLED, option=ELLIPTIC),
    "cones, hemmed in": lambda: scene(**HEMMED_IN, option=ELLIPTIC),
    "pyramids, hemmed in": lambda: scene(**HEMMED_IN),
    "rolling pyramids": lambda: scene(**SLED, condim=6, option='integrator="implicitfast"'),
    "rolling cones": lambda: scene(**SLED, condim=6, option=ELLIPTIC),
    "an early end": lambda: scene(**SLED, option='noslip_tolerance=".1"'),
    "an early end of cones": lambda: scene(**SLED, option=f'{ELLIPTIC} noslip_tolerance="1"'),
    "an early end of friction loss": lambda: scene(**ARM, option='noslip_tolerance="1.25"'),
    "an early end without islands": lambda: scene(
        **ARM, option='noslip_tolerance=".01"', flags='island="disable"'
    ),
    "RK4": lambda: scene(**ARM, option='integrator="RK4"'),
    "Newton cut short": lambda: scene(**ARM, option='iterations="1"'),
}
QUICK = ("friction loss", "pyramids", "cones, hemmed in", "an early end of friction loss")


def states_of(models):
    states = oracle.visited_states(models, steps=3, episode=10, push=0.5)
    return {name: values for name, values in states.items() if values.size}


@functools.cache
def case(name, bits=64):
    model = MODELS[name]()
    kernels = oracle.kernels(model, OUTPUTS, inputs=INPUTS, bits=bits)
    return model, kernels.step, states_of([model] * 120)


def in_mujoco(model, states, **options):
    model = copy.copy(model)
    for name, value in options.items():
        setattr(model.opt, name, value)
    return oracle.in_mujoco([model] * len(states["qpos"]), states, FIELDS, 1)


def share_that_differs(first, second):
    return (oracle.errors(first["qacc"], second["qacc"], relative=True) > 1e-5).mean()


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in MODELS]
)
def test_a_step_is_mujocos(name):
    model, kernel, states = case(name)
    expected = in_mujoco(model, states)
    assert unsupported(model, Writes(), OUTPUTS) == []
    assert share_that_differs(expected, in_mujoco(model, states, noslip_iterations=0)) > 0.2
    if "early" in name:
        for tolerance in model.opt.noslip_tolerance * np.array([0.7, 1.4]):
            assert share_that_differs(
                expected, in_mujoco(model, states, noslip_tolerance=tolerance)
            )
    oracle.assert_same(oracle.in_kernel(kernel, states), expected, 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pyramids", "cones", "cones, hemmed in"])
def test_float32_keeps_its_bounds(name):
    model, kernel, states = case(name, 32)
    found, expected = oracle.in_kernel(kernel, states), in_mujoco(model, states)
    oracle.assert_parity(found["qpos"], expected["qpos"])
    assert np.quantile(oracle.errors(found["qacc"], expected["qacc"], relative=True), 0.9) < 1e-3


@pytest.mark.parametrize("name", ["pyramids", pytest.param("cones", marks=pytest.mark.slow)])
def test_an_episode_does_not_depend_on_the_others(name):
    _, kernel, states = case(name)
    order = np.random.default_rng(0).permutation(len(states["qpos"]))
    shuffled = {field: values[order] for field, values in states.items()}
    shuffled["qvel"][::2] = np.nan
    first, second = oracle.in_kernel(kernel, states, 3), oracle.in_kernel(kernel, shuffled, 3)
    for field in FIELDS:
        np.testing.assert_array_equal(second[field][1::2], first[field][order][1::2])


@pytest.mark.slow
def test_friction_may_vary_also_from_zero():
    random, varying = np.random.default_rng(0), ("dof_frictionloss", "geom_friction")
    models = [scene(**HEMMED_IN) for _ in range(60)]
    for model in models:
        model.dof_frictionloss = np.maximum(0, random.normal(size=model.nv))
        model.geom_friction *= random.uniform(0.3, 2)
    states = states_of(models)
    kernel = oracle.kernels(models[0], OUTPUTS, varying, inputs=INPUTS).step
    found = oracle.in_kernel(kernel, states | oracle.parameters(models, varying))
    oracle.assert_same(found, oracle.in_mujoco(models, states, FIELDS, 1), 1e-7)


@pytest.mark.parametrize("midphase", ["enable", "disable"])
def test_pairs_come_in_the_order_of_mujocos_contacts(midphase):
    def geoms(body, *shapes):
        return "".join(
            f'<geom name="{body}{n}" type="{shape}" size=".1 .1 .1" pos="{n / 99} {body / 77} 0"/>'
            for n, shape in enumerate(shapes)
        )

    model = scene(
        f"""{geoms(1, "box", "sphere")}
        <body><freejoint/>{geoms(2, "capsule", "sphere", "box")}
          <body>{geoms(3, "box")}</body>
        </body>
        <body><freejoint/>{geoms(4, "box", "sphere")}</body>""",
        """<contact>
          <pair geom1="40" geom2="22"/><pair geom1="21" geom2="11"/><pair geom1="10" geom2="22"/>
        </contact>""",
        flags=f'midphase="{midphase}"',
    )
    data, traced = mujoco.MjData(model), Model(model, {}, Graph(64))
    mujoco.mj_fwdPosition(model, data)
    pairs = in_contact_order(traced, touching_pairs(traced))
    assert [p.geoms for p in pairs] == [*dict.fromkeys(map(tuple, data.contact.geom.tolist()))]


def test_a_model_without_friction_passes_the_first_use_check():
    model = scene('<body><joint type="slide" range="-1 1"/><geom size=".1"/></body>')
    assert create_engine("fused", put(model), Writes()).name == "fused"


def test_only_a_model_with_contacts_needs_mujocos_colliders():
    assert calls_mujoco(Model(scene(**HEMMED_IN), {}, Graph(64)))
    assert not calls_mujoco(Model(scene(**ARM), {}, Graph(64)))


def test_the_primal_noslip_solver_is_refused_by_name():
    model = scene(**ARM, flags='primalnoslip="enable"')
    assert unsupported(model, Writes(), ()) == ["the primalnoslip flag"]

"""Actuators and tendons, on many more models than can be compiled with their contacts."""

import jax
import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.fused.kernels import NO_ADVANCE
from mjxshift.physics.pytrees import put
from shifts.model.fields import Writes, set_fields
from tests.physics.fused import oracle
from tests.physics.fused.random_models import INTEGRATORS, random_model

OUTPUTS = (
    *("ten_length", "ten_velocity", "actuator_length", "actuator_velocity", "actuator_force"),
    *("act_dot", "qfrc_actuator", "qfrc_bias", "qfrc_passive", "qfrc_gravcomp", "qacc"),
)
TOLERANCE = 1e-7


def unconstrained(seed, *flags):
    model = random_model(seed, bodies=3)
    for flag in ("CONSTRAINT", "CONTACT", *flags):
        model.opt.disableflags |= getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")
    return model


def assert_steps_match(model, states=None):
    models = [model] * 80
    kernels = oracle.kernels(model, OUTPUTS)
    states = states or oracle.visited_states(models, episode=10)
    found = oracle.in_kernel(kernels.step, states, 2)
    fields = [name for name in ("qpos", "qvel", "act", *OUTPUTS) if name in found]
    oracle.assert_same(found, oracle.in_mujoco(models, states, fields, 2), TOLERANCE)
    at_rest = oracle.in_kernel(kernels.forward, states, NO_ADVANCE)
    oracle.assert_same(at_rest, oracle.in_mujoco(models, states, kernels.outputs), TOLERANCE)


@pytest.mark.slow_except("11", "13")
@pytest.mark.parametrize("seed", range(6, 36))
def test_random_actuators_and_tendons_match_mujoco(seed):
    assert_steps_match(unconstrained(seed))


@pytest.mark.slow_except("ACTUATION")
@pytest.mark.parametrize("flags", ["ACTUATION", "GRAVITY", "SPRING DAMPER", "CLAMPCTRL"])
def test_flags_act_on_activations_and_on_compensation_through_actuators(flags):
    model = unconstrained(8, *flags.split())
    model.jnt_actgravcomp, model.body_gravcomp = True, 0.5
    mujoco.mj_setConst(model, mujoco.MjData(model))
    states = oracle.visited_states([model] * 80, episode=10)
    assert_steps_match(model, states | {"act": states["act"] + 0.9})


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_servos_that_can_turn_for_ever_take_the_short_way(integrator):
    servos = "".join(
        f'<general {target} dyntype="{kind}" dynprm=".02" biastype="affine" biasprm="0 -1 -.1"/>'
        for target in (
            'joint="ball" gear=".3 .4 0"',
            'site="tip" refsite="base" gear="0 0 0 0 1 1"',
        )
        for kind in ("none", "integrator", "filter", "filterexact")
    )
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <option integrator="{integrator}"/>
      <worldbody>
        <site name="base" euler="10 20 30"/>
        <body><joint name="ball" type="ball"/><geom size=".2"/><site name="tip"/></body>
      </worldbody>
      <actuator>{servos}</actuator>
    </mujoco>""")
    random, sizes = np.random.default_rng(0), {"qpos": 4, "qvel": 3, "ctrl": 8, "act": 6}
    assert_steps_match(model, {n: random.normal(size=(80, size)) * 9 for n, size in sizes.items()})


def test_an_exact_filter_follows_its_exponential_for_any_time_constant():
    model = mujoco.MjModel.from_xml_string("""
    <mujoco>
      <worldbody><body><joint name="hinge"/><geom size=".2"/></body></worldbody>
      <actuator><position joint="hinge" timeconst=".1"/></actuator>
    </mujoco>""")
    engine = FusedEngine(put(model), Writes({"actuator_dynprm": np.eye(1, 10) > 0}))

    def act(lag):
        varied = set_fields(engine.model, {"actuator_dynprm": np.eye(1, 10) * lag})
        return engine.step(varied, set_fields(engine.data, {"ctrl": np.ones(1)}), 5)[0].act[0]

    lags = np.logspace(-6, 3, 40)
    expected = -np.expm1(-5 * model.opt.timestep / lags)
    np.testing.assert_allclose(jax.jit(jax.vmap(act))(lags), expected, rtol=1e-6)

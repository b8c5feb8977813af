"""Every feature at once, in float64, where nothing but rounding may differ from C MuJoCo."""

import copy
from functools import partial

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.coverage import MAY_VARY, unsupported
from mjxshift.physics.fused.kernels import NO_ADVANCE
from mjxshift.physics.fused.readout.derived import DERIVED
from mjxshift.physics.fused.smooth.activation import RATES, STATELESS
from mjxshift.physics.fused.smooth.actuation import BIASES, GAINS
from mjxshift.physics.fused.smooth.tendons import STOPS, WRAPS
from mjxshift.physics.fused.smooth.transmissions import TRANSMISSIONS
from mjxshift.physics.mujoco_engine import write_model_field
from shifts.model.constants import BOUND_FIELDS, derived_fields
from shifts.model.fields import Writes, get_field
from tests.physics.fused import oracle
from tests.physics.fused.random_models import random_model
from tests.physics.fused.random_scenes import EQUALITIES, SOLIDS, random_scene, set_radii

SEEDS = range(6)
TOLERANCE = 1e-7


def test_the_models_use_every_joint_and_integrator():
    models = [random_model(seed) for seed in SEEDS]
    assert len({kind for model in models for kind in model.jnt_type}) == 4
    assert len({model.opt.integrator for model in models}) == 3


def test_the_models_use_every_kind_of_actuator_and_tendon():
    models = [random_model(seed) for seed in SEEDS]

    def values(field):
        return {value for model in models for value in getattr(model, field).tolist()}

    assert values("actuator_trntype") == {*TRANSMISSIONS}
    assert values("actuator_dyntype") == {STATELESS, *RATES}
    assert values("actuator_gaintype") == {*GAINS}
    assert values("actuator_biastype") == {*BIASES}
    assert values("wrap_type") == {*STOPS, *WRAPS}
    for option in ("actearly", "actlimited", "group", "armature", "damping"):
        assert len(values(f"actuator_{option}")) > 1
    for field in ("jnt_actgravcomp", "tendon_actfrclimited", "tendon_armature"):
        assert len(values(field)) > 1


@pytest.mark.slow_except("3")
@pytest.mark.parametrize("seed", SEEDS)
def test_steps_and_every_output_match_mujoco(seed):
    model = oracle.converging(random_model(seed))
    outputs = [name for name in DERIVED if not unsupported(model, Writes(), [name])]
    assert set(DERIVED) - set(outputs) <= {"cfrc_ext"}
    kernels, models = oracle.kernels(model, outputs, inputs=oracle.INPUTS), [model] * 120
    states = oracle.visited_states(models, push=0.3)
    found = oracle.in_kernel(kernels.step, states, 2)
    expected = oracle.in_mujoco(
        models, states, ["time", "qpos", "qvel", "act", *kernels.outputs], 2
    )
    assert expected["qfrc_constraint"].any(1).mean() > 0.5
    assert not found["unconverged"].any()
    oracle.assert_same(found, expected, TOLERANCE)
    at_rest = oracle.in_kernel(kernels.forward, states, NO_ADVANCE)
    oracle.assert_same(at_rest, oracle.in_mujoco(models, states, kernels.outputs), TOLERANCE)


def varied(model, fields, random):
    model = copy.copy(model)
    for field in fields:
        values = np.array(get_field(model, field), float)
        values *= random.uniform(0.8, 1.2, values.shape)
        if field.endswith(("quat", "axis")):
            values /= np.linalg.norm(values, axis=-1, keepdims=True)
        if field.endswith(("frictionloss", "damping", "stiffness")):
            values += random.uniform(0, 0.1, values.shape)
        if field == "wrap_prm":
            # For a geom, it is the number of a side site.
            values = np.where(np.isin(model.wrap_type, [*WRAPS]), model.wrap_prm, values)
        write_model_field(model, field, values)
    # MuJoCo's shortcuts for frames that coincide, and for culling by size, are not derived anew.
    set_radii(model)
    model.body_sameframe = model.geom_sameframe = model.site_sameframe = 0
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def tabled_scene(seed):
    return random_scene(seed, (-1, 0, 1, -1), SOLIDS, pairs=3, equalities=EQUALITIES)


@pytest.mark.parametrize(
    ("make", "seed"),
    [
        (partial(random_model, bodies=3), 2),
        (partial(random_model, bodies=3), 3),
        pytest.param(tabled_scene, 0, marks=pytest.mark.slow),
    ],
)
def test_every_field_that_may_vary_acts_as_in_mujoco(make, seed):
    model, random = oracle.converging(make(seed)), np.random.default_rng(seed)
    constants = [field for field in derived_fields(model, MAY_VARY) if field not in BOUND_FIELDS]
    constants = [field for field in constants if field in MAY_VARY]
    given = MAY_VARY - {*constants, *BOUND_FIELDS, "geom_matid"}
    fields = sorted(given | {"site_pos", "site_quat", "eq_data"})
    fields = [field for field in fields if np.size(get_field(model, field))]
    kernels = oracle.kernels(model, varying=fields, constants=constants)
    models = [variant for _ in range(4) for variant in [varied(model, fields, random)] * 20]
    parameters = oracle.parameters(models, fields)

    derived = oracle.in_kernel(kernels.refresh, parameters)
    oracle.assert_same(derived, oracle.parameters(models, constants), TOLERANCE)
    states = oracle.visited_states(models, episode=20)
    found = oracle.in_kernel(kernels.step, parameters | derived | states, 2)
    moved = ["qpos", "qvel", *["act"] * bool(model.na)]
    assert oracle.ties(found, models, states, moved, 2) <= (0.1 if model.nmesh else 0)

"""The lowest frictions that a stack promises, against what it really writes."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mjxshift.physics.pytrees import put
from shifts import Context, Frame, Shift, Stack, Writes, build_stack, draws
from shifts.bounds import bounded_writes
from shifts.layer import Layer
from shifts.stack import no_refresh

MODEL = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
  <geom name="floor" type="plane" size="1 1 1" friction=".8"/>
  <body><freejoint/><geom name="foot" size=".1" friction="2"/></body>
  <body><freejoint/><geom name="ball" size=".1"/></body></worldbody>
  <contact><pair geom1="floor" geom2="ball" friction=".6 .6"/></contact></mujoco>""")
PYTREES = put(MODEL)
FRAME = Frame(PYTREES.model, PYTREES.data, jnp.int32(0))
FALLING = {"type": "linear", "start": 1.0, "end": 0.5, "t1": 2}


def shift(mode, schedule=None, param="geom_friction", index="foot", **params):
    params |= {"param": param, "index": index}
    return {"target": "dynamics", "mode": mode, "params": params, "schedule": schedule}


def built(*specs):
    return build_stack(specs, Context(MODEL), warn=lambda text: None)


STACKS = {
    "scale": ([shift("scale", factor=0.25)], 0.5),
    "raised": ([shift("scale", factor=3)], 2),
    "set": ([shift("set", value=0.3)], 0.3),
    "uniform": ([shift("uniform", low=0.2, high=1.5)], 0.4),
    "loguniform": ([shift("loguniform", low=0.1, high=2)], 0.2),
    "gauss": ([shift("gauss", sigma=0.1)], 2 * (1 - 0.565)),
    "schedule": ([shift("uniform", FALLING, low=0.5, high=1)], 0.5),
    "towards": ([shift("scale", FALLING, factor=3, operation="set", nominal=0)], 1.5),
    "sum": ([shift("set", value=1), shift("translate", FALLING, offset=-0.7)], 0.3),
    "added": (
        [shift("scale", factor=0.5), shift("uniform", low=-0.6, high=1, operation="add")],
        0.4,
    ),
    "undone": ([shift("set", value=0.1), shift("set", value=1)], 0.1),
    "contacts": ([shift("uniform", None, "contact_friction", "all", low=0.5, high=2)], 1),
}


@pytest.mark.parametrize("name", STACKS)
def test_no_draw_step_or_severity_goes_below_the_bound(name):
    specs, of_foot = STACKS[name]
    stack = built(*specs)
    writes = bounded_writes(stack, FRAME)
    assert writes.lowest_of("geom_friction")[1, 0] == pytest.approx(of_foot)

    def frictions(key, severity, t):
        begun, frame = stack.at_severity(severity).reset(FRAME, key, no_refresh)
        model = begun.drift(frame.model, t)
        return {field: getattr(model, field) for field in writes.model}

    random = np.random.default_rng(0)
    keys = random.integers(2**32, size=(500, 2), dtype=np.uint32)
    severities = np.minimum(random.uniform(0, 2, 500), 1)
    found = jax.jit(jax.vmap(frictions))(keys, severities, random.integers(4, size=500))
    for field, values in found.items():
        mask = writes.model[field]
        assert (values.min(0)[mask] >= writes.lowest_of(field)[mask] - 1e-6).all()


def test_contact_friction_bounds_explicit_pairs():
    writes = bounded_writes(built(*STACKS["contacts"][0]), FRAME)
    assert writes.lowest_of("pair_friction")[0, :2] == pytest.approx([0.3, 0.3])


def test_the_largest_normal_draw_is_within_its_limit():
    largest = draws._unit(jnp.uint32(2**32 - 1))
    assert 5.6 < np.sqrt(-2 * np.log(1 - float(largest))) < draws.NORMAL_LIMIT


class Halved(Shift):
    def edit_model(self, model, strength, key):
        return model.replace(geom_friction=model.geom_friction / 2)


def test_what_other_code_writes_has_no_bound():
    stack = built(shift("scale", factor=0.5))
    beside = bounded_writes(Stack((*stack.layers, Layer(Halved()))), FRAME)
    assert (beside.lowest_of("geom_friction") == -np.inf).all()
    floor = Writes({"geom_friction": np.arange(9).reshape(3, 3) == 0})
    joined = bounded_writes(stack, FRAME) | floor
    assert joined.lowest_of("geom_friction")[:, 0].tolist() == [-np.inf, 1, np.inf]

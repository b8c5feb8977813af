"""The mujoco engine beside a plain loop over `mj_step`."""

import concurrent.futures
import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mjxshift.errors import UsageError
from mjxshift.physics.mujoco_engine import MujocoEngine, write_model_field
from mjxshift.physics.pytrees import DERIVED_FIELDS, put
from shifts.model.fields import Writes, get_field, get_fields, set_fields, whole_fields

# A welded hand, a muscle-like arm on a ball joint, a loose cylinder and a movable post.
WORKSHOP = """
<mujoco>
  <option integrator="{integrator}" cone="elliptic"/>
  <worldbody>
    <geom type="plane" size="2 2 .1"/>
    <geom name="post" type="box" size=".05 .05 .05" pos="1 1 .05"/>
    <body name="lead" mocap="true" pos="0 0 .3"/>
    <body name="hand" pos="0 0 .3">
      <freejoint/><geom type="box" size=".05 .05 .05"/><site name="palm"/>
      <body pos=".1 0 0">
        <joint type="ball" damping=".01"/><geom type="capsule" size=".02" fromto="0 0 0 .1 0 0"/>
        <body pos=".1 0 0">
          <joint name="elbow" axis="0 1 0" range="-20 20" damping=".01"/>
          <geom type="capsule" size=".02" fromto="0 0 0 .1 0 0"/>
        </body>
      </body>
    </body>
    <body name="can" pos=".5 0 .048">
      <freejoint/><geom type="cylinder" size=".05 .05"/><site name="skin" size=".1"/>
    </body>
  </worldbody>
  <equality><weld body1="lead" body2="hand"/></equality>
  <tendon><fixed name="cord"><joint joint="elbow" coef="2"/></fixed></tendon>
  <actuator><general tendon="cord" dyntype="filter" dynprm=".05" gear=".1"/></actuator>
  <sensor><touch site="skin"/><framepos objtype="site" objname="palm"/></sensor>
</mujoco>
"""
OUTPUTS = tuple(name for name in DERIVED_FIELDS if name != "qfrc_inverse")
LANES = 3


def workshop(integrator="Euler"):
    return mujoco.MjModel.from_xml_string(WORKSHOP.format(integrator=integrator))


def engine_for(mj_model, parameters=(), inputs=(), outputs=()):
    pytrees = put(mj_model)
    varying = Writes(whole_fields(pytrees.model, parameters), whole_fields(pytrees.data, inputs))
    return MujocoEngine(pytrees, varying, outputs)


def batched_step(engine):
    def step(parameters, inputs, steps):
        model = set_fields(engine.model, parameters)
        data, overflows = engine.step(model, set_fields(engine.data, inputs), steps)
        return get_fields(data, engine.carried.data) | {"overflows": overflows}

    return jax.jit(jax.vmap(step))


def edited(mj_model, parameters, inputs, lane):
    model = copy.copy(mj_model)
    for name, values in parameters.items():
        write_model_field(model, name, values[lane])
    mujoco.mj_setConst(model, mujoco.MjData(model))
    data = mujoco.MjData(model)
    for name, values in inputs.items():
        getattr(data, name)[...] = values[lane]
    return model, data


def assert_fields_match(results, lane, model, data, names):
    mujoco.mj_rnePostConstraint(model, data)
    mujoco.mj_subtreeVel(model, data)
    for name in names:
        ours, theirs = np.ravel(results[name][lane]), np.ravel(getattr(data, name))
        # The inputs pass through float32 unchanged, but for model elements that stay nominal.
        scale = max(1.0, np.abs(theirs).max())
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * scale, err_msg=name)


@pytest.fixture
def lanes():
    """Different models and inputs for each lane. In the last, the post stands inside the can."""
    mj_model, rng = workshop(), np.random.default_rng(0)

    def tiled(value):
        return np.repeat(np.float32(value)[None], LANES, 0)

    parameters = {
        name: tiled(get_field(mj_model, name))
        for name in ("body_mass", "opt.gravity", "geom_pos", "site_pos")
    }
    parameters["body_mass"] *= rng.uniform(0.5, 2, (LANES, mj_model.nbody))
    parameters["opt.gravity"] += rng.normal(size=(LANES, 3))
    parameters["site_pos"][:, 0] = rng.normal(0, 0.05, (LANES, 3))
    parameters["geom_pos"][-1, 1] = [0.595, 0, 0.05]
    inputs = {
        "qvel": np.float32(rng.normal(0, 0.1, (LANES, mj_model.nv))),
        "ctrl": np.float32(rng.normal(size=(LANES, 1))),
        "mocap_pos": tiled([[0, 0, 0.3]]) + np.float32(rng.normal(0, 0.02, (LANES, 1, 3))),
        "xfrc_applied": np.float32(rng.normal(0, 0.01, (LANES, mj_model.nbody, 6))),
        "eq_active": np.array([[1], [0], [1]], np.uint8),
    }
    return parameters, inputs


@pytest.mark.parametrize(
    ("integrator", "backend"), [("Euler", "cpu"), ("RK4", "cpu"), ("implicitfast", "gpu")]
)
def test_every_field_is_as_mj_step_leaves_it(lanes, integrator, backend, monkeypatch):
    mj_model, (parameters, inputs), steps = workshop(integrator), lanes, np.array([1, 7, 4])
    engine = engine_for(mj_model, parameters, inputs, OUTPUTS)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    step = batched_step(engine)
    # A first call with the lanes reversed leaves other models and data in the batch.
    step(*jax.tree.map(lambda rows: rows[::-1], lanes), steps)
    results = step(parameters, inputs, steps)
    for lane in range(LANES):
        model, data = edited(mj_model, parameters, inputs, lane)
        mujoco.mj_step(model, data, steps[lane])
        assert_fields_match(results, lane, model, data, engine.carried.data)
    assert 1 in data.contact.geom and np.abs(results["cfrc_ext"][-1, -1]).max() > 1


@pytest.mark.parametrize("outputs", [OUTPUTS, ("site_xpos", "cvel", "subtree_linvel")])
def test_forward_and_refresh_match_mujoco(lanes, outputs):
    mj_model, (parameters, inputs) = workshop(), lanes
    engine = engine_for(mj_model, parameters, inputs, outputs)

    def derive(parameters, inputs):
        model = engine.refresh(set_fields(engine.model, parameters))
        data = engine.forward(model, set_fields(engine.data, inputs))
        return get_fields(model, engine.constants), get_fields(data, engine.outputs)

    constants, results = jax.jit(jax.vmap(derive))(parameters, inputs)
    for lane in range(LANES):
        model, data = edited(mj_model, parameters, inputs, lane)
        mujoco.mj_forward(model, data)
        assert_fields_match(results, lane, model, data, engine.outputs)
        for name, values in constants.items():
            np.testing.assert_allclose(values[lane], getattr(model, name), rtol=1e-5, atol=1e-7)


def test_zero_steps_leave_a_lane_alone(lanes):
    inputs = {"qvel": lanes[1]["qvel"], "xpos": np.ones((LANES, 6, 3), np.float32)}
    results = batched_step(engine_for(workshop(), outputs=["xpos"]))(
        {}, inputs, np.array([0, 2, 0])
    )
    for name, values in inputs.items():
        np.testing.assert_array_equal(results[name][::2], values[::2])
        assert not np.array_equal(results[name][1], values[1])


@pytest.mark.parametrize(
    ("field", "value"), [("qvel", np.nan), ("qvel", 1e9), ("ctrl", np.inf), ("body_mass", np.nan)]
)
def test_a_diverging_lane_is_nan_alone_and_silent(field, value, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mjxshift.physics.simulations.BODIES_PER_THREAD", 1)
    mj_model, handler = workshop(), mujoco.get_mju_user_warning()
    step = batched_step(engine_for(mj_model, ["body_mass"], outputs=["cfrc_ext"]))
    sound = {"qvel": np.zeros(mj_model.nv), "ctrl": np.ones(1), "body_mass": mj_model.body_mass}
    sound = {name: np.tile(row, (16, 1)) for name, row in sound.items()}
    broken = copy.deepcopy(sound)
    broken[field][1::2] = value

    def run(fields):
        inputs = {name: fields[name] for name in ("qvel", "ctrl")}
        return np.asarray(step({"body_mass": fields["body_mass"]}, inputs, np.full(16, 5))["qpos"])

    expected = run(sound)
    for _ in range(2):
        qpos = run(broken)
        assert np.isnan(qpos[1::2]).all()
        np.testing.assert_array_equal(qpos[::2], expected[::2])
    np.testing.assert_array_equal(run(sound), expected)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert mujoco.get_mju_user_warning() is handler


def test_dropped_contacts_are_counted():
    balls = '<body pos="0 0 .05"><freejoint/><geom size=".1"/></body>' * 10
    xml = f'<mujoco><size memory="60K"/><worldbody>{balls}</worldbody></mujoco>'
    spec = mujoco.MjSpec.from_string(xml)
    for index, body in enumerate(spec.worldbody.bodies):
        body.pos[0] = index
    engine = engine_for(spec.compile())
    apart = engine.mj_model.qpos0
    heaped = apart * np.tile([0.01, 1, 1, 1, 1, 1, 1], 10)
    results = batched_step(engine)({}, {"qpos": np.stack([apart, heaped])}, np.array([1, 1]))
    assert results["overflows"][0] == 0 and results["overflows"][1] > 0


def test_threads_and_nested_batches_do_not_disturb_each_other():
    engine = engine_for(workshop())
    step = jax.jit(jax.vmap(batched_step(engine)))
    ctrl = jnp.linspace(-1, 1, 8 * 6).reshape(8, 2, 3, 1)

    def run(ctrl):
        return np.asarray(step({}, {"ctrl": ctrl}, np.full((2, 3), 30))["qpos"])

    expected = [run(rows) for rows in ctrl]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, ctrl)), expected)
    assert len(np.unique(np.reshape(expected, (48, -1)), axis=0)) == 48


def test_what_a_batch_cannot_hold_is_refused():
    sleepy = workshop()
    sleepy.opt.enableflags |= int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    with pytest.raises(UsageError, match="sleep flag"):
        engine_for(sleepy)
    with pytest.raises(UsageError, match="mesh_vert cannot differ"):
        engine_for(workshop(), ["mesh_vert"])

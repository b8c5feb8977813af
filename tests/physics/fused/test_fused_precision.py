"""Float32 is taken where the shifts allow it, and no lower friction gets into its kernel."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.envs.shifted import Use
from mjxshift.envs.spec import TaskSpec
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.grids.read import read_grid
from mjxshift.physics.fused.precision import needs_float64
from mjxshift.policies.fitting import as_policy
from shifts import Writes

XML = """<mujoco><option {option}/><worldbody>
  <geom name="floor" type="plane" size="1 1 1"/>
  <body pos="0 0 .1"><joint type="slide" axis="1 0 0"/><joint type="slide"/>
    <geom name="ball" size=".1" {ball}/></body>
  </worldbody>{more}</mujoco>"""
PAIR = '<contact><pair geom1="floor" geom2="ball"/></contact>'
ICE = 1e-3


def ball(option="", ball="", more=""):
    return mujoco.MjModel.from_xml_string(XML.format(option=option, ball=ball, more=more))


def down_to(field, *lowest):
    shape = (len(lowest), 3 if field == "geom_friction" else 5)
    mask = np.broadcast_to(np.arange(shape[1]) == 0, shape)
    return Writes({field: mask}, lowest={field: np.broadcast_to(np.c_[list(lowest)], shape)})


def test_the_lowest_friction_of_a_contact_decides():
    # With the default impedance, 0.95, the pyramid's 38 / (mu^2 + mu^4) is 1,000 at 0.1915.
    assert not needs_float64(ball(), down_to("geom_friction", 0.193, 0.193))
    assert needs_float64(ball(), down_to("geom_friction", 0.19, 0.19))
    assert needs_float64(ball('impratio="10"'), down_to("geom_friction", 0.3, 0.3))
    assert not needs_float64(ball(), down_to("geom_friction", 0.5, -np.inf))
    assert needs_float64(ball(ball='priority="1"'), down_to("geom_friction", 0.5, 0.1))
    assert not needs_float64(ball('cone="elliptic"'), down_to("geom_friction", 0, 0))
    assert needs_float64(ball(), Writes({"opt.impratio": np.True_}))


def test_an_explicit_pair_overrides_its_geoms():
    assert not needs_float64(ball(more=PAIR), down_to("geom_friction", 0, 0))
    assert not needs_float64(ball(more=PAIR), down_to("pair_friction", 0.2))
    assert needs_float64(ball(more=PAIR), down_to("pair_friction", 0.1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slide(mjxshift.Task):
    max_episode_steps: int = 3
    frame_skip: int = 10

    def make_model(self):
        motor = '<actuator><motor joint="x" ctrlrange="-1 1"/></actuator>'
        xml = XML.format(option="", ball="", more=motor).replace("<joint", '<joint name="x"', 1)
        return mujoco.MjModel.from_xml_string(xml)

    def reset(self, scene, key, start, physics):
        return physics.forward(scene.with_data(qvel=jnp.array([1.0, 0.0])))

    def step(self, scene, action, physics):
        scene = physics.step(scene.with_data(ctrl=action))
        return scene, mjxshift.Outcome(scene.data.qvel[0])

    def observe(self, scene):
        return jnp.concatenate([scene.data.qvel, scene.data.qacc])


def friction(factor):
    params = {"param": "geom_friction", "index": "all", "factor": factor}
    return [{"target": "dynamics", "mode": "scale", "params": params}]


def bits(env):
    return env.unwrapped._engine.kernels.bits


def play(env, *factors):
    """Returns the first observations, and the states after a step, under other numbers."""

    def episode(stack):
        state = env.reset(jax.random.key(0), shifts=stack)
        return state.obs, env.step(state, jnp.zeros(1))

    stacks = [TaskSpec.read(Slide, shifts=friction(factor)).stack() for factor in factors]
    return jax.jit(jax.vmap(episode))(jax.tree.map(lambda *x: np.stack(x), *stacks))


def test_numbers_below_the_bounds_get_float64_episode_by_episode():
    env, icy = (mjxshift.load(Slide, friction(factor)) for factor in (0.5, ICE))
    assert (bits(env), bits(icy)) == (32, 64)
    (first, after), (exact_first, exact) = play(env, 0.5, ICE), play(icy, 0.5, ICE)
    assert np.array_equal(first[1], exact_first[1]) and np.array_equal(after.obs[1], exact.obs[1])
    assert not np.array_equal(after.obs[0], exact.obs[0])
    model = Slide().make_model()
    for row, factor in enumerate((0.5, ICE)):
        model.geom_friction[:, 0], data = factor, mujoco.MjData(model)
        data.qvel[0] = 1
        mujoco.mj_step(model, data, 10)
        np.testing.assert_allclose(after.obs[row, :2], data.qvel, atol=1e-4)


def test_without_a_second_kernel_such_an_episode_diverges():
    env = TaskSpec.read(Slide, shifts=friction(0.5)).native(use=Use(known_numbers=True))
    assert play(env, 0.3, ICE)[1].diverged.tolist() == [False, True]


def test_a_wrapper_of_the_users_may_bring_its_own_numbers():
    class Curriculum:
        def wrap(self, env):
            return env

    for transform, has_second in ((Curriculum(), True), (mjxshift.ClipAction(), False)):
        spec = TaskSpec.read(Slide, shifts=friction(0.5), transforms=[transform])
        engine = spec.native(use=Use(known_numbers=True)).unwrapped._engine
        assert (engine._float64 is not None) == has_second


def conditions(*factors):
    return [{"name": f"x{factor}", "shifts": friction(factor)} for factor in factors]


@pytest.mark.slow
def test_each_condition_has_the_precision_that_it_has_alone():
    grid = read_grid({"grid": [*conditions(ICE, 0.5, 0.3), {"name": "nominal"}]}, 1)
    run = Run(TaskVariants(Slide, {}, "auto"), grid, as_policy(lambda obs: jnp.zeros(1)))
    found = {bits(group.env): [one.name for one in group.conditions] for group in run.groups}
    assert found == {64: ["x0.001"], 32: ["x0.5", "x0.3", "nominal"]}
    run.execute()
    results = run.results()
    assert not any(result.diverged.any() for result in results.values())
    assert results["x0.001"].returns[0] > results["x0.3"].returns[0] > results["x0.5"].returns[0]


def test_a_samplers_bounds_cover_all_its_conditions():
    for lowest, expected in ((0.3, 32), (ICE, 64)):
        sampler = mjxshift.TaskSampler(Slide, conditions=conditions(0.5, lowest))
        assert bits(mjxshift.load(sampler)) == expected


def test_an_edit_by_hand_takes_float64():
    env = mjxshift.make(Slide, shifts=friction(0.5)).unwrapped
    assert bits(env.pure) == 32
    env.write({}, {}, {"geom_friction": np.full((2, 3), ICE)})
    assert bits(env.pure) == 64


@pytest.mark.slow
def test_adapters_of_unlike_precision_share_no_program():
    envs = [mjxshift.make("Hopper-v5", shifts=friction(x)).unwrapped for x in (0.5, 0.7, ICE)]
    assert envs[0]._compiled is envs[1]._compiled is not envs[2]._compiled

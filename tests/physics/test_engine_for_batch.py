"""`auto` takes `mujoco` where too few episodes run at once for a fused kernel to pay."""

import dataclasses
import warnings

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.evaluation.video.select import replay_of_result
from mjxshift.physics import selection
from mjxshift.physics.fused.cost import is_worthwhile
from mjxshift.physics.pytrees import put
from shifts import Writes

XML = """<mujoco><option {option}/><asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>
  <worldbody><geom type="plane" size="1 1 1"/>
  <body pos="0 0 2"><joint name="x"/><geom size=".1" contype="0" conaffinity="0"/>{geom}</body>
  </worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""


def rotor(option="", geom=""):
    return mujoco.MjModel.from_xml_string(XML.format(option=option, geom=geom))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rotor(mjxshift.Task):
    max_episode_steps: int = 2

    def make_model(self):
        return rotor()

    def reset(self, scene, key, start, physics):
        return scene

    def step(self, scene, action, physics):
        scene = physics.step(scene.with_data(ctrl=action))
        return scene, mjxshift.Outcome(scene.data.qvel[0])

    def observe(self, scene):
        return scene.data.qvel


def push(obs):
    return jnp.ones(1)


def grid(count):
    return {"grid": [{"name": f"c{number}"} for number in range(count)]}


@pytest.fixture
def asked(monkeypatch):
    """Makes every model one that pays from four episodes on, and lists the batches asked about."""
    batches = []

    def pays(mj_model, episodes):
        batches.append(episodes)
        return episodes is None or episodes >= 4

    monkeypatch.setattr(selection, "is_worthwhile", pays)
    with warnings.catch_warnings(action="error", category=selection.EngineFallback):
        yield batches


def test_simple_figures_pay_at_any_batch_and_robots_in_a_large_one():
    visual = '<geom type="mesh" mesh="m" contype="0" conaffinity="0"/>'
    assert is_worthwhile(rotor(), 1) and is_worthwhile(rotor(geom=visual), 1)
    for robot in (rotor('iterations="1"'), rotor(geom='<geom type="mesh" mesh="m"/>')):
        assert [is_worthwhile(robot, count) for count in (1, 64, None)] == [False, True, True]


def test_each_maker_tells_its_batch(asked):
    assert mjxshift.load(Rotor).engine == "fused"
    assert mjxshift.make(Rotor).unwrapped.pure.engine == "mujoco"
    mjxshift.make_vec(Rotor, 3)
    mjxshift.learner(Rotor, "ppo", num_envs=2)
    mjxshift.learner(Rotor, "ppo")
    assert mjxshift.TaskSampler(Rotor).next_task().env.engine == "mujoco"
    assert asked == [None, 1, 3, 2, None, 1]
    assert mjxshift.make(Rotor, engine="fused").unwrapped.pure.engine == "fused"


def test_a_shift_that_only_the_fused_engine_runs_stays_on_it(asked):
    model = rotor()
    moved = Writes({"body_ipos": np.ones((model.nbody, 3), bool)})
    assert selection.create_engine("auto", put(model), moved, episodes=1).name == "fused"


def test_results_name_their_engine_and_later_runs_keep_it(asked):
    assert mjxshift.evaluate(Rotor, push, grid(2), episodes=2).engine == "fused"
    result = mjxshift.evaluate(Rotor, push, grid(2), episodes=2, batch_size=2)
    assert result.engine == "mujoco" and asked == [4, 2]
    run = dataclasses.replace(result.run, task=f"{__name__}:Rotor")
    stored = mjxshift.Result(run, dict(result))
    assert replay_of_result(stored, push, None, None, {}).run.engine == "mujoco"


@pytest.mark.slow
def test_a_policy_meets_a_stored_result_on_its_engine(asked):
    stored = mjxshift.evaluate("InvertedPendulum-v5", push, grid(2), episodes=2, batch_size=2)
    asked.clear()
    mjxshift.compare({"stored": stored, "fresh": lambda obs: -jnp.ones(1)})
    assert stored.engine == "mujoco" and not asked


@pytest.mark.slow
def test_all_rounds_of_a_search_have_one_engine(asked):
    params = {"param": "body_density", "index": "all", "factor": {"values": [1, 2, 3]}}
    heavy = {"target": "dynamics", "mode": "scale", "params": params}
    mjxshift.search(Rotor, push, episodes=2, shifts=[heavy], threshold=0)
    assert len(asked) > 2 and set(asked) == {2}


@pytest.mark.parametrize(("spacing", "pays"), [(0.3, True), (0.0, False)])
def test_a_heap_of_bodies_is_left_to_mujoco(spacing, pays):
    places = [(i * spacing, 0.05 if spacing else 0.05 + 0.1 * i) for i in range(13)]
    boxes = "".join(
        f'<body pos="{x} 0 {z}"><freejoint/><geom type="box" size=".1 .1 .05"/></body>'
        for x, z in places
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom type="plane" size="1 1 1"/>{boxes}</worldbody></mujoco>'
    )
    assert is_worthwhile(model, None) == pays

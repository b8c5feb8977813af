"""Real robots as they are shipped, in float32, against C MuJoCo. Most need the extra `robots`."""

import copy

import jax
import numpy as np
import pytest
from mujoco.batch import Batch

from benchmarks.scenes import suites
from benchmarks.scenes.catalog import EXTRAS, GROUPS, SCENES
from benchmarks.scenes.census import refusals
from benchmarks.scenes.rollout import moved_targets, visited_states
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from shifts.model.fields import Writes, get_fields, set_fields
from tests.physics.fused import oracle

COUNTS = {"flat": 13, "rough": 4, "manipulation": 8, "menagerie": 21}
COUNTS |= {"metaworld": 50, "fetch": 4, "other": 2}

UNLIKE = {
    "Go1JoystickRoughTerrain": "one pass of the solver, a height field, contact sensors",
    "G1JoystickFlatTerrain": "35 degrees of freedom, explicit pairs",
    "LeapCubeReorient": "a box among many boxes",
    "boston_dynamics_spot/scene": "meshes, the elliptic cone",
    "PandaRobotiqPushCube": "closed linkages, motors",
    "metaworld/pick-place": "a weld to a mocap body, a grasp",
    "FetchSlide-v4": "20 substeps, a cylinder on a box",
    "AdroitHandDoor-v1": "noslip, limits of tendons",
}


def opened(name):
    scene = SCENES[name]
    if not scene.installed:
        pytest.skip(f"needs the extra {EXTRAS[scene.package]}")
    return scene.open()


def test_every_metaworld_task_is_listed():
    tasks = pytest.importorskip("metaworld.env_dict").ALL_V3_ENVIRONMENTS
    assert sorted(f"{name}-v3" for name in suites.METAWORLD) == sorted(tasks)


@pytest.mark.parametrize("name", ["Go1JoystickFlatTerrain", "metaworld/drawer-open"])
def test_visited_states_follow_from_each_other_in_the_one_model(name):
    """Most states lead to another of the set, also in a task whose resets move a fixture."""
    rollout = opened(name)
    states = visited_states(rollout, 200)
    reached = oracle.in_mujoco([rollout.model] * 200, states, ["qpos"], rollout.substeps)["qpos"]
    distances = np.abs(reached[:, None] - states["qpos"]).max(2)
    assert np.mean(distances.min(1) < 1e-7) > 0.9
    assert np.median(distances.diagonal()) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("group", COUNTS)
def test_the_engine_covers_the_models(group):
    assert len(GROUPS[group]) == COUNTS[group]
    found = {scene.name: refusals(opened(scene.name).model) for scene in GROUPS[group]}
    assert not {name: why for name, why in found.items() if why}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNLIKE)
def test_a_control_step_matches_mujoco(name):
    rollout = opened(name)
    states, models = visited_states(rollout, 256), [rollout.model] * 256
    engine = FusedEngine(put(rollout.model), moved_targets(rollout.model), ["sensordata"])
    found = oracle.in_engine(engine, models, states, rollout.substeps)
    expected = oracle.in_mujoco(models, states, ["qpos", *engine.outputs], rollout.substeps)
    assert found["qpos"].dtype == np.float32
    assert np.isfinite(found["qpos"]).all()
    assert np.median(oracle.errors(found["qpos"], expected["qpos"])) < 1e-5
    for field in engine.outputs:
        assert np.median(oracle.errors(found[field], expected[field], True)) < 1e-3


def trots(home, episodes, steps):
    """Returns the commands of trots on the spot, each with its own pace and reach."""
    random = np.random.default_rng(0)
    hertz = random.uniform(2.5, 3.5, (episodes, 1, 1))
    abduction, hip, knee = random.uniform(0.05, 0.25, (3, episodes, 1, 1))
    phase = 2 * np.pi * (hertz * 0.02 * np.arange(steps)[:, None] + [0, 0.5, 0.5, 0])
    legs = np.stack([abduction * np.sin(phase), hip * np.cos(phase), knee * np.sin(phase)], -1)
    return home + legs.reshape(episodes, steps, 12)


def is_upside_down(qpos):
    return (qpos[..., 4:6] ** 2).sum(-1) > 0.5


def falls_in_mujoco(model, commands, substeps):
    batch, fallen = Batch(model, len(commands), 1), np.zeros(len(commands), bool)
    batch.bind("qpos")[:] = model.key("home").qpos
    for ctrl in commands.swapaxes(0, 1):
        batch.bind("ctrl")[:] = ctrl
        batch.step(~fallen, substeps)
        fallen |= is_upside_down(batch.bind("qpos"))
    return fallen.mean()


def falls_in_engine(engine, commands, substeps):
    def step(state, ctrl):
        data = set_fields(engine.data, state | {"ctrl": ctrl})
        data, _ = engine.step_unless(is_upside_down(data.qpos), engine.model, data, substeps)
        return get_fields(data, state), None

    home = np.float32(engine.mj_model.key("home").qpos)
    start = get_fields(engine.data, engine.carried.data) | {"qpos": home}
    last = jax.jit(jax.vmap(lambda ctrls: jax.lax.scan(step, start, ctrls)[0]["qpos"]))(commands)
    assert np.isfinite(last).all()
    return is_upside_down(np.asarray(last)).mean()


@pytest.mark.slow
def test_go1_on_ice_falls_as_often_as_in_mujoco_with_one_pass_and_with_ten():
    """A solver that is cut short is part of the model: a better one gives another fall rate."""
    rollout, episodes = opened("Go1JoystickFlatTerrain"), 768
    commands = trots(rollout.model.key("home").ctrl, episodes, 50)
    found, expected = [], []
    for iterations in (1, 10):
        model = copy.copy(rollout.model)
        model.geom("floor").friction[0], model.opt.iterations = 0.1, iterations
        expected.append(falls_in_mujoco(model, commands, rollout.substeps))
        found.append(falls_in_engine(FusedEngine(put(model), Writes()), commands, rollout.substeps))
    rates = np.array(expected)
    # Rounding sends an episode its own way, so the two are like independent samples.
    allowed = 3.5 * np.sqrt(2 * rates * (1 - rates) / episodes)
    assert abs(rates[0] - rates[1]) > allowed.sum(), "the gait must tell the two settings apart"
    assert (np.abs(found - rates) < allowed).all(), (found, expected)

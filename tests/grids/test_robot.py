"""A robot's default grid, and the file of Playground's randomisation."""

import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.envs.spec import TaskSpec
from mjxshift.grids.default import default_grid
from tests import quick

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("menagerie")]

COMMON = {"com_cm", "push", "friction", "strength", "kp", "kd", "delay_ms", "joint_zero"}
COMMON |= {"sensor_noise", "sensor_bias", "sensor_delay"}


def conditions_of(name):
    grid = default_grid(TaskSpec.read(f"playground:{name}").context())["grid"]
    return {condition["name"]: condition for condition in grid[1:]}


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("Go1JoystickRoughTerrain", {"payload_kg", "imu_tilt_deg"}),
        ("G1JoystickFlatTerrain", {"payload_kg", "imu_tilt_deg"}),
        ("PandaPickCube", {"payload"}),
    ],
)
def test_every_axis_suits_the_robot(name, own):
    assert {condition["axis"] for condition in conditions_of(name).values()} == COMMON | own


def test_loads_and_pushes_follow_the_robots_mass():
    """Go1 weighs 12.74 kg."""
    conditions = conditions_of("Go1JoystickFlatTerrain")
    assert conditions["payload_kg_6.4"]["shifts"][0]["params"]["offset"] == 6.4
    push = conditions["push_2.0"]["shifts"][0]["params"]
    assert push["force"] * push["duration"] * 0.02 == pytest.approx(2 * 12.74, rel=0.01)


def test_the_randomisation_has_playgrounds_ranges(menagerie):
    from mujoco_playground import registry

    file = Path(__file__).parents[2] / "examples" / "playground_randomization.yaml"
    with warnings.catch_warnings(action="error", category=mjxshift.ShiftWarning):
        env = mjxshift.load("playground:Go1JoystickFlatTerrain", file, engine="mujoco")
    keys = jax.random.split(jax.random.PRNGKey(0), 1024)
    ours = quick.jit(jax.vmap(lambda key: env.reset(key).episode.model))(keys)
    randomise = registry.get_domain_randomizer("Go1JoystickFlatTerrain")
    theirs, _ = randomise(env.task.environment.env.mjx_model, keys)
    floor = np.s_[:, 0, 0]
    for field in ("body_mass", "body_ipos", "dof_armature", "dof_frictionloss", "qpos0"):
        found, expected = np.asarray(ours[field]), np.asarray(getattr(theirs, field))
        np.testing.assert_allclose(found.std(0), expected.std(0), rtol=0.1, atol=1e-4)
        assert (np.abs(found.mean(0) - expected.mean(0)) <= 0.2 * expected.std(0) + 1e-4).all()
    for model in (ours["geom_friction"], theirs.geom_friction):
        assert np.quantile(model[floor], [0, 1]) == pytest.approx([0.4, 1.0], abs=0.01)

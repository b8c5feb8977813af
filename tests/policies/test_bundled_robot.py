"""The bundled Go1 policy follows its joystick, here and as an ONNX file in plain C MuJoCo."""

import mujoco
import numpy as np
import pytest

import mjxshift
from benchmarks.scenes.playground import from_playground
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.files import describe_policy
from tests.toys import grid_of

GO1 = "playground:Go1JoystickFlatTerrain"
# Playground's own policy earns this in 500 steps, and standing still about 8.3.
PLAYGROUNDS_RETURN = 14.19


def test_it_was_made_by_the_plain_command_and_reads_what_a_robot_senses():
    (path,) = bundled_policies(GO1).values()
    assert ":" not in path.name
    assert describe_policy(path)["origin"] == f"mjxshift train {GO1}"
    assert mjxshift.load_policy(path).obs_keys == ("state",)


@pytest.mark.slow
def test_evaluate_runs_it_unasked_and_it_earns_what_playgrounds_policy_does(menagerie):
    result = mjxshift.evaluate(GO1, grid=grid_of(), episodes=64, max_episode_steps=500)
    assert result["nominal"].returns.mean() > 0.9 * PLAYGROUNDS_RETURN


def mean_velocity(session, command):
    """Drives for 8 s. Returns the forward, sideways and turning speed over the last 6."""
    model = from_playground("Go1JoystickFlatTerrain").model
    data, home = mujoco.MjData(model), model.key("home")
    mujoco.mj_resetDataKeyframe(model, data, home.id)
    mujoco.mj_forward(model, data)
    # The task observes before it notes the action, so it shows the one before the last.
    actions, speeds = [np.zeros(12)] * 2, []
    for _ in range(400):
        linear, angular = data.sensor("local_linvel").data, data.sensor("gyro").data
        down, angles = -data.site("imu").xmat[6:], data.qpos[7:] - home.qpos[7:]
        assert down[2] < -0.9 and data.qpos[2] > 0.2, "it has fallen"
        speeds.append([*linear[:2], angular[2]])
        obs = np.concatenate([linear, angular, down, angles, data.qvel[6:], actions[-2], command])
        actions.append(session.run(None, {"obs": np.float32([obs])})[0][0])
        data.ctrl = home.qpos[7:] + 0.5 * actions[-1]
        mujoco.mj_step(model, data, 5)
    return np.mean(speeds[100:], 0)


@pytest.mark.slow
def test_its_onnx_export_walks_and_turns_in_plain_mujoco(menagerie, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    mjxshift.export_onnx(GO1, tmp_path / "go1.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "go1.onnx")
    lines, curves = [(1, 0, 0), (-0.8, 0, 0), (0, 0.6, 0)], [(0.5, 0, 0.8), (0.8, 0, -0.8)]
    for command in [*lines, *curves, (0, 0, 1), (0, 0, -0.5), (0, 0, 0)]:
        np.testing.assert_allclose(mean_velocity(session, command), command, atol=0.15)

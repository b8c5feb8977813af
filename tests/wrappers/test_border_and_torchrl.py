"""The uses that the documentation of border-py-gym-env and of TorchRL name, on real tasks."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import mjxshift
from mjxshift import ActionDiscretizer, CastAction, CastObservation


def test_cartpole_takes_int32_actions_and_gives_arrays_of_another_dtype():
    filters = [CastObservation(np.float16), CastAction(np.int32)]
    env, stock = mjxshift.make("CartPole-v1", transforms=filters), gymnasium.make("CartPole-v1")
    stock.reset(seed=0)
    env.reset(options={"state": stock.unwrapped.state})
    obs = env.step(np.int32(1))[0]
    assert obs.dtype == np.float16 and env.action_space.dtype == np.int32
    np.testing.assert_array_equal(obs, stock.step(1)[0].astype(np.float16))


def test_pendulum_takes_a_rescaled_and_clipped_action():
    filters = [mjxshift.RescaleAction(0, 1), mjxshift.ClipAction(), CastAction(np.float64)]
    env = mjxshift.make("gymnasium:Pendulum-v1", transforms=filters)
    stock = gymnasium.make("Pendulum-v1")
    env.reset(seed=0), stock.reset(seed=0)
    for given, torque in [(0.25, -1.0), (7.0, 2.0)]:
        np.testing.assert_array_equal(env.step([given])[0], stock.step(np.float32([torque]))[0])


def test_fetchs_dict_of_arrays_is_selected_and_flattened():
    pytest.importorskip("gymnasium_robotics")
    task, keys = "FetchPickAndPlace-v4", ["observation", "desired_goal"]
    filters = [mjxshift.SelectObservation(keys), mjxshift.FlattenObservation(keys)]
    env = mjxshift.make(task, transforms=[*filters, CastObservation()], engine="mujoco")
    obs, whole = env.reset(seed=0)[0], env._get_obs()
    assert obs in env.observation_space and obs.dtype == np.float32
    np.testing.assert_array_equal(obs, np.float32([*whole["observation"], *whole["desired_goal"]]))


def test_the_discretiser_takes_tensors():
    torch = pytest.importorskip("torch")

    class LogSpaced(ActionDiscretizer):
        def custom_arange(self, nint, device):
            return torch.logspace(-2, 0, nint, device=device) - 0.01

    median = ActionDiscretizer.SamplingStrategy.MEDIAN
    t = LogSpaced(num_intervals=torch.arange(2, 4), sampling=median, out_action_key="action_disc")
    box = Box(-1, 1, (2,))
    assert t.transform_input_spec(box) == gymnasium.spaces.MultiDiscrete([2, 3])
    found = t.inv({"action_disc": torch.tensor([1, 1])}, box)
    np.testing.assert_allclose(found["action"], [0.98, -0.82], atol=1e-6)

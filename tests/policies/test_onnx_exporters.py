"""What PyTorch's two exporters write, against the modules themselves."""

import warnings

import gymnasium
import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.cli import main
from tests.policies.onnx_models import normal

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def module_of(torch, forward, *layers):
    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(layers)

        def forward(self, *inputs):
            return forward(*self.layers, *inputs)

    return Module().eval()


def exported(torch, module, inputs, path, opset, **options):
    """An opset of None stands for the exporter that is built on `torch.export`."""
    if opset is None:
        pytest.importorskip("onnxscript")
    with warnings.catch_warnings(action="ignore"):
        inputs = tuple(map(torch.as_tensor, inputs))
        torch.onnx.export(module, inputs, path, opset_version=opset, dynamo=not opset, **options)
    return path


def activations(nn):
    kinds = "ELU SELU CELU GELU SiLU Mish ReLU ReLU6 LeakyReLU PReLU Tanh Sigmoid Softplus Softsign"
    kinds += " Hardtanh Hardswish Hardsigmoid LogSigmoid Tanhshrink"
    layers = [getattr(nn, kind)() for kind in kinds.split()]
    layers += [nn.GELU("tanh"), nn.Softmax(1), nn.LayerNorm(12), nn.BatchNorm1d(12), nn.Dropout()]
    return lambda *all: sum(layer(all[-1]) for layer in all[:-1]), *layers


def images(nn):
    return lambda net, x: net(x.reshape(-1, 2, 3, 2).repeat(1, 1, 4, 5)), nn.Sequential(
        nn.Conv2d(2, 4, 3, stride=(2, 1), padding=1),
        nn.GroupNorm(2, 4),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Conv2d(4, 4, 2, padding="same", groups=2),
        nn.AvgPool2d(2, 1, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


def attention(nn):
    def forward(encoder, history, x):
        tokens = encoder(x.view(x.size(0), 3, 4))
        return history(tokens)[0][:, -1:].squeeze(1)[:, ::2]

    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return forward, encoder, nn.GRU(4, 3, batch_first=True, bidirectional=True)


@pytest.mark.parametrize(
    ("network", "opset", "rows"),
    [
        (activations, 12, 1),
        (activations, 20, 1),
        (images, 10, 2),
        (attention, 14, "batch"),
        (attention, 17, 5),
        (attention, None, 1),
    ],
)
def test_a_feed_forward_module_comes_through(network, opset, rows, torch, tmp_path):
    module, obs = module_of(torch, *network(torch.nn)), 2 * normal(6, 12)
    options = {"dynamic_axes": {"obs": {0: rows}}} if rows == "batch" else {}
    example = obs[: 1 if options else rows]
    path = exported(
        torch, module, [example], tmp_path / "p.onnx", opset, input_names=["obs"], **options
    )
    policy = mjxshift.import_policy(path)
    expected = module(torch.as_tensor(obs)).detach()
    np.testing.assert_allclose(jax.jit(jax.vmap(policy))(obs), expected, atol=1e-4)
    assert policy.observed[0].shape == (1, 12)


@pytest.mark.parametrize(
    ("kind", "opset"), [("LSTM", 11), ("GRU", 18), ("RNN", 14), ("LSTM", None)]
)
def test_a_recurrent_module_comes_through_without_names(kind, opset, torch, tmp_path):
    def forward(rnn, head, obs, *state):
        every, state = rnn(obs.unsqueeze(0), state if kind == "LSTM" else state[0])
        return head(every.squeeze(0)), *(state if kind == "LSTM" else [state])

    module = module_of(torch, forward, getattr(torch.nn, kind)(3, 5, 2), torch.nn.Linear(5, 2))
    state = [torch.zeros(2, 1, 5) for _ in range(1 + (kind == "LSTM"))]
    path = exported(torch, module, [normal(1, 3), *state], tmp_path / "p.onnx", opset)
    with warnings.catch_warnings(action="error", category=UserWarning):
        policy = mjxshift.import_policy(path)
    memory, act = policy.start(None), jax.jit(policy.act)
    for obs in normal(8, 1, 3):
        action, memory = act(obs[0], memory, None)
        expected, *state = module(torch.as_tensor(obs), *state)
        np.testing.assert_allclose(action, expected.detach()[0], atol=1e-5)


@pytest.mark.parametrize("task", ["Pendulum-v1", "CartPole-v1"])
def test_of_stable_baselines3s_three_outputs_the_action_is_taken(task, torch, tmp_path):
    agent = pytest.importorskip("stable_baselines3").PPO("MlpPolicy", gymnasium.make(task), seed=0)
    obs = normal(20, *agent.observation_space.shape)

    def imported(deterministic):
        module = module_of(torch, lambda net, obs: net(obs, deterministic), agent.policy)
        path = exported(torch, module, [obs[:1]], tmp_path / "p.onnx", 17)
        return mjxshift.import_policy(path, task)

    expected = agent.predict(obs, deterministic=True)[0]
    np.testing.assert_allclose(jax.vmap(imported(True))(obs), expected, atol=1e-6)
    with pytest.raises(mjxshift.UsageError, match="drawn at random"):
        imported(False)
    agent.save(tmp_path / "model.zip")
    with pytest.raises(SystemExit, match="0"):
        main(["import", str(tmp_path / "model"), "--out", str(tmp_path / "p.safetensors")])
    policy = mjxshift.load_policy(tmp_path / "p.safetensors")
    np.testing.assert_allclose(jax.vmap(policy)(obs), expected, atol=1e-6)

"""A network runs in evaluation mode, and its owner gets it back as it was."""

import contextlib
import copy

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.adapters.torch_actor import jax_actor
from tests.toys import Countdown, countdown_lengths, grid_of

torch = pytest.importorskip("torch")
nn = torch.nn

pytestmark = pytest.mark.filterwarnings(
    "ignore:`torch.jit", "ignore:Converting", "error:The policy", "error:PyTorch is called"
)

EPISODES = 6


def network(**batch_norm):
    """As constructed, but for one layer."""
    torch.manual_seed(0)
    norm = nn.BatchNorm1d(4, **batch_norm)
    return nn.Sequential(nn.Linear(2, 4), norm, nn.Tanh().eval(), nn.Dropout(), nn.Linear(4, 1))


def expected_returns(act):
    """`act` takes one episode's observations, which do not depend on its actions."""
    episodes = [np.float32([[n, t] for t in range(n)]) for n in countdown_lengths(0, EPISODES)]
    return [len(obs) + float(act(obs).sum()) for obs in episodes]


def in_evaluation_mode(module):
    twin = copy.deepcopy(module).float().eval()
    return lambda obs: twin(torch.as_tensor(obs)).detach()


def returns(policy):
    return mjxshift.evaluate(Countdown, policy, grid_of(), EPISODES, 0, batch_size=4)[
        "nominal"
    ].returns


def state_of(module):
    values = {name: value.double().numpy().copy() for name, value in module.state_dict().items()}
    return values, [one.training for one in module.modules()]


class Agent:
    def __init__(self, module):
        self.parts = {"actor": [module]}

    def predict(self, obs, deterministic):
        return self.parts["actor"][0](torch.as_tensor(obs)).detach().numpy(), None


class SingleMinded(Agent):
    def predict(self, obs, deterministic):
        return super().predict(obs.reshape(1, -1), deterministic)[0].reshape(-1)


def in_a_closure(module):
    return mjxshift.host_policy(lambda obs: module(torch.as_tensor(obs)).detach().numpy())


@pytest.mark.slow_except("plain")
@pytest.mark.parametrize(
    ("prepare", "give", "tolerance"),
    [
        pytest.param(None, None, 1e-5, id="plain"),
        pytest.param(None, mjxshift.host_policy, 1e-5, id="hosted"),
        pytest.param(None, Agent, 1e-5, id="agent"),
        pytest.param(None, SingleMinded, 1e-5, id="no batches"),
        pytest.param(None, in_a_closure, 1e-5, id="closure"),
        pytest.param(nn.Module.double, None, 1e-5, id="double"),
        pytest.param(nn.Module.half, None, 4 * 2**-10, id="half"),
        pytest.param(nn.Module.bfloat16, None, 4 * 2**-7, id="bfloat16"),
        pytest.param(torch.jit.script, None, 1e-5, id="scripted"),
    ],
)
def test_a_module_runs_in_evaluation_mode_and_is_left_as_it_was(prepare, give, tolerance):
    module = prepare(network()) if prepare else network()
    before = state_of(module)
    stays_on_host = next(module.parameters()).dtype != torch.float32
    with pytest.warns(match="computes in") if stays_on_host else contextlib.nullcontext():
        found = returns(give(module) if give else module)
    np.testing.assert_equal(state_of(module), before)
    np.testing.assert_allclose(found, expected_returns(in_evaluation_mode(network())), tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["frozen", "traced", "exported"])
def test_a_module_without_a_mode_to_switch_runs(form):
    module, sample = network().eval(), torch.zeros(3, 2)
    if form == "exported":
        batch = ({0: torch.export.Dim("batch")},)
        module = torch.export.export(module, (sample,), dynamic_shapes=batch).module()
    else:
        module = torch.jit.trace(module, sample)
        module = torch.jit.freeze(module) if form == "frozen" else module
    expected = expected_returns(in_evaluation_mode(network()))
    np.testing.assert_allclose(returns(module), expected, 1e-5)


@pytest.mark.slow
def test_a_rollout_under_jit_leaves_the_module_as_it_was():
    module, env = network(), mjxshift.load(Countdown)
    before = state_of(module)
    with pytest.warns(match="Under jax.jit"):
        steps = jax.jit(lambda key: mjxshift.rollout(env, module, key, 30))(jax.random.key(0))
    expected = expected_returns(in_evaluation_mode(module))[0]
    assert steps.reward.sum() == pytest.approx(expected, rel=1e-5)
    np.testing.assert_equal(state_of(module), before)


class Centring(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, obs):
        self.seen = self.seen + len(obs)
        return obs[:, :1] / self.seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.jit.trace(network(), torch.ones(3, 2), check_trace=False), "traced"),
        (lambda: network(track_running_stats=False), "without running statistics"),
        (Centring, "updates 'seen'"),
    ],
    ids=["traced", "untracked", "updating"],
)
def test_a_module_that_cannot_stop_training_draws_a_warning_and_is_put_back(make, message):
    module = make()
    before = state_of(module)
    with pytest.warns(match="on the host"), pytest.warns(UserWarning, match=message):
        returns(module)
    np.testing.assert_equal(state_of(module), before)


def test_an_attack_aims_at_the_module_in_evaluation_mode():
    module, obs = network().double(), np.float32([1, 2])
    before = state_of(module)
    slope = jax.grad(lambda x: jax_actor(module)(x)[0])(obs)
    expected = torch.autograd.functional.jacobian(network().eval(), torch.tensor(obs[None]))
    np.testing.assert_allclose(slope, expected.ravel(), 1e-5)
    np.testing.assert_equal(state_of(module), before)


@pytest.mark.slow
def test_a_flax_module_runs_in_evaluation_mode_and_keeps_its_own(nnx):
    rngs = nnx.Rngs(0)
    linear, dropout = nnx.Linear(2, 1, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    module = nnx.Sequential(nnx.BatchNorm(2, epsilon=3, rngs=rngs), dropout, linear)
    expected = expected_returns(lambda obs: linear(obs / 2))
    np.testing.assert_allclose(returns(module), expected, 1e-5)
    assert not dropout.deterministic

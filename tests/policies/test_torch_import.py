"""PyTorch modules become JAX policies that act as they do, or are refused by name."""

import collections
import copy
import math
import random
import warnings

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from tests.toys import Countdown, countdown_lengths, grid_of

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "error::UserWarning")

TASK, SIZE = "Pendulum-v1", 3
ATTACK = [{"target": "observation", "mode": "adversarial", "params": {"eps": 0.2}}]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def observations(steps=12, size=SIZE):
    return np.random.default_rng(7).normal(0, 2, (steps, size)).astype(np.float32)


def played(policy, seen):
    def step(memory, obs):
        return policy.act(obs, memory, None)[::-1]

    return jax.lax.scan(step, policy.start(None), seen)[1]


def by_itself(module, seen):
    twin = copy.deepcopy(module).eval()
    with torch.no_grad():
        return np.stack([twin(torch.tensor(obs)[None])[0].numpy().copy() for obs in seen])


def assert_acts_as(policy, module, size=SIZE):
    seen = observations(size=size)
    np.testing.assert_allclose(played(policy, seen), by_itself(module, seen), 1e-4, 1e-5)


def mlp(inputs=SIZE):
    return nn.Sequential(nn.Linear(inputs, 8), nn.ELU(), nn.Dropout(), nn.Linear(8, 1))


class Through(nn.Module):
    """Puts a function of (1, 12) between two layers."""

    def __init__(self, function):
        super().__init__()
        self.first, self.function = nn.Linear(SIZE, 12), function
        self.last = nn.Linear(copy.deepcopy(self).eval().middle(torch.ones(1, SIZE)).shape[1], 1)

    def middle(self, obs):
        return self.function(self.first(obs)).flatten(1).float()

    def forward(self, obs):
        return self.last(self.middle(obs))


def in_place(x):
    x[:, 2:5] *= 2
    view = x.view(1, 3, 4)[:, :, 1]
    view.tanh_().add_(1)
    x[:, [0, 7]] = x[:, [9, 1]]
    x[0, 3] = 0.5
    x[x < -0.3] = 0.1
    out = torch.zeros(1, 20)
    out[:, 4:16] = x
    out[:, 5].zero_()
    return out.clamp_(-1, 2)


def each(*functions):
    return lambda x: torch.cat([one(x).reshape(1, -1).float() for one in functions], 1)


def with_statistics(layer):
    for tensor in (*layer.parameters(), *layer.buffers()):
        if tensor.is_floating_point():
            nn.init.uniform_(tensor, 0.5, 2)
    return layer


FUNCTIONS = {
    "in_place": lambda: in_place,
    "activations": lambda: each(
        *(F.relu, F.elu, F.selu, F.celu, F.gelu, F.silu, F.mish, F.softplus, F.softsign, F.glu),
        *(
            F.leaky_relu,
            F.relu6,
            F.hardtanh,
            F.hardswish,
            F.hardsigmoid,
            F.logsigmoid,
            F.tanhshrink,
        ),
        *(nn.GELU("tanh"), nn.Softplus(2, 1), nn.Softmax(1), nn.LogSoftmax(-1), nn.PReLU(12)),
        *(nn.Threshold(0.1, 2), F.normalize, lambda x: F.elu(x.clone(), 0.3, inplace=True)),
    ),
    "arithmetic": lambda: each(
        *(torch.sin, torch.erf, torch.sign, torch.floor, torch.square, lambda x: 1 - x / 3),
        lambda x: torch.atan2(x, x.flip(1)) + 2 ** x.tanh() + x.abs().log1p() + (x**2 + 1).rsqrt(),
        lambda x: (x + math.pi) % (2 * math.pi) + x // 0.7 + x.fmod(0.9) + x.tanh().expm1(),
        lambda x: torch.where((x > 0) & ~(x >= 1) | (x != x), x, 0.1) + (x < 0) + x.long(),
        lambda x: x.masked_fill(x < 0, 3).clamp(max=2).lerp(x, 0.3).nan_to_num(),
        lambda x: torch.max(x, -x / 2).clip(torch.zeros(12), torch.ones(12)).add(x, alpha=2),
        lambda x: torch.linalg.cross(x[:, :3], x[:, 3:6]),
    ),
    "reductions": lambda: each(
        *(torch.sum, torch.mean, torch.max, torch.argmin, torch.std, torch.norm),
        *(lambda x: x.view(3, 4).var(0, unbiased=False), lambda x: x.view(3, 4).min(1).values),
        *(lambda x: x.cumsum(1), lambda x: (x > 1).any(1), lambda x: x.norm(1, 1, True)),
        *(lambda x: F.one_hot(x.argmax(1), 12), lambda x: x.gather(1, x.argmin(1, keepdim=True))),
        lambda x: torch.einsum("ij,kj->ik", x.view(3, 4), x.view(3, 4)),
    ),
    "arranging": lambda: each(
        *(lambda x: x.view(2, 3, 2).permute(2, 0, 1), lambda x: x.repeat(2, 3).t()),
        *(
            lambda x: x[:, [3, 1, 1]],
            lambda x: x[:, ::5],
            lambda x: torch.arange(24.0).view(12, 2)[x.argmax(1)],
            lambda x: x.roll(2, 1),
        ),
        *(lambda x: torch.stack(x.chunk(3, 1), 2), lambda x: F.pad(x, (1, 2), value=3.0)),
        *(lambda x: x.view(3, 4).t().tanh(), lambda x: x.expand(3, 12), lambda x: x.double() / 3),
    ),
    "normalisations": lambda: nn.Sequential(
        *map(with_statistics, (nn.BatchNorm1d(12), nn.LayerNorm(12), nn.RMSNorm(12))),
        with_statistics(nn.GroupNorm(2, 12)),
        nn.utils.parametrizations.spectral_norm(nn.Linear(12, 4)),
    ),
    "convolutions": lambda: nn.Sequential(
        *(nn.Unflatten(1, (2, 6)), nn.Conv1d(2, 4, 3, padding="same"), nn.MaxPool1d(2, 1)),
        *(nn.Unflatten(1, (1, 4)), nn.Conv2d(1, 2, 2, 1, 1), nn.MaxPool2d(2, 1), nn.AvgPool2d(2)),
        nn.AdaptiveAvgPool2d(1),
    ),
    "transformer": lambda: nn.Sequential(
        nn.Unflatten(1, (3, 4)), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    ),
    "distribution": lambda: lambda x: torch.distributions.Normal(x, x.tanh().exp()).mean,
}


@pytest.mark.slow_except("in_place")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_operators_compute_what_they_do_in_pytorch(name):
    module = Through(FUNCTIONS[name]())
    assert_acts_as(mjxshift.import_policy(module, TASK), module)


class Exporter(nn.Module):
    """Keeps a recurrent layer's state in buffers, as the exporters for legged robots do."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.LSTM(SIZE, 5, 2), mlp(5)
        self.register_buffer("hidden_state", torch.zeros(2, 1, 5))
        self.register_buffer("cell_state", torch.zeros(2, 1, 5))

    def forward(self, obs):
        out, (hidden, cell) = self.memory(obs.unsqueeze(0), (self.hidden_state, self.cell_state))
        self.hidden_state[:] = hidden
        self.cell_state[:] = cell
        return self.actor(out.squeeze(0))


class ExporterWithReset(Exporter):
    @torch.jit.export
    def reset_memory(self):
        self.hidden_state[:] = 0.0
        self.cell_state[:] = 0.0


class History(nn.Module):
    """Its memory does not begin as zeros, and is replaced rather than written to."""

    def __init__(self):
        super().__init__()
        self.actor = mlp(3 * SIZE)
        self.reset()

    def reset(self):
        self.frames = collections.deque([torch.ones(1, SIZE)] * 3, maxlen=3)

    def forward(self, obs):
        self.frames.append(obs)
        return self.actor(torch.cat(list(self.frames), 1))


def in_a_file(module, form, folder, rows=1):
    sample, path = torch.ones(rows, SIZE), folder / ("p.pt2" if form == "exported" else "p.pt")
    twin = copy.deepcopy(module).requires_grad_(False)
    with warnings.catch_warnings(action="ignore"):
        if form == "exported":
            torch.export.save(torch.export.export(twin.eval(), (sample,)), path)
        elif form == "scripted":
            torch.jit.script(twin).save(path)
        else:
            torch.jit.trace(twin.eval(), sample, check_trace=False).save(path)
    return path


@pytest.mark.slow_except("scripted-ExporterWithReset")
@pytest.mark.parametrize(
    ("form", "make"),
    [
        ("scripted", ExporterWithReset),
        ("traced", Exporter),
        ("exported", Exporter),
        ("exported", mlp),
    ],
)
def test_a_file_is_imported_silently_and_saved(form, make, tmp_path, capfd):
    module = make()
    path = in_a_file(module, form, tmp_path, 4 if make is mlp else 1)
    capfd.readouterr()
    mjxshift.save_policy(mjxshift.import_policy(path), tmp_path / "policy.safetensors")
    assert capfd.readouterr() == ("", "")
    assert_acts_as(mjxshift.load_policy(tmp_path / "policy.safetensors"), module)


@pytest.mark.slow
@pytest.mark.parametrize("make", [ExporterWithReset, History])
def test_a_module_in_mid_episode_is_imported_from_its_start_and_left_there(make):
    fresh = make()
    used = copy.deepcopy(fresh)
    with torch.no_grad():
        used(torch.ones(1, SIZE))
    expected = by_itself(used, observations())
    assert_acts_as(mjxshift.import_policy(used, TASK), fresh)
    np.testing.assert_array_equal(by_itself(used, observations()), expected)
    assert used.training


class WithState(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.actor = layer, mlp(5)

    def forward(self, obs, state):
        if isinstance(self.layer, nn.GRUCell):
            state = self.layer(obs, state)
            return self.actor(state), state
        out, state = self.layer(obs[None], state)
        return self.actor(out[0]), state


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "traced"), [(nn.LSTM, True), (nn.GRU, False), (nn.GRUCell, True)]
)
def test_a_state_that_forward_takes_and_returns_is_the_memory(layer, traced):
    module, state, expected = WithState(layer(SIZE, 5)).eval(), None, []
    for obs in observations():
        action, state = module(torch.tensor(obs)[None], state)
        expected.append(action[0].detach())
    with warnings.catch_warnings(action="ignore"):
        source = torch.jit.trace(module, (torch.ones(1, SIZE), state)) if traced else module
    found = played(mjxshift.import_policy(source), observations())
    np.testing.assert_allclose(found, np.stack(expected), 1e-4, 1e-5)


class Branching(nn.Module):
    def forward(self, obs):
        return obs[:, :1] * 0 if obs.sum() > 1e4 else obs[:, :1]


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, obs):
        self.calls += 1
        return obs[:, :1] * float(self.calls < 500)


class Starting(nn.Module):
    begun = False

    def forward(self, obs):
        gain, self.begun = 1 + 1e-6 * self.begun, True
        return gain * obs[:, :1]


class Remembering(nn.Module):
    last = None

    def forward(self, obs):
        before, self.last = self.last, obs
        return obs[:, :1] if before is None else before[:, :1]


class Unresettable(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 1))

    def forward(self, obs):
        self.total += obs[:, :1]
        return self.total


REFUSED = {
    "branch": (Branching, "takes a value out"),
    "scripted_branch": (lambda: torch.jit.script(Branching()), "takes a value out"),
    "numpy": (lambda: Through(lambda x: x * float(x.detach().numpy().max() < 1e4)), "a value out"),
    "list": (lambda: Through(lambda x: torch.tensor([[x.detach()[0, 0]]])), "takes a value out"),
    "mask": (lambda: Through(lambda x: x[x < 1e4][None]), "selects with a mask"),
    "noise": (lambda: Through(lambda x: x + 1e-9 * torch.randn_like(x)), "random"),
    "dropout": (lambda: Through(lambda x: F.dropout(x, 1e-6)), "random"),
    "rare_chance": (lambda: Through(lambda x: x * (random.random() > 1e-6)), "random"),
    "counter": (Counting, "from call to call"),
    "scripted_counter": (lambda: torch.jit.script(Counting()), "from call to call"),
    "first_call": (Starting, "from call to call"),
    "attribute": (Remembering, "from one call to the next"),
    "buffer": (Unresettable, "buffer 'total'"),
    "operator": (lambda: Through(torch.lgamma), "aten.lgamma"),
    "tuple": (lambda: nn.MaxPool1d(3, return_indices=True), "returns a tuple"),
    "size": (lambda: mlp(4), r"fails on an observation of the shape \(3,\)"),
    "weights": (lambda: {"model_state_dict": mlp().state_dict()}, "but no network"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_a_graph_cannot_hold_is_refused(name):
    make, message = REFUSED[name]
    source = make()
    with pytest.raises(UsageError, match=message):
        mjxshift.import_policy(source, TASK)
    assert getattr(source, "calls", 0) == 0


def test_a_module_that_takes_several_sizes_needs_a_task():
    class Slicing(nn.Linear):
        def forward(self, obs):
            return super().forward(obs[:, :2])

    with pytest.raises(UsageError, match="Give its `task`"):
        mjxshift.import_policy(Slicing(2, 1))


def test_a_file_without_a_network_gets_a_remedy_and_is_not_unpickled(tmp_path, monkeypatch):
    whole = in_a_file(mlp(), "scripted", tmp_path).read_bytes()
    torch.save({"model_state_dict": mlp().state_dict(), "iter": 3}, tmp_path / "checkpoint.pt")
    torch.save(mlp(), tmp_path / "pickled.pth")
    (tmp_path / "cut.pt").write_bytes(whole[:-200])
    (tmp_path / "empty.pt2").touch()
    monkeypatch.delattr(torch, "load")
    for name, message in {
        "checkpoint.pt": "but no network.*torch.jit.script",
        "pickled.pth": "pickled module.*weights_only=False",
        "cut.pt": "damaged",
        "empty.pt2": "empty",
        "absent.jit": "There is no",
    }.items():
        for use in (mjxshift.import_policy, lambda path: mjxshift.evaluate(Countdown, path)):
            with pytest.raises(UsageError, match=message):
                use(tmp_path / name)


@pytest.mark.slow
def test_evaluate_converts_a_recurrent_file_and_attacks_it(tmp_path):
    module = ExporterWithReset()
    path, grid = in_a_file(module, "scripted", tmp_path), grid_of(attacked=ATTACK)
    result = mjxshift.evaluate(TASK, path, grid, 3, 0, max_episode_steps=5, batch_size=2)
    env, expected = mjxshift.make(TASK, max_episode_steps=5), np.zeros(3)
    for seed in range(3):
        obs, _ = env.reset(seed=seed)
        module.eval().reset_memory()
        for _ in range(5):
            with torch.no_grad():
                obs, reward, *_ = env.step(module(torch.tensor(obs)[None])[0].numpy())
            expected[seed] += reward
    np.testing.assert_allclose(result["nominal"].returns, expected, 1e-5)
    assert not result["attacked"].skipped and not result["nominal"].warnings
    assert (result["attacked"].returns != result["nominal"].returns).all()


class Alternating(nn.Module):
    """Heeds the first number at even steps and the second at odd ones."""

    def __init__(self):
        super().__init__()
        self.register_buffer("hidden_state", torch.zeros(1, 1))

    def forward(self, obs):
        odd = self.hidden_state
        self.hidden_state = 1 - odd
        return (1 - odd) * obs[:, :1] + odd * obs[:, 1:]


@pytest.mark.slow
def test_an_attack_aims_at_the_action_under_the_current_memory():
    grid = grid_of(attacked=ATTACK)
    result = mjxshift.evaluate(Countdown, Alternating(), grid, 20, 0)
    # The reward is the action. Each step moves it by the whole radius, in either direction.
    radii = (result["attacked"].returns - result["nominal"].returns) / 0.2
    np.testing.assert_allclose(radii, radii.round(), atol=1e-2)
    np.testing.assert_array_equal(radii.round() % 2, countdown_lengths(0, 20) % 2)


def test_what_cannot_be_converted_runs_on_the_host_with_one_warning():
    grid, lengths = grid_of(attacked=ATTACK), countdown_lengths(0, 4)
    with pytest.warns(UserWarning, match="on the host.*takes a value out") as caught:
        result = mjxshift.evaluate(Countdown, Branching(), grid, 4, 0)
    assert [str(one.message) for one in caught] == list(result["nominal"].warnings)
    assert len(caught) == 1 and result["attacked"].skipped
    np.testing.assert_array_equal(result["nominal"].returns, lengths * (1 + lengths))
    mjxshift.evaluate(Countdown, mjxshift.host_policy(Branching()), grid_of(), 4, 0)


@pytest.mark.slow
def test_a_modules_digest_follows_its_weights_and_its_hooks():
    def run(module):
        return mjxshift.evaluate(Countdown, module, grid_of(), 2, 0)

    module = mlp(2)
    first = run(module)
    assert run(copy.deepcopy(module).eval()).run.policy_digest == first.run.policy_digest
    module.register_forward_hook(lambda module, inputs, action: action + 1)
    hooked = run(module)
    expected = first["nominal"].returns + countdown_lengths(0, 2)
    np.testing.assert_allclose(hooked["nominal"].returns, expected, 1e-5)
    nn.init.zeros_(module[0].bias)
    assert len({one.run.policy_digest for one in (first, hooked, run(module))}) == 3


class OnEntries(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = mlp()

    def forward(self, obs):
        return self.actor(obs["near"])


@pytest.mark.slow
@pytest.mark.parametrize("entries", [("near", "far"), ("near",)])
def test_a_module_gets_a_whole_dict_or_the_one_entry_that_it_takes(entries):
    from tests.policies.test_sb3 import ENTRIES, Noise

    task, whole = Noise(type(ENTRIES)({key: ENTRIES[key] for key in entries})), OnEntries()
    expected = mjxshift.evaluate(task, mjxshift.host_policy(whole), grid_of(), 2, 0)["nominal"]
    named = (whole.actor, "near")
    imported = (mjxshift.import_policy(whole.actor, task), None)
    for policy, entry in ((whole, None), (whole.actor, None), named, imported):
        result = mjxshift.evaluate(task, policy, grid_of(hit=ATTACK), 2, 0, observation=entry)
        np.testing.assert_allclose(result["nominal"].returns, expected.returns, 1e-5)
        assert not result["hit"].skipped
        assert policy is whole or result.run.observation == "near"

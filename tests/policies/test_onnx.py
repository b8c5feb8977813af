"""The import of ONNX models, against ONNX Runtime and NumPy."""

import subprocess
import sys
import warnings
import zipfile

import gymnasium
import jax
import numpy as np
import pytest
import safetensors

import mjxshift
from mjxshift import UsageError, import_policy
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.graph import checking
from mjxshift.policies.graph.evaluator import OPERATORS
from tests.policies.onnx_models import linear, model, normal, onnx, runtime, saved

NOMINAL = {"episodes": 3, "grid": [{"name": "nominal"}]}
MLP = """({t}[{b}3] obs) => ({t}[{b}2] actions) {{
    centred = Sub(obs, mean)  x = Div(centred, std)  h = MatMul(x, w)  e = Elu(h)
    actions = MatMul(e, v)}}"""
WEIGHTS = {"mean": (3,), "std": [0.5, 2.0, 1.0], "w": (3, 8), "v": (8, 2)}
LSTM = """(float[{b},3] obs, float[1,{b},4] {0}, float[1,{b},4] {1})
    => (float[{b},1] actions, float[1,{b},4] {2}, float[1,{b},4] {3}) {{
    x = Unsqueeze(obs, first)  every, {2}, {3} = LSTM<hidden_size=4>(x, w, r, bias, "", {0}, {1})
    y = Reshape(every, rows)  actions = MatMul(y, v)}}"""


def lstm(names=("h_in", "c_in", "h_out", "c_out"), rows=1):
    arrays = {"w": (1, 16, 3), "r": (1, 16, 4), "bias": (1, 32), "v": (4, 1)}
    return model(LSTM.format(*names, b=rows), first=[0], rows=[rows, 4], **arrays)


def box(*shape):
    return gymnasium.spaces.Box(-1, 1, shape)


@pytest.mark.slow_except("float-5")
@pytest.mark.parametrize(
    ("kind", "batch"),
    [
        *(("float", b) for b in ("5,", "3,", "1,", "batch,", "")),
        ("double", "1,"),
        ("float16", "1,"),
    ],
)
def test_any_batch_and_precision_gives_the_same_policy(kind, batch):
    dtype = {"float": np.float32, "double": np.float64, "float16": np.float16}[kind]
    made = model(MLP.format(t=kind, b=batch), dtype=dtype, **WEIGHTS)
    mean, std, w, v = (onnx.numpy_helper.to_array(one) for one in made.graph.initializer)
    obs = normal(7, 3)
    hidden = (obs - mean) / std @ w
    policy = import_policy(made)
    expected = np.where(hidden > 0, hidden, np.expm1(hidden)) @ v
    np.testing.assert_allclose(jax.jit(jax.vmap(policy))(obs), expected, atol=1e-5)
    assert np.abs(expected).max() > 1, "nothing is clipped"
    assert np.prod(policy.graph.inputs[0].shape) == 3


def test_a_batch_is_one_matrix_product_for_each_layer():
    policy = import_policy(model(MLP.format(t="float", b="1,"), **WEIGHTS))
    text = jax.jit(jax.vmap(policy)).lower(normal(7, 3)).as_text()
    assert text.count("dot_general") == text.count("HIGHEST, HIGHEST") == 2
    assert "batching_dims" not in text and "exponential_minus_one" not in text


@pytest.mark.slow
def test_a_first_axis_that_is_no_batch_is_kept():
    text = "(float[4,3] history) => (float[4] y) {x = Reshape(history, flat)  y = MatMul(x, w)}"
    made, obs = model(text, flat=[12], w=(12, 4)), normal(4, 3)
    policy = import_policy(made)
    for given in (obs, obs.ravel()):
        np.testing.assert_allclose(policy(given), runtime(made)(obs)[0], atol=1e-5)
    with pytest.raises(UsageError, match=r"shape \(4, 3\), not \(3, 4\)"):
        policy(obs.T)


@pytest.mark.slow
def test_a_batch_that_is_written_into_constants_still_gives_one_row():
    text = "(float[5,3] obs) => (float[5,2] y) {x = Concat<axis=1>(obs, ones)  y = MatMul(x, w)}"
    made, obs = model(text, ones=np.ones((5, 1)), w=(4, 2)), normal(5, 3)
    np.testing.assert_allclose(jax.vmap(import_policy(made))(obs), runtime(made)(obs)[0], atol=1e-5)


@pytest.mark.slow_except("named")
@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (("h_in", "c_in", "h_out", "c_out"), 1),
        (("a", "b", "x1", "x2"), 1),
        (("h", "c", "p", "q"), 4),
    ],
    ids=["named", "unnamed", "batch"],
)
def test_recurrent_state_becomes_the_memory_and_is_saved(names, rows, tmp_path):
    made = lstm(names, rows)
    made.graph.output.insert(1, made.graph.output.pop())
    imported = import_policy(made)
    mjxshift.save_policy(imported, tmp_path / "p.safetensors")
    policy, source = mjxshift.load_policy(tmp_path / "p.safetensors"), runtime(made)
    assert jax.tree.structure(policy) == jax.tree.structure(imported)
    assert policy.observed[0].shape == (1, 3)
    memory, act = policy.start(None), jax.jit(policy.act)
    h = c = np.zeros((1, rows, 4), np.float32)
    for obs in normal(10, rows, 3):
        action, memory = act(obs[-1], memory, None)
        expected, c, h = source(obs, h, c)
        np.testing.assert_allclose(action, expected[-1], atol=1e-5)
    with safetensors.safe_open(tmp_path / "p.safetensors", "numpy") as file:
        assert '"version": 2' in file.metadata()["mjxshift"]


@pytest.mark.slow
def test_a_guess_at_the_memory_and_a_lost_one_are_warned_of():
    text = """(float[1,3] obs, float[1,3] hx) => (float[1,3] y, float[1,3] z) {
        z = Add(obs, hx)  y = Tanh(z)}"""
    with pytest.warns(UserWarning, match="paired in order: 'hx' gets 'z'"):
        assert import_policy(model(text)).memory == (("hx", "z"),)
    text = "(float[1,1,3] obs) => (float[1,1,1,2] y) {y = GRU<hidden_size=2>(obs, w, r)}"
    with pytest.warns(UserWarning, match="GRU begins afresh at every step"):
        import_policy(model(text, w=(1, 6, 3), r=(1, 6, 2)))


def heads(*outputs):
    """Each output is `name:size`, and a product of its own."""
    sizes = {name: int(size) for name, size in (output.split(":") for output in outputs)}
    listed = ", ".join(f"float[1,{size}] {name}" for name, size in sizes.items())
    nodes = " ".join(f"{name} = MatMul(obs, w_{name})" for name in sizes)
    weights = {f"w_{name}": (3, size) for name, size in sizes.items()}
    return model(f"(float[1,3] obs) => ({listed}) {{{nodes}}}", **weights)


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (["value:1", "action:1", "action_log_prob:1"], "action"),
        (["log_std:2", "mu:2", "value:1"], "mu"),
        (["joint_pos:2", "actions:2"], "actions"),
        (["continuous_actions:2", "deterministic_continuous_actions:2"], "deterministic"),
        (["q_values:2"], "q_values"),
        (["a:1", "b:2"], "b"),
        (["a:1", "b:1"], None),
        (["a:2", "b:2"], None),
    ],
)
def test_the_action_is_found_among_the_outputs_or_asked_for(outputs, expected, monkeypatch):
    monkeypatch.setattr("mjxshift.policies.graph.from_onnx.check_policy", lambda *_: None)
    made = heads(*outputs)
    if expected is None:
        with pytest.raises(UsageError, match=r"which of its outputs is the action: 'a' \(1, "):
            import_policy(made)
        with pytest.raises(UsageError, match="Unknown output 'c'"):
            import_policy(made, action="c")
        assert import_policy(made, action="b").graph.outputs == ("b",)
    else:
        assert import_policy(made).graph.outputs[0].startswith(expected)


def test_a_critic_is_not_taken_for_a_policy():
    with pytest.raises(UsageError, match="which of its outputs is the action"):
        import_policy(heads("value:1"))


@pytest.mark.slow
def test_a_models_own_functions_and_branches_on_shapes_are_resolved():
    text = """(float[batch,3] obs) => (float[batch,3] y) {
        rows = Shape<end=1>(obs)  is_one = Equal(rows, one)  x = mine.Twice(obs)
        y = If(is_one) <then_branch = a () => (float[batch,3] p) {p = Tanh(x)},
                        else_branch = b () => (float[batch,3] q) {q = Neg(x)}>}
        <domain: "mine", opset_import: ["": 18]> Twice (x) => (y) {y = Add(x, x)}"""
    policy, obs = import_policy(model(text, one=[1])), normal(3)
    np.testing.assert_allclose(policy({"a": obs, "b": obs[:2]}), np.tanh(2 * obs), atol=1e-6)


@pytest.mark.slow
def test_a_file_that_has_changed_is_imported_again(tmp_path):
    for size in (1, 2):
        assert import_policy(saved(linear(3, size), tmp_path / "p.onnx")).action_shape == (size,)


def test_inputs_get_the_entries_of_their_names_and_idle_ones_are_dropped():
    text = """(float[1,2] goal, float[1,2] at, float[1,1] time_step)
        => (float[1,2] actions, float[1,1] other) {
        actions = Sub(goal, at)  noise = RandomNormalLike(time_step)  other = mine.Odd(noise)}"""
    policy = import_policy(model(text))
    space = gymnasium.spaces.Dict(at=box(2), goal=box(2), more=box(1))
    obs = {"at": np.array([1.0, 2]), "goal": np.array([5.0, 5]), "more": np.zeros(1)}
    assert fitted_policy(policy, space, box(2))(obs).tolist() == [4, 3]
    with pytest.raises(UsageError, match=r"inputs goal, at get the entries .* has at, aim"):
        policy({"at": obs["at"], "aim": obs["goal"]})
    with pytest.raises(UsageError, match="is one array"):
        fitted_policy(policy, box(4), box(2))


@pytest.mark.slow
def test_discrete_actions_come_from_scores_or_as_they_are():
    obs, spaces = normal(9, 3), gymnasium.spaces
    scores = import_policy(linear(3, 5))
    values = jax.vmap(scores)(obs)
    chosen = fitted_policy(scores, box(3), spaces.Discrete(5, start=2))
    np.testing.assert_array_equal(jax.vmap(chosen)(obs), values.argmax(1) + 2)
    np.testing.assert_array_equal(jax.vmap(chosen.actor)(obs), values)
    both = jax.vmap(fitted_policy(chosen, box(3), spaces.MultiDiscrete([2, 3])))(obs)
    np.testing.assert_array_equal(both.T, [values[:, :2].argmax(1), values[:, 2:].argmax(1)])
    with pytest.raises(UsageError, match="gives 5 numbers"):
        fitted_policy(scores, box(3), spaces.Discrete(4))
    best = import_policy(model("(float[1,3] x) => (int64[1] y) {y = ArgMax<axis=1,keepdims=0>(x)}"))
    np.testing.assert_array_equal(jax.vmap(best)(obs), obs.argmax(1))
    with pytest.raises(UsageError, match="chooses among discrete actions"):
        fitted_policy(best, box(3), box(1))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("n = RandomNormalLike(x)  y = Add(x, n)", r"at random \(RandomNormalLike\)"),
        ("a = mine.Odd(x)  y = Det(a)", "does not compute: Det, mine.Odd"),
        (
            "s = Cast<to=7>(x)  y = Reshape(x, s)",
            "Reshape .* shape that depends on the observation",
        ),
        ("y = MatMul(x, w)", "MatMul that gives 'y' cannot be computed"),
        ("y = Add(x, absent)", "Nothing gives 'absent'"),
        ("y = Neg(w)", "does not depend on any observation"),
        ("y = Add(x, nan)", "gives NaN"),
        ("s = Add(x, nan)  y = ArgMax<axis=1>(s)", "weights hold NaN"),
    ],
    ids=range(8),
)
def test_what_cannot_be_computed_is_refused_by_name(nodes, message):
    made = model(f"(float[1,3] x) => (float[1,3] y) {{{nodes}}}", w=(2, 3), nan=[np.nan] * 3)
    with pytest.raises(UsageError, match=message):
        import_policy(made)


OPERATORS_BY_OPSET = {
    9: """Clip<min=-0.5,max=1.0>(x); Softmax(x); LogSoftmax<axis=2>(x); Dropout<ratio=0.5>(x);
        Slice<starts=[1,-3],ends=[9,-1],axes=[1,2]>(x); Pad<pads=[0,1,0,0,0,2],value=2.0>(x);
        Squeeze<axes=[0]>(x); Unsqueeze<axes=[0,4]>(x); ReduceSum<axes=[1],keepdims=0>(x); Selu(x);
        BatchNormalization(x, three, three, three, three); InstanceNormalization(x, three, three);
        Conv<auto_pad="SAME_LOWER",strides=[2]>(x, kernel); MaxPool<kernel_shape=[2]>(x);
        LpNormalization<p=1>(x); Hardmax(x); Shrink(x); Sum(x, x, x); Erf(x); GlobalMaxPool(x)""",
    18: """Slice(x, last, lowest, two, last); Pad<mode="reflect">(x, pads); Gather<axis=1>(x, last);
        ReduceL2(x, two); ReduceLogSumExp(x); CumSum<exclusive=1,reverse=1>(x, two); Trilu(x);
        Einsum<equation="bij,bkj->ik">(x, x); Mod<fmod=1>(x, half); Pow(x, two); Tile(x, repeats);
        ThresholdedRelu(x); AveragePool<kernel_shape=[3],strides=[2],ceil_mode=1>(x); Round(x);
        RNN<hidden_size=3,direction="reverse",activations=["Relu"]>(x, w3, r3);
        GRU<hidden_size=1,linear_before_reset=0>(x, w3, r1)""",
}


@pytest.mark.slow
@pytest.mark.parametrize("opset", OPERATORS_BY_OPSET)
def test_operators_mean_what_their_opset_says(opset):
    calls = OPERATORS_BY_OPSET[opset].split(";")
    nodes = " ".join(f"a{i} = {call} b{i} = Flatten<axis=0>(a{i})" for i, call in enumerate(calls))
    joined = ", ".join(f"b{i}" for i in range(len(calls)))
    text = f"(float[1,3,4] x) => (float[1,n] y) {{{nodes} y = Concat<axis=1>({joined})}}"
    whole = {"last": [-1], "lowest": [-(2**63)], "two": [2], "pads": [0, 1, 2, 0, 0, 1]}
    floats = {"three": [0.5, 1, 2], "kernel": (2, 3, 3), "half": 0.5}
    recurrent = {"w3": (1, 3, 4), "r3": (1, 3, 3), "r1": (1, 3, 1)}
    made, obs = (
        model(text, opset, repeats=[1, 2, 1], **whole, **floats, **recurrent),
        normal(1, 3, 4),
    )
    with warnings.catch_warnings(action="ignore"):
        policy = import_policy(made)
    np.testing.assert_allclose(jax.jit(policy)(obs), runtime(made)(obs)[0][0], atol=1e-5)


def test_the_check_sees_a_wrong_operator_behind_a_narrow_normaliser(monkeypatch):
    """On observations near zero the tanh is flat, and would hide it."""
    text = """(float[1,3] obs) => (float[1,3] y) {
        centred = Sub(obs, mean)  x = Div(centred, std)  e = Elu(x)  y = Tanh(e)}"""
    made = model(text, mean=[-500.0, -300, -900], std=[0.1, 0.01, 0.02])
    monkeypatch.setitem(OPERATORS, "Elu", OPERATORS["Relu"])
    with pytest.raises(UsageError, match="differ from ONNX Runtime's"):
        import_policy(made)


@pytest.mark.slow
def test_the_check_carries_the_memory_along(monkeypatch):
    right = OPERATORS["LSTM"]
    monkeypatch.setitem(OPERATORS, "LSTM", lambda xp, *inputs, **kw: right(xp, *inputs[:6], **kw))
    with pytest.raises(UsageError, match="differ from ONNX Runtime's"):
        import_policy(lstm())
    monkeypatch.setattr(checking, "_RECURRENT_STEPS", 1)
    import_policy(lstm())


WHOLE = linear(3, 1).SerializeToString()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.onnx", None, "There is no policy file"),
        ("p.onnx", b"", "is empty"),
        ("p.onnx", WHOLE[:60], "cut short"),
        ("p.onnx", WHOLE[:2], "not a whole ONNX model"),
        ("p.onnx", b"weights: [1, 2]\n", "no ONNX model"),
        ("p.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a", "git lfs pull"),
        ("p.onnx", b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        ("p.onnx", b"PK\x03\x04....", "is an archive"),
        ("p.safetensors", WHOLE, r"Name it \*.onnx"),
        ("p.zip", WHOLE, r"Name it \*.onnx"),
        ("p", WHOLE, r"Name it \*.onnx"),
    ],
    ids=range(11),
)
def test_a_bad_file_gets_one_message(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    for call in (import_policy, lambda path: mjxshift.evaluate("Pendulum-v1", path, NOMINAL)):
        with pytest.raises(UsageError, match=message) as caught:
            call(tmp_path / name)
        assert name in str(caught.value)


def test_other_mistakes_name_their_remedy(tmp_path, monkeypatch):
    path = saved(linear(3, 1), tmp_path / "p.onnx")
    with pytest.raises(UsageError, match=r"--frame-stack.* does not apply"):
        import_policy(path, frame_stack=2)
    with pytest.raises(UsageError, match="`import_policy` then take it"):
        mjxshift.load_policy(path)
    with pytest.raises(UsageError, match="`evaluate` or `load_policy`"):
        import_policy(bundled_policies("Pendulum-v1")["default"])
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", "{}")
    with pytest.raises(UsageError, match="if you trust it, convert it with `mjxshift import`"):
        mjxshift.evaluate("Pendulum-v1", tmp_path / "model.zip", NOMINAL)
    for package in ("onnx", "onnxruntime"):
        with monkeypatch.context() as patch, pytest.raises(UsageError, match="the extra 'onnx'"):
            patch.setitem(sys.modules, package, None)
            import_policy(path)


@pytest.mark.slow
def test_weights_in_a_file_of_their_own_are_read_from_beside_the_model(tmp_path):
    obs, path = normal(1, 3), tmp_path / "p.onnx"
    onnx.save(linear(3, 2), path, save_as_external_data=True, location="p.data", size_threshold=0)
    np.testing.assert_allclose(import_policy(path)(obs), runtime(path)(obs)[0][0], atol=1e-6)
    (tmp_path / "p.data").write_bytes((tmp_path / "p.data").read_bytes()[:-4])
    with pytest.raises(UsageError, match="weights in another file"):
        import_policy(path)
    (tmp_path / "p.data").unlink()
    with pytest.raises(UsageError, match=r"weights in another file.*p\.data"):
        import_policy(path)


@pytest.mark.slow
def test_a_saved_import_opens_without_onnx(tmp_path):
    made, path = linear(3, 2), tmp_path / "p.safetensors"
    mjxshift.save_policy(import_policy(made), path)
    code = f"""import sys; sys.modules.update(onnx=None, onnxruntime=None, torch=None)
import mjxshift, numpy; print(*mjxshift.load_policy({str(path)!r})(numpy.ones(3)).tolist())"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    expected = runtime(made)(np.ones((1, 3), np.float32))[0][0]
    np.testing.assert_allclose(list(map(float, printed.split())), expected, atol=1e-6)
    path.write_bytes(path.read_bytes().replace(b"MatMul", b"MatNew"))
    with pytest.raises(UsageError, match="needs MatNew; upgrade"):
        mjxshift.load_policy(path)


@pytest.mark.slow
def test_a_recurrent_file_plays_as_onnx_runtime_does_in_a_loop(tmp_path):
    path = saved(lstm(), tmp_path / "p.ONNX")
    result = mjxshift.evaluate("Pendulum-v1", path, NOMINAL, max_episode_steps=20)
    env, source = mjxshift.load("Pendulum-v1", max_episode_steps=20), runtime(path)
    reset, step = jax.jit(env.reset), jax.jit(env.step)
    for episode, found in enumerate(result["nominal"].returns):
        state, total = reset(jax.random.key(10000 + episode)), 0.0
        h = c = np.zeros((1, 1, 4), np.float32)
        for _ in range(20):
            action, h, c = source(np.asarray(state.obs)[None], h, c)
            state = step(state, action[0])
            total += float(state.reward)
        assert found == pytest.approx(total, rel=1e-4)
    steps = jax.jit(lambda key: mjxshift.rollout(env, path, key, 20))(jax.random.key(10002))
    assert steps.reward.sum() == pytest.approx(total, rel=1e-4)

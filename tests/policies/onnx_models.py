"""Small ONNX models, written in ONNX's own text form, and ONNX Runtime's answers to them."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def model(text, opset=18, dtype=np.float32, **arrays):
    """`text` is `(inputs) => (outputs) {nodes}`. A tuple among `arrays` is a random one's shape."""
    made = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "mine": 1]> policy {text}'
    )
    random = np.random.default_rng(0)
    for name, value in arrays.items():
        array = np.asarray(random.normal(0, 0.5, value) if isinstance(value, tuple) else value)
        array = array.astype(dtype) if array.dtype.kind == "f" else array
        made.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return made


def linear(inputs, outputs, **arrays):
    text = f"(float[1,{inputs}] obs) => (float[1,{outputs}] y) {{y = MatMul(obs, w)}}"
    return model(text, **{"w": (inputs, outputs)} | arrays)


def saved(made, path):
    onnx.save(made, path, "protobuf")
    return str(path)


def runtime(made):
    """Returns a function from the inputs, in order, to the list of outputs."""
    source = made.SerializeToString() if hasattr(made, "graph") else str(made)
    session = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)

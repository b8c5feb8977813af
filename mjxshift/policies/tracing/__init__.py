"""Turns a JAX function into a graph of ONNX operators, by way of its jaxpr."""

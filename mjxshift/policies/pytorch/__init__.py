"""Turns PyTorch code into a graph, by recording the operators of one call.

PyTorch's own ONNX exporters are not used: the older is deprecated, and the newer takes seconds and
no TorchScript. These modules import PyTorch, so others import them only once they have a module.
"""

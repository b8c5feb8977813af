"""Networks as plain data in ONNX's language: the form that every foreign policy is stored in."""

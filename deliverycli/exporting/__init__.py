"""The frozen model as an ONNX graph."""

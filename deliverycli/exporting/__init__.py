"""The frozen model as an ONNX graph.

The graph computes what `predict` does, a second time. Each function here names the Python function that it
mirrors, and the two must change together. `check.largest_difference` compares them before a file is written.
"""

"""Exporting ONNX graphs and TensorRT engines, and checking them against the expected scores."""

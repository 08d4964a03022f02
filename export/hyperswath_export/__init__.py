"""ONNX graphs and TensorRT engines, each checked against the scores that it must give."""

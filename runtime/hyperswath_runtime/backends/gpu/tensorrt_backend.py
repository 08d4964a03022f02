"""Pixel Mode on TensorRT."""

from hyperswath_runtime.backends.gpu.driver import Handle
from hyperswath_runtime.backends.gpu.graph_backend import GraphBackend, Runner
from hyperswath_runtime.backends.gpu.tensorrt_engine import cached_engine, load_tensorrt


class TensorRtBackend(GraphBackend):
    def runner(self, graph: bytes, largest: tuple[int, ...], stream: Handle) -> Runner:
        return cached_engine(load_tensorrt(), graph, "raw", largest, self.gpu, stream)

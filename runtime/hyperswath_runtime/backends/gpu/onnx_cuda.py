"""The back end that runs Pixel Mode and Context Mode on ONNX Runtime's CUDA provider."""

from collections.abc import Mapping
from typing import Any

from hyperswath_runtime.backends.gpu.driver import Handle
from hyperswath_runtime.backends.gpu.graph_backend import GraphBackend, Runner, Tensor
from hyperswath_runtime.backends.onnx_session import open_cuda_session

DEVICE = "cuda"


class OnnxCudaBackend(GraphBackend):
    context_tile_side = 200

    def runner(self, graph: bytes, largest: tuple[int, ...], stream: Handle) -> Runner:
        return session_runner(open_cuda_session(graph, int(stream)))

    def context_session(self, graph: bytes) -> Any:
        return open_cuda_session(graph, shapes=True)


def session_runner(session: Any) -> Runner:
    """Return a function that starts the session on its CUDA stream and does not wait for it."""
    from onnxruntime import RunOptions  # imported late, after its telemetry has been turned off

    binding, options = session.io_binding(), RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def run(inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, tensor in tensors.items():
                bind(name, DEVICE, 0, tensor.kind, tensor.shape, tensor.address)
        session.run_with_iobinding(binding, options)

    return run

"""Building, caching and running FP32 engines with TensorRT 10.3 to 11 or TensorRT-RTX."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hyperswath_core.errors import BackendError
from hyperswath_core.files import atomic_path
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle
from hyperswath_runtime.backends.gpu.failures import as_backend_error
from hyperswath_runtime.backends.gpu.graph_backend import Tensor
from hyperswath_runtime.backends.gpu.requirements import TENSORRT_MODULES, how_to_install

log = logging.getLogger(__name__)

RTX = "tensorrt_rtx"
OLDEST_RELEASE = (10, 3)  # of TensorRT; TensorRT-RTX has its own numbers
# Without this limit the builder may take all of a Jetson's memory, which its CPU shares.
WORKSPACE_BYTES = 1 << 30


def load_tensorrt(names: Sequence[str] = TENSORRT_MODULES) -> Any:
    """Import and return the first of these modules that loads and is new enough."""
    reasons = []
    for name in filter(find_spec, names):
        try:
            return _import_recent(name)
        except BackendError as error:
            reasons.append(str(error))
    raise BackendError(" ".join(reasons) or how_to_install("tensorrt"))


def _import_recent(name: str) -> Any:
    with as_backend_error(f"{name} is installed but does not load"):
        trt = import_module(name)
        release = tuple(map(int, trt.__version__.split(".")[:2]))
    if name != RTX and release < OLDEST_RELEASE:
        raise BackendError(
            f"TensorRT {trt.__version__} is too old: {'.'.join(map(str, OLDEST_RELEASE))} or later "
            "is needed, which JetPack has from 6.1."
        )
    return trt


@as_backend_error("TensorRT cannot build an engine here")
def build_plan(
    trt: Any, graph: bytes, name: str, largest: tuple[int, ...], capability: int
) -> bytes:
    """Build a serialised engine whose input `name` takes from 1 to `largest[0]` rows.

    TensorRT builds for the GPU that is present. TensorRT-RTX needs no GPU, and builds for the
    compute capability `capability`.
    """
    builder = trt.Builder(_logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(graph):
        raise BackendError(f"TensorRT cannot read the graph: {parser.get_error(0).desc()}")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.clear_flag(trt.BuilderFlag.TF32)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    profile.set_shape(name, (1, *largest[1:]), largest, largest)
    config.add_optimization_profile(profile)
    if trt.__name__ == RTX:
        if (target := getattr(trt.ComputeCapability, f"SM{capability}", None)) is None:
            raise BackendError(f"TensorRT-RTX does not build for sm_{capability}; use TensorRT.")
        config.num_compute_capabilities = 1
        _check(config.set_compute_capability(target, 0), "choose the GPU")
    return bytes(_check(builder.build_serialized_network(network, config), "build the engine"))


class Engine:
    """A loaded engine with one execution context. Calling it starts a run on its CUDA stream."""

    @as_backend_error("TensorRT cannot start here")
    def __init__(self, trt: Any, plan: bytes, stream: Handle) -> None:
        self._runtime, self._stream = trt.Runtime(_logger(trt)), stream
        self._engine = _check(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._context = _check(self._engine.create_execution_context(), "start the engine")

    def __call__(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        for name, tensor in inputs.items():
            _check(self._context.set_input_shape(name, tensor.shape), "take the batch's shape")
        for name, tensor in (*inputs.items(), *outputs.items()):
            _check(self._context.set_tensor_address(name, tensor.address), "take a buffer")
        _check(self._context.execute_async_v3(int(self._stream)), "run the engine")


def cached_engine(
    trt: Any, graph: bytes, name: str, largest: tuple[int, ...], gpu: Gpu, stream: Handle
) -> Engine:
    """Load an engine from the disk cache, or build it and store it there.

    There is one engine for each graph (which holds the model), TensorRT version and kind of GPU.
    """
    facts = repr((largest, trt.__name__, trt.__version__, gpu.name, gpu.capability))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "hyperswath" / f"{hashlib.sha256(graph + facts.encode()).hexdigest()[:32]}.plan"
    try:
        return Engine(trt, path.read_bytes(), stream)
    except (OSError, BackendError):
        log.info("Building a TensorRT engine for the %s.", gpu.name)
    plan = build_plan(trt, graph, name, largest, gpu.capability)
    try:
        with atomic_path(path) as scratch:
            scratch.write_bytes(plan)
    except OSError as error:
        log.warning("The engine cannot be kept, so every start builds it again: %s.", error)
    return Engine(trt, plan, stream)


@cache
def _logger(trt: Any) -> Any:
    # TensorRT keeps using the first logger that it is given, so the cache keeps that one alive.
    return trt.Logger(trt.Logger.ERROR)


def _check(result: Any, task: str) -> Any:
    """Return `result`, or raise BackendError if it shows that the TensorRT call failed.

    On failure TensorRT logs the reason itself, and returns None or False.
    """
    if result is None or result is False:
        raise BackendError(f"TensorRT failed to {task}.")
    return result

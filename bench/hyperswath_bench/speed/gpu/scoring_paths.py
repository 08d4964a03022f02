"""The ways to score a batch that the GPU benchmark compares."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from hyperswath_train.networks.context import ContextNet
from hyperswath_train.networks.teacher import Teacher
from torch import Tensor

from hyperswath_bench.speed.workloads import random_model
from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_export.teacher_graph import export_teacher
from hyperswath_runtime.backends.choice import backend_class
from hyperswath_runtime.backends.gpu.backend import GpuBackend
from hyperswath_runtime.backends.gpu.driver import Handle, Work, first_gpu
from hyperswath_runtime.backends.gpu.graph_backend import Tensor as Buffer
from hyperswath_runtime.backends.gpu.onnx_cuda import session_runner
from hyperswath_runtime.backends.onnx_session import open_cuda_session
from hyperswath_runtime.detector import Detector
from hyperswath_train.networks.student import unfold
from hyperswath_train.recipes import BAG_SIDE, PAPER


@dataclass(frozen=True)
class ScoringPath:
    """One way to score a batch. `host_to_host` includes the copies to and from the GPU."""

    host_to_host: Callable[[], Array]
    # Returns a call that does the same work on data already on the GPU. None for a CPU path.
    on_gpu: Callable[[], Work] | None


def paper_model(bands: int) -> tuple[Model, ContextNet]:
    """Return a model and its Context Mode network, at the paper's size with random weights."""
    model = random_model(bands)
    torch.manual_seed(0)
    teacher, student = Teacher(bands, 1, PAPER), unfold(model.student)
    net = ContextNet(teacher, student, model.student.mean, np.eye(bands))
    tile = model.vectors["pixel"].inputs[: BAG_SIDE**2].reshape(BAG_SIDE, BAG_SIDE, bands)
    graph, vectors = export_teacher(net.eval().requires_grad_(False), tile, net.halo, net.stride)
    return replace(model, teacher=graph, vectors=model.vectors | {"context": vectors}), net


def pinned(array: Array) -> Array:
    """Return a copy of the array in pinned (page-locked) host memory."""
    copy = first_gpu().pinned(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def our_pixels(name: str, model: Model, calibration: Calibration, raw: Array) -> ScoringPath:
    """Return the Pixel Mode path of the named back end. `raw` must be in BIL memory order."""
    backend_type, (lines, samples, _) = backend_class(name), raw.shape

    def on_gpu() -> Work:
        backend = backend_type(model.student, calibration, 1)
        assert isinstance(backend, GpuBackend)
        layout = replace(backend.layout(raw.dtype, True), capacity=lines * samples)
        score = backend.scorer(layout, _stream())
        values = backend.gpu.upload(raw.transpose(0, 2, 1))
        scores = torch.empty(lines, samples, device="cuda")
        return lambda: score(int(values), scores.data_ptr(), lines, samples)

    detector = Detector(model, calibration, name)
    return ScoringPath(
        partial(detector.score, raw), on_gpu if issubclass(backend_type, GpuBackend) else None
    )


def our_context(name: str, model: Model, tile: Array) -> ScoringPath:
    """Return the Context Mode path of the named back end."""

    def on_gpu() -> Work:
        run = session_runner(open_cuda_session(model.teacher.graph, int(_stream()), shapes=True))
        values, scores = first_gpu().upload(tile), torch.empty(*tile.shape[:2], 1, device="cuda")
        return lambda: run(
            {"tile": Buffer(int(values), tile.shape)},
            {"score": Buffer(scores.data_ptr(), tuple(scores.shape))},
        )

    detector = Detector(model, None, name)
    return ScoringPath(partial(detector.context, tile), on_gpu if name == "onnx-cuda" else None)


def torch_pixels(graphed: bool, model: Model, calibration: Calibration, raw: Array) -> ScoringPath:
    """Return the Pixel Mode path in torch, replayed as a CUDA graph if `graphed` is set.

    Calibration is a single operator. Unlike our back ends, this path does not test whether each
    pixel is valid.
    """
    student = model.student
    gain, offset = calibration.affine(student.used)
    scale, shift = (torch.tensor(x).float().cuda() for x in (gain, offset - student.mean))
    net, centred = unfold(student).cuda(), torch.empty(raw.shape, device="cuda")

    def score(counts: Tensor) -> Tensor:
        scores: Tensor = net(torch.addcmul(shift, counts.transpose(1, 2), scale, out=centred))
        return scores

    # torch cannot multiply uint16, and 12-bit counts read the same as int16.
    return _torch_path(graphed, score, raw.transpose(0, 2, 1).view(np.int16))


def torch_context(graphed: bool, net: ContextNet, tile: Array) -> ScoringPath:
    """Return the Context Mode path in torch, replayed as a CUDA graph if `graphed` is set."""
    net = deepcopy(net).cuda()

    def score(values: Tensor) -> Tensor:
        with torch.device("cuda"):  # for the indices that the network makes
            scores: Tensor = net(values)
        return scores

    return _torch_path(graphed, score, tile)


def _torch_path(graphed: bool, score: Callable[[Tensor], Tensor], data: Array) -> ScoringPath:
    host, stream = torch.from_numpy(data), torch.cuda.current_stream()
    device_input = host.cuda()
    host_output = score(device_input).cpu().pin_memory()
    scores = host_output.numpy()

    def round_trip() -> None:
        host_output.copy_(score(device_input.copy_(host, non_blocking=True)), non_blocking=True)

    def prepared(work: Work) -> Work:
        if not graphed:
            return work
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            work()
        return graph.replay

    trip = prepared(round_trip)

    def host_to_host() -> Array:
        trip()
        stream.synchronize()
        return scores

    return ScoringPath(host_to_host, lambda: prepared(lambda: score(device_input)))


def _stream() -> Handle:
    return Handle(torch.cuda.current_stream().cuda_stream)

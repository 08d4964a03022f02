"""The ways to score a batch that the GPU benchmark compares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear

from hyperswath_core.arrays import Array
from hyperswath_core.model.model import Model
from hyperswath_core.model.student import NORM_EPSILON, Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.choice import backend_class
from hyperswath_runtime.backends.gpu.backend import GpuBackend
from hyperswath_runtime.backends.gpu.driver import Handle, Work
from hyperswath_runtime.detector import Detector


@dataclass(frozen=True)
class ScoringPath:
    """One way to score a batch. `host_to_host` includes the copies to and from the GPU."""

    host_to_host: Callable[[], Array]
    # Returns a call that does the same work on data already on the GPU, if there is one.
    on_gpu: Callable[[], Work] | None


def our_pixels(name: str, model: Model, calibration: Calibration, raw: Array) -> ScoringPath:
    """Return the Pixel Mode path of the named back end. `raw` must be in BIL memory order."""
    backend_type, (lines, samples, _) = backend_class(name), raw.shape

    def on_gpu() -> Work:
        backend = backend_type(model.student, calibration, 1)
        assert isinstance(backend, GpuBackend)
        layout = replace(backend.layout(raw.dtype, True), capacity=lines * samples)
        score = backend.scorer(layout, _stream())
        values = backend.gpu.upload(raw.transpose(0, 2, 1))
        scores = torch.empty(lines, samples, model.student.classes, device="cuda")
        return lambda: score(int(values), scores.data_ptr(), lines, samples)

    detector = Detector(model, calibration, name)
    return ScoringPath(
        partial(detector.score, raw), on_gpu if issubclass(backend_type, GpuBackend) else None
    )


def our_context(model: Model, calibration: Calibration, raw: Array) -> ScoringPath:
    return ScoringPath(partial(Detector(model, calibration, "numba").context, raw), None)


def torch_pixels(graphed: bool, model: Model, calibration: Calibration, raw: Array) -> ScoringPath:
    """Return the Pixel Mode path in torch, replayed as a CUDA graph if `graphed` is set.

    Calibration is a single operator. Unlike our back ends, this path does not test whether each
    pixel is valid.
    """
    score = torch_scorer(model.student, calibration, raw.shape[:2], "cuda")
    # torch cannot multiply uint16, and 12-bit counts read the same as int16.
    return _torch_path(graphed, score, raw.transpose(0, 2, 1).view(np.int16))


def torch_scorer(
    student: Student, calibration: Calibration, shape: tuple[int, ...], device: str
) -> Callable[[Tensor], Tensor]:
    """Return a function from (lines, bands, samples) counts to scores, in plain torch."""
    gain, offset = calibration.affine(student.used)
    arrays = vars(student) | {"scale": gain, "offset": offset - student.mean}
    w = {name: torch.tensor(x, dtype=torch.float32, device=device) for name, x in arrays.items()}
    used = torch.tensor(student.used, device=device)
    centred = torch.empty(*shape, len(used), device=device)

    def score(counts: Tensor) -> Tensor:
        counts = counts if len(used) == student.bands else counts[:, used]
        torch.addcmul(w["offset"], counts.transpose(1, 2), w["scale"], out=centred)
        hidden = linear(centred, w["weight1"], w["bias1"])
        hidden = gelu(layer_norm(hidden, hidden.shape[-1:], w["gain"], w["shift"], NORM_EPSILON))
        return linear(gelu(linear(hidden, w["weight2"], w["bias2"])), w["weight3"], w["bias3"])

    return score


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

"""The Numba back end: hands lines to the kernel, on several threads."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import BATCH_PIXELS, Backend
from hyperswath_runtime.backends.cpu.lines_kernel import JOB, score_lines, scratch_size
from hyperswath_runtime.backends.cpu.packing import Network, address
from hyperswath_runtime.backends.cpu.spectrum_kernel import score_spectrum
from hyperswath_runtime.simd.memory import KINDS

PIXELS_PER_THREAD = 512  # fewer are done before another thread wakes
FLOAT32 = np.dtype(np.float32)


class NumbaBackend(Backend):
    def __init__(self, student: Student, calibration: Calibration, threads: int) -> None:
        super().__init__(student, calibration, threads)
        self._network = Network(student, calibration)
        self._classes = student.classes
        self._scratch_size = scratch_size(student.bands, len(student.bias1), len(student.bias2))
        self._limits = {kind: calibration.limits(kind) for kind in KINDS if kind.isnative}
        self._local = threading.local()
        self._pool = ThreadPoolExecutor(max(1, threads - 1), "hyperswath-kernel")

    def score(self, parts: Sequence[Array]) -> Array:
        if self.calibration.samples or len(parts) > 1:
            return self._score(parts)
        # Without references a pixel's place does not matter, so lines can follow the memory order.
        (cube,) = parts
        turned = cube.transpose(1, 0, 2)
        if _readable(turned) and (cube.shape[1] == 1 or not _readable(cube)) and len(cube) > 1:
            return np.ascontiguousarray(self._score_joined(turned).transpose(1, 0, 2))
        return self._score_joined(cube)

    def _score_joined(self, cube: Array) -> Array:
        """As one line if they follow on in memory, since the end of each leaves lanes empty."""
        lines, samples, bands = cube.shape
        if _readable(cube) and cube.strides[0] == samples * cube.strides[1]:
            return self._score([cube.reshape(1, -1, bands)]).reshape(lines, samples, -1)
        return self._score([cube])

    def _score(self, parts: Sequence[Array]) -> Array:
        lines, samples = sum(map(len, parts)), parts[0].shape[1]
        scores = np.empty((lines, samples, self._classes), FLOAT32)
        limits = self.calibration.limits(parts[0].dtype)
        if _readable(parts[0]) and len({part.strides[1:] for part in parts}) == 1:
            self._run(parts, limits, scores)
            return scores
        first = 0
        for part in parts:
            for span in spans(len(part), max(1, BATCH_PIXELS // samples)):
                with np.errstate(over="ignore"):
                    copy = part[span].astype(FLOAT32)
                copy = copy if _readable(copy) else np.array(copy, order="C")
                self._run([copy], limits, scores[first + span.start :])
            first += len(part)
        return scores

    def score_spectrum(self, spectrum: Array) -> Array:
        limits = self._limits.get(spectrum.dtype)
        if limits is None:
            return super().score_spectrum(spectrum)
        scores = np.empty(self._classes, FLOAT32)
        score_spectrum(self._network.address, spectrum, limits[0], limits[1], scores)
        return scores

    def _run(self, parts: Sequence[Array], limits: tuple[float, float], scores: Array) -> None:
        starts = np.concatenate([address(p) + p.strides[0] * np.arange(len(p)) for p in parts])
        first = parts[0]
        sizes = (address(starts), len(starts), first.shape[1], address(scores))
        layout = (KINDS.index(first.dtype), first.itemsize, *_strides(first))
        job = np.array((0, *sizes, *layout, *limits), JOB)
        extra = min(self.threads, len(starts) * first.shape[1] // PIXELS_PER_THREAD) - 1
        # Each thread holds what the job points to, in case this one is interrupted.
        helpers = [self._pool.submit(self._work, job, starts, parts, scores) for _ in range(extra)]
        self._work(job)
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def _work(self, job: Array, *held: Any) -> None:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = np.zeros(self._scratch_size, FLOAT32)
        score_lines(self._network.address, address(job), self._local.scratch)


def _strides(lines: Array) -> tuple[int, int]:
    """From sample to sample and from band to band; an axis of one counts as contiguous."""
    _, samples, bands = lines.shape
    return (
        lines.strides[1] if samples > 1 else lines.itemsize,
        lines.strides[2] if bands > 1 else lines.itemsize,
    )


def _readable(lines: Array) -> bool:
    return lines.dtype in KINDS and lines.itemsize in _strides(lines)

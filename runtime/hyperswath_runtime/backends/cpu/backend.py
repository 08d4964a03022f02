"""The Numba back end, which hands lines to the compiled kernel on several threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from hyperswath_core.arrays import Array, spans
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import BATCH_PIXELS, Backend
from hyperswath_runtime.backends.cpu.candidates import CandidateList
from hyperswath_runtime.backends.cpu.lines_kernel import score_lines, scratch_size
from hyperswath_runtime.backends.cpu.packing import Network, packed_affine
from hyperswath_runtime.backends.cpu.picking import PixelPicker
from hyperswath_runtime.backends.cpu.spectrum_kernel import score_spectrum
from hyperswath_runtime.backends.cpu.tiles import JOB
from hyperswath_runtime.simd.arrays import address, line_addresses
from hyperswath_runtime.simd.memory import STORED_DTYPES

PIXELS_PER_THREAD = 512  # scoring fewer pixels takes less time than waking another thread
FLOAT32 = np.dtype(np.float32)


class NumbaBackend(Backend):
    def __init__(self, student: Student, calibration: Calibration, threads: int) -> None:
        super().__init__(student, calibration, threads)
        self._affine = packed_affine(calibration, student.used)
        self._network = Network(student, self._affine)
        self._classes = student.classes
        self._scratch_size = scratch_size(student.bands, len(student.bias1), len(student.bias2))
        self._limits = {kind: calibration.limits(kind) for kind in STORED_DTYPES if kind.isnative}
        self._local = threading.local()
        self._pool = ThreadPoolExecutor(max(1, threads - 1), "hyperswath-kernel")

    def score(self, parts: Sequence[Array], gains: Array | None = None) -> Array:
        network = self._network if gains is None else self._network_with(gains)
        if self.calibration.samples or len(parts) > 1:
            return self._score(network, parts)
        # Without dark and white references, calibration is the same at every sample. So lines and
        # samples may be swapped if that suits the memory order.
        (cube,) = parts
        transposed = cube.transpose(1, 0, 2)
        if (
            _kernel_can_read(transposed)
            and (cube.shape[1] == 1 or not _kernel_can_read(cube))
            and len(cube) > 1
        ):
            return np.ascontiguousarray(self._score_joined(network, transposed).transpose(1, 0, 2))
        return self._score_joined(network, cube)

    def score_and_pick(
        self, parts: Sequence[Array], gains: Array | None, gate: Array, picker: PixelPicker
    ) -> tuple[Array, tuple[Array, Array] | None]:
        """Return the scores, and what `CandidateList.found` does for this gate.

        That is None too if the kernel cannot read the parts where they are.
        """
        if not _reads_in_place(parts) or parts[0].shape[1] == 1:
            return self.score(parts, gains), None
        network = self._network if gains is None else self._network_with(gains)
        kept = CandidateList(gate, picker, sum(map(len, parts)) * parts[0].shape[1])
        if self.calibration.samples or len(parts) > 1:
            scores = self._score(network, parts, kept)
        else:
            scores = self._score_joined(network, parts[0], kept)
        return scores, kept.found(len(self.student.used))

    def _network_with(self, gains: Array) -> Network:
        """Return the network for these gains. Each thread keeps the last one that it used."""
        if getattr(self._local, "gains", None) is not gains:
            self._local.network = Network(self.student.with_gains(gains), self._affine)
            self._local.gains = gains
        network: Network = self._local.network
        return network

    def _score_joined(
        self, network: Network, cube: Array, kept: CandidateList | None = None
    ) -> Array:
        """Score the cube as one long line if its lines follow one another in memory.

        This is faster because the end of each line leaves some SIMD lanes empty.
        """
        lines, samples, bands = cube.shape
        if _kernel_can_read(cube) and cube.strides[0] == samples * cube.strides[1]:
            return self._score(network, [cube.reshape(1, -1, bands)], kept).reshape(
                lines, samples, -1
            )
        return self._score(network, [cube], kept)

    def _score(
        self, network: Network, parts: Sequence[Array], kept: CandidateList | None = None
    ) -> Array:
        """Score the parts where they are if the kernel can read them, or else as float32 copies."""
        lines, samples = sum(map(len, parts)), parts[0].shape[1]
        scores = np.empty((lines, samples, self._classes), FLOAT32)
        limits = self.calibration.limits(parts[0].dtype)
        if _reads_in_place(parts):
            self._run(network, parts, limits, scores, kept)
            return scores
        first = 0
        for part in parts:
            for span in spans(len(part), max(1, BATCH_PIXELS // samples)):
                with np.errstate(over="ignore"):
                    copy = part[span].astype(FLOAT32)
                copy = copy if _kernel_can_read(copy) else np.array(copy, order="C")
                self._run(network, [copy], limits, scores[first + span.start :])
            first += len(part)
        return scores

    def score_spectrum(self, spectrum: Array) -> Array:
        limits = self._limits.get(spectrum.dtype)
        if limits is None:
            return super().score_spectrum(spectrum)
        scores = np.empty(self._classes, FLOAT32)
        score_spectrum(self._network.address, spectrum, limits[0], limits[1], scores)
        return scores

    def _run(
        self,
        network: Network,
        parts: Sequence[Array],
        limits: tuple[float, float],
        scores: Array,
        kept: CandidateList | None = None,
    ) -> None:
        """Describe the parts in a JOB record, and run the kernel on it with one or more threads."""
        starts, first = line_addresses(parts), parts[0]
        sizes = (address(starts), len(starts), first.shape[1], address(scores))
        layout = (STORED_DTYPES.index(first.dtype), first.itemsize, *_strides(first))
        job = np.array((0, *sizes, address(kept.record) if kept else 0, *layout, *limits), JOB)
        helper_count = min(self.threads, len(starts) * first.shape[1] // PIXELS_PER_THREAD) - 1
        # The job holds only raw addresses. Each helper thread also gets the arrays behind them,
        # which keeps those alive if this thread is interrupted.
        helpers = [
            self._pool.submit(self._work, network, job, starts, parts, scores, kept)
            for _ in range(helper_count)
        ]
        self._work(network, job)
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def _work(self, network: Network, job: Array, *keep_alive: Any) -> None:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = np.zeros(self._scratch_size, FLOAT32)
        score_lines(network.address, address(job), self._local.scratch)


def spectra_scorer(student: Student) -> Callable[[Array], Array]:
    """Return a function that scores calibrated (lines, samples, used bands) on one thread."""
    backend = NumbaBackend(student.for_used_bands(), Calibration(), 1)
    return lambda spectra: backend.score([spectra])


def _strides(lines: Array) -> tuple[int, int]:
    """Return the sample stride and the band stride. An axis of length 1 counts as contiguous."""
    _, samples, bands = lines.shape
    return (
        lines.strides[1] if samples > 1 else lines.itemsize,
        lines.strides[2] if bands > 1 else lines.itemsize,
    )


def _reads_in_place(parts: Sequence[Array]) -> bool:
    return _kernel_can_read(parts[0]) and len({part.strides[1:] for part in parts}) == 1


def _kernel_can_read(lines: Array) -> bool:
    """Return whether the kernel supports the type, and the samples or the bands are contiguous."""
    return lines.dtype in STORED_DTYPES and lines.itemsize in _strides(lines)

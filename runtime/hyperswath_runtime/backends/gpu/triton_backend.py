"""The Triton back end. We launch its compiled kernel ourselves, so it needs no torch."""

from collections.abc import Callable, Sequence
from ctypes import c_float, c_int, c_uint64
from threading import Lock
from typing import Any

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.interpreter import InterpretedFunction, TensorHandle

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import input_affine
from hyperswath_runtime.backends.gpu.backend import ROW_MULTIPLE, GpuBackend
from hyperswath_runtime.backends.gpu.driver import Gpu, Handle
from hyperswath_runtime.backends.gpu.failures import as_backend_error
from hyperswath_runtime.backends.gpu.gpu_queue import FLOATS, BatchLayout, BatchScorer
from hyperswath_runtime.backends.gpu.host_device import HostDevice
from hyperswath_runtime.backends.gpu.triton_kernel import DEPTH, score_tile

INTERPRETED = isinstance(score_tile, InterpretedFunction)  # set by TRITON_INTERPRET=1
# TILE is the pixels per program, and CHUNK the bands that are read at a time. The interpreter takes
# the same time for a tile of any size, so it gets large tiles.
TILE, CHUNK, WARPS, STAGES = 512 if INTERPRETED else 16, ROW_MULTIPLE, 2, 3
REGISTERS = 168  # without this setting, ptxas spills a few registers to fit more programs
WARP_THREADS = 32
# The limits on one batch. With much smaller batches, threads would mostly wait for the GIL.
BATCH_BYTES, MOST_BATCH_PIXELS = 4 << 20, 20_000
_interpreter_lock = Lock()  # the interpreter keeps the current program's id in a global

Launch = Callable[[int, Sequence[Any], Handle], None]


class TritonBackend(GpuBackend):
    replayable = True
    most_threads = 8

    def __init__(
        self, student: Student, calibration: Calibration, threads: int, gpu: Gpu | None = None
    ) -> None:
        super().__init__(
            student, calibration, threads, gpu or (HostDevice() if INTERPRETED else None)
        )
        self._arrays = [self.gains_memory, *map(self.gpu.upload, _packed(student, calibration))]
        self._launches: dict[BatchLayout, Launch] = {}

    def layout(self, dtype: np.dtype[Any], bil: bool) -> BatchLayout:
        stored = dtype if dtype.itemsize <= FLOATS.itemsize else FLOATS
        fit = min(BATCH_BYTES // (self.student.bands * stored.itemsize), MOST_BATCH_PIXELS)
        capacity = max(fit, self.calibration.samples or 1)
        return BatchLayout(stored, bil, capacity, *self.calibration.limits(dtype))

    def scorer(self, layout: BatchLayout, stream: Handle) -> BatchScorer:
        constants = kernel_constants(self.student, self.calibration, layout)
        if layout not in self._launches:
            self._launches[layout] = (
                _interpreter_launcher if INTERPRETED else self._compile_and_load
            )(layout, constants)
        launch = self._launches[layout]
        row = (constants["padded"] + constants["wide"]) * FLOATS.itemsize
        memory = [self.gpu.allocate((layout.capacity + TILE) * row), *self._arrays]
        limits = c_float(layout.saturation), c_float(layout.ignore)

        def score(raw: int, scores: int, lines: int, samples: int) -> None:
            sizes = c_int(lines * samples), c_int(samples)
            arguments = [c_uint64(raw), c_uint64(scores), *memory, *sizes, *limits]
            launch(-(-lines * samples // TILE), arguments, stream)

        return score

    def _compile_and_load(self, layout: BatchLayout, constants: dict[str, int]) -> Launch:
        with as_backend_error(f"Triton cannot compile for {self.gpu.name}"):
            kernel = compile_kernel(layout, constants, self.gpu.capability)
        threads, shared = WARPS * WARP_THREADS, kernel.metadata.shared
        launch = self.gpu.load(kernel.asm["cubin"], kernel.name, threads, shared)
        unused = [c_uint64(), c_uint64()]  # Triton adds pointers to two scratch areas of its own
        return lambda blocks, arguments, stream: launch(blocks, [*arguments, *unused], stream)


def kernel_constants(
    student: Student, calibration: Calibration, layout: BatchLayout
) -> dict[str, int]:
    """Return the compile-time arguments of `score_tile`."""
    return {
        "bil": layout.bil,
        "swapped": not layout.dtype.isnative,
        "references": calibration.samples is not None,
        "bands": student.bands,
        "inputs": len(student.used),
        "units": len(student.bias1),
        "classes": student.classes,
        "heads": triton.next_power_of_2(student.classes),
        "tile": TILE,
        "chunk": CHUNK,
    } | dict(zip(("padded", "wide", "narrow"), _padded_sizes(student), strict=True))


def compile_kernel(layout: BatchLayout, constants: dict[str, int], capability: int) -> Any:
    """Compile `score_tile` for a compute capability, which needs no GPU.

    Triton caches the result on disk.
    """
    types = _argument_types(layout)
    signature = dict(zip(score_tile.arg_names, types, strict=False))
    signature |= dict.fromkeys(score_tile.arg_names[len(types) :], "constexpr")
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if "*" in kind}
    return triton.compile(
        ASTSource(score_tile, signature, constants, aligned),
        GPUTarget("cuda", capability, WARP_THREADS),
        {"num_warps": WARPS, "num_stages": STAGES, "maxnreg": REGISTERS},
    )


def _interpreter_launcher(layout: BatchLayout, constants: dict[str, int]) -> Launch:
    def typed(argument: Any, kind: str) -> Any:
        if "*" not in kind:
            return argument.value
        pointer = triton.language.str_to_ty(kind, None)
        address = np.array([argument.value], np.uint64)
        return triton.language.tensor(TensorHandle(address, pointer), pointer)

    def launch(blocks: int, arguments: Sequence[Any], stream: Handle) -> None:
        with _interpreter_lock, np.errstate(all="ignore"):
            score_tile[(blocks,)](*map(typed, arguments, _argument_types(layout)), **constants)

    return launch


def _argument_types(layout: BatchLayout) -> list[str]:
    raw = f"*{layout.dtype.kind.replace('f', 'fp')}{8 * layout.dtype.itemsize}"
    return [raw, *["*fp32"] * 3, "*i32", *["*fp32"] * 5, "i32", "i32", "fp32", "fp32"]


def _padded_sizes(student: Student) -> tuple[int, int, int]:
    """Return the padded numbers of inputs, first-layer units and second-layer units."""
    wide, narrow = (
        triton.next_power_of_2(max(len(bias), DEPTH.value))
        for bias in (student.bias1, student.bias2)
    )
    return -(-len(student.used) // CHUNK) * CHUNK, wide, narrow


def _packed(student: Student, calibration: Calibration) -> list[Array]:
    """Return the arrays for the arguments of `score_tile` from `used` to `layer3`.

    The weights of the padding are zero, so it adds nothing to the scores.
    """
    padded, wide, narrow = _padded_sizes(student)
    affine = np.stack(input_affine(student, calibration), 1)
    first = np.vstack([student.bias1, student.weight1.T]).astype(np.float64)
    return [
        np.pad(student.used, (0, padded - len(student.used)), "edge").astype(np.int32),
        _zero_padded(affine, (len(affine), 2, padded)),
        _zero_padded(first - first.mean(1, keepdims=True), (1 + padded, wide)),
        _zero_padded(np.stack([student.gain, student.shift]), (2, wide)),
        _zero_padded(np.vstack([student.bias2, student.weight2.T]), (1 + wide, narrow)),
        _zero_padded(
            np.column_stack([student.bias3, student.weight3]), (student.classes, 1 + narrow)
        ),
    ]


def _zero_padded(array: Array, shape: tuple[int, ...]) -> Array:
    whole = np.zeros(shape, np.float32)
    whole[tuple(map(slice, array.shape))] = array
    return whole

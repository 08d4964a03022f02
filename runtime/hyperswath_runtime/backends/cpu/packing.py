"""Packing the student's weights and the calibration in the order that the kernels read them."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.backends.base import input_affine
from hyperswath_runtime.simd.machine import LANES, OUTPUTS
from hyperswath_runtime.simd.memory import viewer

SPECTRUM_PARTS = 4
SPECTRUM_OUTPUTS = SPECTRUM_PARTS * LANES  # units that the one-spectrum kernel sums at once

# A kernel takes the address of this one record instead of many arrays, because Numba needs 0.1 us
# to check each array argument. The first row of fields holds sizes: `wide` and `narrow` count the
# units of the two hidden layers, and `column_step` is the number of floats in `affine` for each
# LANES samples, or 0 if all samples share one calibration. The other fields are array addresses.
# `tile1` and `tile2` are the hidden layers packed for the lines kernel, and `spectrum1` and
# `spectrum2` are the same layers packed for the spectrum kernel.
NETWORK = np.dtype(
    [(size, "i8") for size in ("bands", "inputs", "wide", "narrow", "classes", "column_step")]
    + [(array, "i8") for array in ("used", "affine", "mean", "gain", "shift", "layer3")]
    + [(array, "i8") for array in ("tile1", "tile2", "spectrum1", "spectrum2")]
)
network_at = viewer(NETWORK)


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class Network:
    """The packed arrays and their NETWORK record. `address` is valid while this object lives."""

    def __init__(
        self, student: Student, calibration: Calibration, gains: Array | None = None
    ) -> None:
        self.gains = gains
        first = np.column_stack([student.bias1, student.weight1]).astype(np.float64)
        first -= first.mean(0)  # folds LayerNorm's subtraction of the mean into the weights
        second = np.column_stack([student.bias2, student.weight2])
        floats = {
            "affine": _affine(student, calibration, gains),
            "mean": _padded(student.mean, LANES),
            "gain": _padded(student.gain, SPECTRUM_OUTPUTS),
            "shift": _padded(student.shift, SPECTRUM_OUTPUTS),
            "layer3": np.column_stack([student.bias3, student.weight3]),
            "tile1": _blocks(first, OUTPUTS),
            "tile2": _blocks(second, OUTPUTS),
            "spectrum1": _blocks(first, SPECTRUM_OUTPUTS),
            "spectrum2": _blocks(second, SPECTRUM_OUTPUTS),
        }
        self._arrays = {name: _aligned(array) for name, array in floats.items()}
        self._arrays["used"] = np.array(student.used, np.int64)
        values = {name: address(array) for name, array in self._arrays.items()} | {
            "bands": student.bands,
            "inputs": len(student.used),
            "wide": len(first),
            "narrow": len(second),
            "classes": student.classes,
            "column_step": floats["affine"][0].size if calibration.samples else 0,
        }
        self._record = np.array(tuple(values[name] for name in NETWORK.names or ()), NETWORK)
        self.address = address(self._record)


def _affine(student: Student, calibration: Calibration, gains: Array | None) -> Array:
    """Pack the gains and offsets of `input_affine`.

    The shape is (groups of LANES samples, used bands, 2, LANES). The gain comes before the offset.
    """
    pairs = np.stack(input_affine(student, calibration, gains), axis=-1, dtype=np.float32)
    pairs = _padded(pairs, LANES) if calibration.samples else pairs.repeat(LANES, 0)
    return pairs.reshape(-1, LANES, *pairs.shape[1:]).transpose(0, 2, 3, 1)


def _blocks(layer: Array, outputs: int) -> Array:
    """Split a layer into blocks of `outputs` units, as (blocks, bias then inputs, outputs)."""
    return _padded(layer, outputs).reshape(-1, outputs, layer.shape[1]).transpose(0, 2, 1)


def _padded(array: Array, multiple: int) -> Array:
    return np.pad(array, [(0, -len(array) % multiple)] + [(0, 0)] * (array.ndim - 1))


def _aligned(array: Array) -> Array:
    """Return a flat float32 copy that starts on a cache line."""
    room = np.empty(array.size + 16, np.float32)
    start = -address(room) % 64 // 4
    room[start : start + array.size] = array.ravel()
    return room[start : start + array.size]

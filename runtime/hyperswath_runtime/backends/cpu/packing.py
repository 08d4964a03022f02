"""Packing the student's weights and the calibration in the order that the kernels read them."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import Student
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.simd.arrays import address, aligned_floats, with_zero_rows
from hyperswath_runtime.simd.dense import in_blocks
from hyperswath_runtime.simd.machine import LANES, TILE
from hyperswath_runtime.simd.memory import viewer

SPECTRUM_PARTS = 4
SPECTRUM_OUTPUTS = SPECTRUM_PARTS * LANES  # units that the one-spectrum kernel sums at once

# A kernel takes the address of this one record instead of many arrays, because Numba needs 0.1 us
# to check each array argument. The first row of fields holds sizes: `wide` and `narrow` count the
# units of the two hidden layers, and `column_step` is the number of floats in `affine` for each
# TILE samples, or 0 if all samples share one calibration. The other fields are array addresses.
# `tile1` and `tile2` are the hidden layers packed for the lines kernel, and `spectrum1` and
# `spectrum2` are the same layers packed for the spectrum kernel.
NETWORK = np.dtype(
    [(size, "i8") for size in ("bands", "inputs", "wide", "narrow", "classes", "column_step")]
    + [(array, "i8") for array in ("used", "affine", "mean", "gain", "shift", "layer3")]
    + [(array, "i8") for array in ("tile1", "tile2", "spectrum1", "spectrum2")]
)
network_at = viewer(NETWORK)


class Network:
    """The packed arrays and their NETWORK record. `address` is valid while this object lives."""

    def __init__(self, student: Student, affine: Array) -> None:
        """`affine` comes from `packed_affine`, and networks may share it."""
        first = np.column_stack([student.bias1, student.weight1]).astype(np.float64)
        first -= first.mean(0)  # folds LayerNorm's subtraction of the mean into the weights
        second = np.column_stack([student.bias2, student.weight2])
        floats = {
            "mean": with_zero_rows(student.mean, LANES),
            "gain": with_zero_rows(student.gain, SPECTRUM_OUTPUTS),
            "shift": with_zero_rows(student.shift, SPECTRUM_OUTPUTS),
            "layer3": np.column_stack([student.bias3, student.weight3]),
            "tile1": in_blocks(first),
            "tile2": in_blocks(second),
            "spectrum1": in_blocks(first, SPECTRUM_OUTPUTS),
            "spectrum2": in_blocks(second, SPECTRUM_OUTPUTS),
        }
        self._arrays = {name: aligned_floats(array) for name, array in floats.items()}
        self._arrays["affine"] = affine
        self._arrays["used"] = np.array(student.used, np.int64)
        values = {name: address(array) for name, array in self._arrays.items()} | {
            "bands": student.bands,
            "inputs": len(student.used),
            "wide": len(first),
            "narrow": len(second),
            "classes": student.classes,
            "column_step": affine[0].size if len(affine) > 1 else 0,
        }
        self._record = np.array(tuple(values[name] for name in NETWORK.names or ()), NETWORK)
        self.address = address(self._record)


def packed_affine(calibration: Calibration, used: Array) -> Array:
    """Pack the gains and offsets of `Calibration.affine`.

    The shape is (groups of TILE samples, used bands, 2, TILE). The gain comes before the offset.
    """
    pairs = np.stack(calibration.affine(used), axis=-1, dtype=np.float32)
    pairs = with_zero_rows(pairs, TILE) if calibration.samples else pairs.repeat(TILE, 0)
    return aligned_floats(pairs.reshape(-1, TILE, *pairs.shape[1:]).transpose(0, 2, 3, 1))

"""Picking the pixels that score over a gate, while the kernel still has them in the cache."""

from typing import Any

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.cpu.picking import PixelPicker, pick_pixel
from hyperswath_runtime.simd.arrays import address
from hyperswath_runtime.simd.jit import inlined
from hyperswath_runtime.simd.memory import Pointer, fetch_add, floats_at, longs_at, viewer

MOST_SHARE = 1 / 16  # of the pixels. If more are candidates, none is kept.

# `count` is the first field, so the record's address is also the counter's. `row_bytes` is the size
# of one spectrum, and the fields from `gate` on are addresses.
CANDIDATES = np.dtype(
    [(size, "i8") for size in ("count", "room", "row_bytes", "sample_stride")]
    + [(array, "i8") for array in ("gate", "affine", "pixels", "spectra")]
)
_candidates_at = viewer(CANDIDATES)


class CandidateList:
    """Receives the pixels of one job that score over `gate` in any class, in no fixed order."""

    def __init__(self, gate: Array, picker: PixelPicker, pixels: int) -> None:
        room = int(MOST_SHARE * pixels)
        self._gate, self._picker = np.ascontiguousarray(gate, np.float32), picker
        self._pixels = np.empty(room, np.int64)
        self._spectra = np.empty((room, picker.affine.shape[2]), np.float32)
        arrays = self._gate, picker.affine, self._pixels, self._spectra
        sizes = 0, room, picker.affine.strides[1], picker.sample_stride
        self.record = np.array((*sizes, *map(address, arrays)), CANDIDATES)

    def found(self, bands: int) -> tuple[Array, Array] | None:
        """Return the flat indices and the calibrated spectra, or None if there were too many."""
        if (count := self.record.item()[0]) > len(self._pixels):
            return None
        return self._pixels[:count], self._spectra[:count, :bands]


@inlined
def gate_of(job: Any, label: int) -> float:
    """Return the score over which a pixel is a candidate for this class."""
    if not job.candidates:
        return np.inf
    gate: float = floats_at(_candidates_at(job.candidates).gate)[label]
    return gate


@inlined
def keep_candidates(
    net: Any, job: Any, tile: tuple[int, int, int, int], flags: Pointer, scratch: int
) -> None:
    """Add a tile's candidates to the job's list.

    `tile` holds its first pixel's flat index, sample and address, and its number of pixels.
    `flags` is nonzero at a candidate.
    """
    kept, (pixel, sample, start, count) = _candidates_at(job.candidates), tile
    stored = job.kind, job.itemsize, job.band_stride, job.saturation, job.ignore
    for lane in range(count if kept.count <= kept.room else 0):
        place = fetch_add(longs_at(job.candidates), 1) if flags[lane] else kept.room
        if place < kept.room:
            longs_at(kept.pixels)[place] = pixel + lane
            pair, to = (
                kept.affine + (sample + lane) * kept.sample_stride,
                kept.spectra + place * kept.row_bytes,
            )
            pick_pixel(
                start + lane * job.sample_stride,
                stored,
                longs_at(net.used),
                net.inputs,
                pair,
                scratch,
                to,
            )

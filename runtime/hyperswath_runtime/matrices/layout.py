"""The kernels' layout of a tile: float64 spectra one after another, with bands in the SIMD lanes.

Float32 is not precise enough. Only the ridge on its diagonal keeps a window's covariance from being
singular, so a rounding error of 1e-7 grows to over 1e-4 in the energy.
"""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.simd.arrays import aligned, aligned_floats
from hyperswath_runtime.simd.jit import kernel
from hyperswath_runtime.simd.machine import RUN

FLOAT_RUN = 2 * RUN  # float32 values in two registers
SLACK = 32  # zero pixels after a tile, because the kernels read whole blocks


def padded(bands: int, multiple: int = RUN) -> int:
    return -(-bands // multiple) * multiple


def lay_out(values: Array, down: Array, across: Array, origin: Array) -> tuple[Array, Array]:
    """Return `values[down][:, across] - origin` in the kernels' layout, and a validity map.

    The spectra are (pixels + SLACK, padded bands). The map is 1 at a valid pixel. At an invalid
    pixel both the map and the spectrum are 0.
    """
    count = len(down) * len(across)
    spectra, valid = aligned(count + SLACK, padded(len(origin))), np.zeros(count + SLACK)
    _copy(values, down, across, origin, spectra, valid)
    spectra[count:] = 0
    return spectra, valid[:count].reshape(len(down), len(across))


def lay_out_rows(rows: Array, origin: Array) -> tuple[Array, Array]:
    """Return what `lay_out` does for (pixels, bands), taken as one line."""
    line = np.ascontiguousarray(rows, np.float32)[None]
    return lay_out(line, np.arange(1), np.arange(len(rows)), origin)


def as_panels(rows: Array) -> Array:
    """Lay out the transpose of (outputs, bands) as float32 (panels, padded bands, FLOAT_RUN)."""
    whole = np.zeros([padded(size, FLOAT_RUN) for size in rows.shape], np.float32)
    whole[: len(rows), : rows.shape[1]] = rows
    return aligned_floats(whole.reshape(-1, FLOAT_RUN, whole.shape[1]).transpose(0, 2, 1))


@kernel
def _copy(
    values: Array, down: Array, across: Array, origin: Array, spectra: Array, valid: Array
) -> None:
    for i, line in enumerate(down):
        for j, sample in enumerate(across):
            at = i * len(across) + j
            source, target = values[line, sample], spectra[at]
            valid[at] = not np.isnan(source[0])
            bands = len(source) if valid[at] else 0
            for band in range(bands):
                target[band] = source[band] - origin[band]
            target[bands:] = 0

"""Blocks: the ranges of whole lines that a flight is cut into, and the pixels sampled from them."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.detector import Detector

BLOCK_PIXELS = 32_768  # rounded down to whole lines
SAMPLE_PIXELS = 4096  # that a state is fitted on
GLANCE_PIXELS = 256  # that tell whether a block is of use, and whether it shows a change
LEAST_PIXELS = 500  # valid ones that a block's sample needs; it also needs two for each band
# A probe is up to PROBE_PIXELS pixels of one line. There is one for each PROBE_SPACING pixels.
PROBE_PIXELS, PROBE_SPACING = 32, 2048
# Variety is the variance among pixels over the square of their mean, both summed over the bands. A
# closed shutter's is that of noise: over 1, and over NOISE times the training ground's. A cloud's
# or calm water's is under BLANK times the training ground's.
NOISE, BLANK = 10.0, 0.01
UNLIT = 0.02  # a pixel under this share of its block's median level saw a closed shutter

# Returns the raw pixels at the first so many of a block's `sample_positions`, and their samples.
PixelReader = Callable[[int], tuple[Array, Array]]


def block_lines(samples: int) -> int:
    return max(1, BLOCK_PIXELS // samples)


def probe_steps(samples: int) -> tuple[int, int]:
    """Return the step between the lines of a block that are probed, and between their samples."""
    return max(1, PROBE_SPACING // samples), -(-samples // PROBE_PIXELS)


@lru_cache(8)
def sample_positions(lines: int, samples: int) -> tuple[Array, Array]:
    """Return the lines and samples of a block's sample. Any first part of them is a fair sample."""
    # RandomState gives the same numbers in every release of NumPy.
    chosen = np.random.RandomState(0).permutation(lines * samples)[:SAMPLE_PIXELS]
    return np.divmod(chosen, samples)


class Block:
    """One block's sample. `typical` is its median spectrum, or None if it is of no use."""

    def __init__(self, detector: Detector, pixels: int, read: PixelReader) -> None:
        self._detector, self._read = detector, read
        glance, model = self.spectra(GLANCE_PIXELS), detector.model
        valid = len(glance) * max(1, min(pixels, SAMPLE_PIXELS) / GLANCE_PIXELS)
        self.typical: Array | None = None
        if valid >= max(LEAST_PIXELS, 2 * len(model.spread)):
            trained = _variety(model.student.mean, np.square(model.spread))
            variety = _variety(glance.mean(0), glance.var(0))
            if BLANK * trained < variety <= max(1, NOISE * trained):
                self.typical = median_spectra(glance[None])[0]

    def spectra(self, count: int) -> Array:
        """Return those of the sample's first `count` pixels that are valid and lit."""
        spectra = self._detector.calibrated(*self._read(count))
        powers = np.einsum("ij,ij->i", spectra, spectra)
        if (valid := np.isfinite(powers)).any():
            valid &= powers >= UNLIT**2 * np.median(powers[valid])
        return spectra if valid.all() else np.asarray(spectra[valid])


def median_spectra(groups: Array) -> Array:
    """Return the median of each group's valid pixels, for (groups, pixels, bands)."""
    ordered = np.ascontiguousarray(groups.transpose(0, 2, 1))
    ordered.sort()  # which is several times faster than `np.nanmedian`, and puts NaN last
    middle = (np.isfinite(groups[..., 0]).sum(1) // 2).clip(max=groups.shape[1] - 1)
    return np.asarray(ordered[np.arange(len(groups)), :, middle], np.float64)


def difference(one: Array, other: Array) -> Array:
    """Return the distance between spectra, as a share of the smaller one's size."""
    gap, *sizes = (np.square(x).sum(-1) for x in (one - other, one, other))
    return np.asarray(np.sqrt(gap / np.minimum(*sizes).clip(1e-150)))


def shape_difference(one: Array, other: Array) -> Array:
    """Return the `difference` between spectra that have been brought to the same level."""
    return difference(
        *(x / np.linalg.norm(x, axis=-1, keepdims=True).clip(1e-75) for x in (one, other))
    )


def _variety(mean: Array, variance: Array) -> float:
    return float(variance.sum(dtype=float) / (np.square(mean, dtype=float).sum() or 1e-150))

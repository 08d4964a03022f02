"""Blocks: the ranges of whole lines that a flight is cut into, and the pixels sampled from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.backends.cpu.picking import PixelPicker
from hyperswath_runtime.context.tiling import Picker
from hyperswath_runtime.detector import Detector

BLOCK_PIXELS = 32_768  # rounded down to whole lines
SAMPLE_PIXELS = 4096  # that a state is fitted on
LEAST_SAMPLED_LINES = 4
# A glance tells whether a block is of use, and whether it shows a change. It reads this many pixels
# from all over the block, in at most this many bands.
GLANCE_PIXELS, GLANCE_BANDS = 256, 32
LEAST_PIXELS = 500  # valid ones that a block's sample needs; it also needs two for each band
# So many of a sample's pixels are read in turn, to estimate how many of them all are valid.
TRIAL_PIXELS = 12, 64, 512
# A probe is up to PROBE_PIXELS pixels of one line. There is one for each PROBE_SPACING pixels.
PROBE_PIXELS, PROBE_SPACING = 32, 2048
# Variety is the variance among pixels over the square of their mean, both summed over the bands. A
# closed shutter's is that of noise: over 1, and over NOISE times the training ground's. A cloud's
# or calm water's is under BLANK times the training ground's.
NOISE, BLANK = 10.0, 0.01
UNLIT = 0.02  # a pixel under this share of its block's median level saw a closed shutter

# Takes some lines of a block. Returns blocks of lines that hold them, and each one's index there,
# or -1 for a line that is missing.
LineFinder = Callable[[Array], tuple[Sequence[Array], Array]]


@dataclass(frozen=True, eq=False)
class Block:
    typical: Array  # its median spectrum, in the bands of a glance
    # Returns those of the sample's first so many pixels that are valid and lit.
    spectra: Callable[[int], Array]


def block_lines(samples: int) -> int:
    return max(1, BLOCK_PIXELS // samples)


def probe_steps(samples: int) -> tuple[int, int]:
    """Return the step between the lines of a block that are probed, and between their samples."""
    return max(1, PROBE_SPACING // samples), -(-samples // PROBE_PIXELS)


@lru_cache(8)
def glance_positions(lines: int, samples: int) -> tuple[Array, Array]:
    """Return the lines and the samples of a glance's pixels."""
    # RandomState gives the same numbers in every release of NumPy.
    chosen = np.random.RandomState(0).permutation(lines * samples)[:GLANCE_PIXELS]
    return np.divmod(np.sort(chosen), samples)


@lru_cache(8)
def sample_positions(lines: int, samples: int) -> tuple[Array, Array]:
    """Return the lines and samples of a block's sample. Any first part of them is a fair sample.

    The pixels come from few lines, because reading one pixel of a BIL line costs as much as reading
    dozens.
    """
    random = np.random.RandomState(0)
    count = min(lines, max(LEAST_SAMPLED_LINES, -(-SAMPLE_PIXELS // samples)))
    edges = np.arange(count + 1) * lines // count
    rows, across = np.divmod(random.permutation(count * samples)[:SAMPLE_PIXELS], samples)
    chosen = random.randint(edges[:-1], edges[1:])
    if not (np.diff(chosen) % 2).any():  # every second line of a flight may be blank or missing
        chosen[1::2] -= 1
    return chosen[rows], across


@lru_cache(8)
def sampled_lines(lines: int, samples: int) -> Array:
    return np.unique(sample_positions(lines, samples)[0])


class BlockSampler:
    """Reads the blocks and the probes of one flight."""

    def __init__(self, detector: Detector) -> None:
        self.detector, used, model = detector, detector.student.used, detector.model
        self._pick_few = PixelPicker(detector.calibration, used[:: -(-len(used) // GLANCE_BANDS)])
        self._least_pixels = max(LEAST_PIXELS, 2 * len(model.spread))
        self._trained_variety = _variety(model.student.mean, np.square(model.spread))

    def block(
        self, shape: tuple[int, int], find: LineFinder, find_later: LineFinder
    ) -> Block | None:
        """Return the block of these lines and samples, or None if it is of no use.

        `find` is used only during this call. `find_later` is asked only for the sample's lines.
        """
        glance = _pixels(self._pick_few, find, glance_positions(*shape), GLANCE_PIXELS)
        if not len(glance):
            return None
        mean = np.add.reduce(glance, 0, np.float64) / len(glance)
        variety, trained = (
            _variety(mean, np.square(glance - mean) / len(glance)),
            self._trained_variety,
        )
        if not BLANK * trained < variety <= max(1, NOISE * trained):
            return None
        # A pixel may be invalid in a band that a glance does not read, so the sample is tried too.
        spectra = partial(_pixels, self.detector.pick, find_later, sample_positions(*shape))
        if not self._has_enough(spectra, min(shape[0] * shape[1], SAMPLE_PIXELS)):
            return None
        return Block(median_spectra(glance[None])[0], spectra)

    def _has_enough(self, spectra: Callable[[int], Array], sampled: int) -> bool:
        """Return whether a sample has enough valid pixels.

        Its first pixels decide, if they have over three standard deviations more than their share.
        """
        for count in TRIAL_PIXELS:
            share = count * self._least_pixels / sampled
            if len(spectra(count)) >= share + 3 * share**0.5 + 4:
                return True
        return len(spectra(sampled)) >= self._least_pixels

    def probes(self, lines: Array, first: int) -> Array:
        """Return the median spectrum of each probe in these lines, from line `first` on."""
        down, across = probe_steps(lines.shape[1])
        rows, samples = np.arange(first, len(lines), down), np.arange(0, lines.shape[1], across)
        spectra = self._pick_few([lines], rows.repeat(len(samples)), np.tile(samples, len(rows)))
        return median_spectra(spectra.reshape(len(rows), len(samples), spectra.shape[1]))


def _pixels(pick: Picker, find: LineFinder, positions: tuple[Array, Array], count: int) -> Array:
    """Return those of the pixels at the first `count` positions that are valid and lit."""
    parts, lines = find(positions[0][:count])
    spectra = pick(parts, lines.clip(0), positions[1][:count])
    spectra[lines < 0] = np.nan
    powers = np.einsum("ij,ij->i", spectra, spectra)
    ordered = np.sort(powers)
    middle = ordered[np.searchsorted(ordered, np.inf) // 2]
    kept = (powers >= UNLIT**2 * middle) & (powers < np.inf)
    return spectra if kept.all() else np.asarray(spectra[kept])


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

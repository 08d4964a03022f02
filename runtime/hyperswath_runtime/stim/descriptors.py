"""STIM's three descriptors, which measure each pixel and the square window around it.

The spatial energy has two variants. The published one is the pixel's squared Mahalanobis distance
from its window. The guarded one compares the pixel with a ring of pixels around the window, so that
the window keeps a small object out of its own background. docs/stim.md has the formulas.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hyperswath_core.arrays import Array
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.matrices.layout import lay_out
from hyperswath_runtime.matrices.whitening import Whitening
from hyperswath_runtime.simd.arrays import aligned
from hyperswath_runtime.simd.jit import kernel
from hyperswath_runtime.stim.gram_kernels import solve_windows
from hyperswath_runtime.stim.scene_statistics import fit_background
from hyperswath_runtime.stim.tiled_cube import ALL, Tile, TiledCube, check_cube
from hyperswath_runtime.stim.window_kernels import RIDGE, band_entropy, box_sums, distances_to_mean
from hyperswath_runtime.stim.window_size import RADIUS, check_radius, reach_of

NAMES = ("spatial energy", "spectral uncertainty", "statistical divergence")
# A ridge is added to a covariance's diagonal. A window's ridge is at least this share of the
# background's, so that even a flat window has a covariance that can be inverted.
LEAST_RIDGE = 1e-8
CLUTTER_POWER = 0.75
# A pixel is far from the background when its squared whitened length, per band, is over this. The
# average for background pixels is under 1.
FAR_NORM_PER_BAND = 2
LEAST_DISTANCE = 0.01  # added to squared whitened distances, to keep a flat area's log finite


def stim_descriptors(cube: ArrayLike, radius: int = RADIUS, *, threads: int | None = None) -> Array:
    """Return each pixel's spatial energy, spectral uncertainty and statistical divergence.

    The input is (lines, samples, bands), and the result is unscaled float32 (lines, samples, 3).
    An invalid pixel is NaN, and is left out of its neighbours' windows and of the scene's
    statistics.
    """
    cube = np.asarray(cube)
    check_radius(radius)
    check_cube(cube, Calibration())
    tiled_cube = TiledCube(cube, Calibration(), np.arange(cube.shape[2]), threads)
    return Descriptors(Whitening.of(fit_background(tiled_cube), RIDGE), radius).of(tiled_cube)


@dataclass(frozen=True, eq=False)
class Descriptors:
    """The settings and the scene's whitening with which descriptors are computed."""

    whitening: Whitening
    radius: int
    guarded: bool = False
    # The divergence is the costly descriptor. It may be left at zero, but only if `guarded` is set.
    divergence: bool = True

    def of(self, tiled_cube: TiledCube, lines: slice = ALL) -> Array:
        """Compute the float32 (lines, samples, 3) descriptors of these lines of the cube."""
        first, stop, _ = lines.indices(len(tiled_cube.cube))
        out = np.empty((max(0, stop - first), tiled_cube.cube.shape[1], len(NAMES)), np.float32)
        tiles = tiled_cube.map(
            lambda tile: self._of_tile(tiled_cube, tile), lines, tall=self.guarded
        )
        for (down, across), values in tiles:
            out[down.start - first : down.stop - first, across] = values
        return out

    def _of_tile(self, tiled_cube: TiledCube, tile: Tile) -> Array:
        scene, radius, bands = self.whitening, int(self.radius), len(tiled_cube.used)
        reach = reach_of(radius, self.guarded)
        spectra, valid = lay_out(*tiled_cube.read(tile, reach), scene.mean)
        windows = _Windows(spectra, valid, reach)
        counts = windows.sums(valid, radius)
        ridges, entropy = windows.entropy(counts, radius, bands, LEAST_RIDGE * scene.ridge)
        result = np.zeros((*counts.shape, len(NAMES)), np.float32)
        if self.divergence:
            result[..., 0], logdets = solve_windows(spectra, valid, counts, ridges, radius)
        norms = scene.apply(spectra, valid)
        if self.divergence:
            shifts = windows.distances(counts, radius, guard=-1, own=np.zeros(counts.shape))
            maps = counts, ridges, logdets, shifts, windows.sums(norms, radius)
            _divergence(*maps, bands, scene.logdet, scene.inverse_trace, result)
        if self.guarded:
            result[..., 0] = _guarded_energy(windows, norms, radius, bands)
        _store_entropy_and_mask(entropy, valid, reach, result)
        return result


# The next two functions are compiled, because each NumPy call would make threads wait for the GIL.
@kernel
def _divergence(
    counts: Array,
    ridges: Array,
    logdets: Array,
    shifts: Array,
    norms: Array,
    bands: int,
    scene_logdet: float,
    inverse_trace: float,
    result: Array,
) -> None:
    """Write each window's KL divergence from the scene into `result`.

    `shifts` holds the squared whitened length of each window's mean. `norms` holds the sum of the
    squared whitened lengths of each window's pixels.
    """
    for at in np.ndindex(counts.shape):
        spread = (norms[at] - counts[at] * shifts[at]) / max(counts[at] - 1, 1.0)
        trace = spread + ridges[at] * inverse_trace
        volume = scene_logdet - logdets[at] - bands * np.log(ridges[at])
        result[at][2] = (shifts[at] + trace - bands + volume) / 2


@kernel
def _store_entropy_and_mask(entropy: Array, valid: Array, reach: int, result: Array) -> None:
    """Write the spectral uncertainty into `result`, and set invalid pixels to NaN."""
    for line, sample in np.ndindex(entropy.shape):
        result[line, sample, 1] = entropy[line, sample]
        if not valid[reach + line, reach + sample]:
            result[line, sample] = np.nan


@dataclass(frozen=True, eq=False)
class _Windows:
    """Wrappers that run the kernels of `window_kernels.py` on one tile from `lay_out`."""

    spectra: Array
    valid: Array
    reach: int

    def sums(self, values: Array, radius: int) -> Array:
        sums = np.zeros(np.subtract(self.valid.shape, 2 * self.reach))
        box_sums(values, self.reach, radius, sums)
        return sums

    def entropy(self, counts: Array, radius: int, bands: int, least: float) -> Array:
        """Return two maps: each window's ridge, and its spectral uncertainty."""
        maps = np.empty((2, *counts.shape))
        band_entropy(self.spectra, counts, self.reach, radius, bands, least, self._scratch(), *maps)
        return maps

    def distances(self, counts: Array, radius: int, guard: int, own: Array) -> Array:
        out = np.empty(counts.shape)
        distances_to_mean(
            self.spectra, counts, self.reach, radius, guard, own, self._scratch(), out
        )
        return out

    def _scratch(self) -> Array:
        scratch = aligned(2 * self.valid.shape[1] + 2, self.spectra.shape[1])
        scratch[:] = 0
        return scratch


def _guarded_energy(windows: _Windows, norms: Array, radius: int, bands: int) -> Array:
    """Return log |pixel - ring's mean|^2 - CLUTTER_POWER mean(log |ring pixel|^2), all whitened.

    The second term discounts a pixel whose surroundings are unusual too. Far pixels weigh less in
    the ring's mean, or a strong anomaly would raise every pixel that has it in its ring.
    """
    reach, valid = windows.reach, windows.valid
    inner = np.s_[reach:-reach, reach:-reach]

    def ring_sums(values: Array) -> Array:
        return np.asarray(windows.sums(values, reach) - windows.sums(values, radius))

    weights = 1 / np.maximum(1, norms / (FAR_NORM_PER_BAND * bands))
    far = np.flatnonzero(weights < 1)
    windows.spectra[far] *= weights.flat[far][:, None]
    counts, logs = ring_sums(valid), np.log(norms + LEAST_DISTANCE) * valid
    totals = ring_sums(weights * valid) * (counts > 0)
    distances = windows.distances(totals, reach, guard=radius, own=1 / weights[inner])
    # A pixel with no valid ring is compared with the background's mean, and its own length is used
    # as the clutter term.
    clutter = np.where(counts > 0, ring_sums(logs) / np.maximum(counts, 1), logs[inner])
    return np.asarray(np.log(distances + LEAST_DISTANCE) - CLUTTER_POWER * clutter)

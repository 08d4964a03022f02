"""A cube's mean and covariance in bounded memory, with or without its outliers."""

from dataclasses import replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import MAD_TO_SIGMA, BackgroundStats
from hyperswath_runtime.matrices.algebra import moments, symmetric
from hyperswath_runtime.matrices.kernels import pool_moments
from hyperswath_runtime.matrices.layout import lay_out
from hyperswath_runtime.matrices.whitening import Whitening
from hyperswath_runtime.stim.tiled_cube import Tile, TiledCube

SAMPLE_PIXELS = 1 << 16
# The search for outliers whitens with a large ridge. With a small one, the noise of many bands
# would drown out an anomalous patch that has widened the covariance in its own direction.
OUTLIER_RIDGE = 1.0
OUTLIER_SPREADS = 3.0  # an outlier's log distance is this many spreads above the median
LEAST_SPREAD = 0.12  # so that the tail of plain noise is never an outlier
MOST_OUTLIERS = 0.03  # the largest share of pixels left out; more are background, such as a shore


def fit_background(tiled_cube: TiledCube, skipped: Array | None = None) -> BackgroundStats:
    """Return the mean and covariance of the valid pixels.

    `skipped` is a (lines, samples) mask of further pixels to leave out.
    """
    bands = len(tiled_cube.used)

    def of_tile(tile: Tile) -> tuple[int, Array, Array, Array]:
        values = tiled_cube.read(tile)[0]
        if skipped is not None:
            values[skipped[tile]] = np.nan
        # STIM's ridge is far larger than the rounding errors of float32.
        return moments(values.reshape(-1, bands), np.float32)

    total, mean, scatter = 0.0, np.zeros(bands), np.zeros((bands, bands))
    for _, tile_moments in tiled_cube.map(of_tile, tall=True):
        total = pool_moments(total, mean, scatter, *tile_moments)
    return BackgroundStats(mean, symmetric(scatter) / max(total - 1, 1))


def fit_without_outliers(tiled_cube: TiledCube) -> BackgroundStats:
    """Return the mean and covariance of evenly spaced lines, leaving out clear outliers.

    If anomalies were left in, they would widen the covariance in their own direction, and so hide
    themselves.
    """
    lines, samples, _ = tiled_cube.cube.shape
    tiled_cube = replace(
        tiled_cube, cube=tiled_cube.cube[:: max(1, lines * samples // SAMPLE_PIXELS)]
    )
    background = fit_background(tiled_cube)
    whitening = Whitening.of(background, OUTLIER_RIDGE)

    def log_norms(tile: Tile) -> Array:
        spectra, valid = lay_out(*tiled_cube.read(tile), whitening.mean)
        return np.where(valid, np.log1p(whitening.apply(spectra, valid)), np.nan)

    distances = np.empty(tiled_cube.cube.shape[:2])
    for tile, values in tiled_cube.map(log_norms):
        distances[tile] = values
    centre, spread = centre_and_spread(distances)
    outliers = distances > centre + OUTLIER_SPREADS * max(spread, LEAST_SPREAD)
    if outliers.any():
        outliers &= distances > np.nanquantile(distances, 1 - MOST_OUTLIERS)
    return fit_background(tiled_cube, outliers) if outliers.any() else background


def centre_and_spread(values: Array) -> tuple[float, float]:
    """Return the median, and a standard deviation from the median absolute deviation.

    NaN values are left out.
    """
    known = values[~np.isnan(values)]
    if not len(known):
        return 0.0, 0.0
    centre = float(np.median(known))
    return centre, MAD_TO_SIGMA * float(np.median(np.abs(known - centre)))

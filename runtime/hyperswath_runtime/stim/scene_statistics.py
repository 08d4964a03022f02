"""A cube's mean and covariance in bounded memory, and the whitening that follows from them."""

from dataclasses import dataclass, replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.background import MAD_TO_SIGMA, BackgroundStats
from hyperswath_runtime.stim.layout import RUN, aligned, lay_out, padded
from hyperswath_runtime.stim.matrix_kernels import (
    CHUNK,
    add_scatter,
    invert_factor,
    pool_moments,
    whiten,
)
from hyperswath_runtime.stim.tiled_cube import Tile, TiledCube
from hyperswath_runtime.stim.window_kernels import RIDGE

SAMPLE_PIXELS = 1 << 16
# The search for outliers whitens with a large ridge. With a small one, the noise of many bands
# would drown out an anomalous patch that has widened the covariance in its own direction.
OUTLIER_RIDGE = 1.0
OUTLIER_SPREADS = 3.0  # an outlier's log distance is this many spreads above the median
LEAST_SPREAD = 0.12  # so that the tail of plain noise is never an outlier
MOST_OUTLIERS = 0.03  # the largest share of pixels left out; more are background, such as a shore


@dataclass(frozen=True, eq=False)
class Whitening:
    """The transform that whitens spectra by the background's covariance plus a ridge.

    The ridge is added to the diagonal, and by default is the paper's. Unlike that of
    `BackgroundStats.whitener`, the matrix is triangular, which halves the work.
    """

    mean: Array
    panels: Array  # the matrix, as `whiten` takes it
    ridge: float
    logdet: float
    inverse_trace: float

    @classmethod
    def of(cls, background: BackgroundStats, share: float = RIDGE) -> "Whitening":
        """Build the whitening for a background, with a ridge of `share` of its mean variance."""
        bands, width = len(background.mean), padded(len(background.mean))
        # If the background has no variance, the ridge is scaled by its mean level instead, or by 1
        # if that is zero too.
        scale = np.trace(background.covariance) / bands or 1e-6 * np.square(background.mean).mean()
        ridge, inverse = share * float(scale or 1), np.eye(bands)
        invert_factor(background.covariance + ridge * inverse, inverse, ridge)
        panels = aligned(width // RUN, width, RUN)
        panels[:] = np.pad(inverse, (0, width - bands)).reshape(-1, RUN, width).transpose(0, 2, 1)
        logdet = -2 * np.log(inverse.diagonal()).sum()
        return cls(background.mean, panels, ridge, logdet, np.square(inverse).sum())

    def apply(self, spectra: Array, valid: Array) -> Array:
        """Whiten a tile from `lay_out` in place, and return a map of its squared lengths."""
        norms = np.empty(valid.size)
        whiten(spectra, self.panels, norms)
        return norms.reshape(valid.shape)


def fit_background(tiled_cube: TiledCube, skipped: Array | None = None) -> BackgroundStats:
    """Return the mean and covariance of the valid pixels.

    `skipped` is a (lines, samples) mask of further pixels to leave out.
    """
    bands, width = len(tiled_cube.used), padded(len(tiled_cube.used))

    def moments(tile: Tile) -> tuple[int, Array, Array, Array]:
        values = tiled_cube.read(tile)[0]
        if skipped is not None:
            values[skipped[tile]] = np.nan
        origin, sums, products = np.zeros(bands), np.zeros(width), np.zeros((width, width))
        count = add_scatter(
            values.reshape(-1, bands), aligned(CHUNK, width), origin, sums, products
        )
        return count, origin, sums, products

    total, mean, scatter = 0.0, np.zeros(bands), np.zeros((bands, bands))
    for _, tile_moments in tiled_cube.map(moments, tall=True):
        total = pool_moments(total, mean, scatter, *tile_moments)
    return BackgroundStats(mean, (np.tril(scatter) + np.tril(scatter, -1).T) / max(total - 1, 1))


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

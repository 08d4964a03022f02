"""Computes STIM's descriptors straight from their definition: float64, one pixel at a time."""

import numpy as np

from hyperswath_core.arrays import Array


def gaussian(pixels: Array) -> tuple[Array, Array]:
    """Return the mean and the ridge-regularised covariance of the pixels that are not NaN."""
    pixels = pixels[~np.isnan(pixels[:, 0])]
    mean = pixels.mean(0)
    centred = pixels - mean
    covariance = centred.T @ centred / max(len(pixels) - 1, 1)
    return mean, covariance + 0.01 * covariance.diagonal().mean() * np.eye(len(mean))


def descriptors_by_loop(cube: Array, radius: int, pixels: Array | None = None) -> Array:
    """Return the energy, uncertainty and divergence of each pixel, as (pixels, 3).

    `pixels` holds (line, sample) rows. By default every pixel of the cube is used.
    """
    cube = cube.astype(np.float64)
    side, bands = 2 * radius + 1, cube.shape[2]
    scene_mean, scene_covariance = gaussian(cube.reshape(-1, bands))
    scene_inverse, scene_logdet = np.linalg.inv(scene_covariance), _logdet(scene_covariance)
    padded = np.pad(cube, ((radius, radius), (radius, radius), (0, 0)), "reflect")
    rows = []
    for line, sample in np.ndindex(cube.shape[:2]) if pixels is None else pixels:
        window = padded[line : line + side, sample : sample + side]
        mean, covariance = gaussian(window.reshape(-1, bands))
        residual, shift = cube[line, sample] - mean, mean - scene_mean
        energy = residual @ np.linalg.solve(covariance, residual)
        uncertainty = np.log(covariance.diagonal()).sum()
        trace = (scene_inverse * covariance).sum()
        logdet_ratio = scene_logdet - _logdet(covariance)
        rows.append(
            (
                energy,
                uncertainty,
                (shift @ scene_inverse @ shift + trace - bands + logdet_ratio) / 2,
            )
        )
    return np.array(rows)


def _logdet(matrix: Array) -> float:
    return float(np.linalg.slogdet(matrix)[1])

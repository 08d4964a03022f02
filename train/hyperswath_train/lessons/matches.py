"""Searching the scenes for pixels that clearly match a spectrum.

They show how the camera really sees the material, and would otherwise be learned as ground.
"""

import numpy as np
from scipy import ndimage

from hyperswath_core.arrays import Array, spans
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.data.bags import tiling_corners
from hyperswath_train.data.training_scenes import TrainingScenes
from hyperswath_train.recipes import BAG_SIDE
from hyperswath_train.vectors import unit

MOST_PIXELS, SIDE, TILES_AT_ONCE = 400_000, 32, 10  # a larger scene is searched in part
RIDGE = 1e-3
# A match has a whitened cosine to the spectrum of at least LEAST_COSINE, and of at least
# OF_THE_BEST times the best match's. A false match does more harm than a true one does good.
LEAST_COSINE, OF_THE_BEST, MOST_MATCHES = 0.75, 0.8, 12


def find_matches(
    scenes: TrainingScenes,
    searched: range,
    covered: Array,
    spectra: dict[str, Array],
    ground: BackgroundStats,
    rng: np.random.Generator,
) -> list[Point]:
    """Return a point at each pixel that clearly matches a class, and no other class better.

    `searched` holds indices of scenes. `spectra` and `ground` have the `covered` used bands.
    """
    whitener, mean = ground.whitener(RIDGE).astype(np.float32), ground.mean.astype(np.float32)
    targets = unit((np.array(list(spectra.values()), np.float32) - mean) @ whitener)
    corners = tiling_corners(
        [scenes.scenes[k] for k in searched], SIDE, MOST_PIXELS // SIDE**2, rng
    )
    corners[:, 0] += searched.start
    found = []
    for span in spans(len(corners), TILES_AT_ONCE):
        tiles = scenes.cut(corners[span], SIDE)[..., covered]
        cosines = np.nan_to_num(unit((tiles - mean) @ whitener) @ targets.T)
        best = ndimage.maximum_filter(cosines.max(3, keepdims=True), (1, BAG_SIDE, BAG_SIDE, 1))
        for tile, line, sample, k in np.argwhere(cosines >= best.clip(LEAST_COSINE)).tolist():
            scene, top, left = corners[span][tile].tolist()
            found.append((cosines[tile, line, sample, k], k, scene, top + line, left + sample))
    found.sort(reverse=True)
    points = []
    for k, label in enumerate(spectra):
        of_class = [row for row in found if row[1] == k][:MOST_MATCHES]
        points += [
            Point(line, sample, label, str(scenes.scenes[scene].path))
            for cosine, _, scene, line, sample in of_class
            if cosine >= OF_THE_BEST * of_class[0][0]
        ]
    return points

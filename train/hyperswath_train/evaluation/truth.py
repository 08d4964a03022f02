"""Where the targets really are, and which pixels count as background."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.marks import name_key
from hyperswath_core.labels.points import Point

POINT_REACH = 2  # pixels, unless the point states a larger error


@dataclass(frozen=True, eq=False)
class Truth:
    """One class's. A region is taken as exact; a point's target is the best pixel near it."""

    pixels: Array  # flat indices of those at which a target counts as found, target by target
    starts: Array  # of each target's among them
    exact: Array  # for each target, whether it is a region
    background: Array  # a mask of the pixels that are more than one from every target

    @classmethod
    def of(cls, points: Sequence[Point], shape: tuple[int, int]) -> "Truth":
        areas = [pixels_of(point, shape) for point in points]
        pixels = np.ravel_multi_index(tuple(np.concatenate(areas).T), shape)
        near = np.zeros(shape, bool)
        near.flat[pixels] = True
        starts = np.cumsum([0, *map(len, areas[:-1])])
        exact = np.array([point.region is not None for point in points])
        return cls(pixels, starts, exact, ~ndimage.maximum_filter(near, 3))

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts, append=len(self.pixels))

    def split(self, scores: Array) -> tuple[Array, Array, Array]:
        """From (lines, samples): each target's best score, the target pixels', the background's."""
        own = np.nan_to_num(scores.flat[self.pixels], nan=-np.inf)
        best = np.maximum.reduceat(own, self.starts)
        background = scores[self.background & ~np.isnan(scores)]
        if not len(background):
            raise InputError("The truth leaves no valid pixel as background.")
        return best, np.r_[own[self.exact.repeat(self.sizes)], best[~self.exact]], background


def pixels_of(point: Point, shape: tuple[int, int]) -> Array:
    """(pixels, 2), inside the scene."""
    if point.region is not None:
        offsets = np.argwhere(point.region)
    else:
        reach = max(POINT_REACH, math.ceil(min(point.error_px, max(shape))))
        offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    pixels = offsets + np.array([point.line, point.sample])
    return np.asarray(pixels[((pixels >= 0) & (pixels < shape)).all(1)])


def by_class(points: Sequence[Point], classes: Sequence[str]) -> dict[int, list[Point]]:
    """The points of each of a model's classes that has any. One class each always match."""
    labels = list(dict.fromkeys(point.label for point in points))
    if len(labels) == len(classes) == 1:
        return {0: list(points)}
    own = ([p for p in points if name_key(p.label) == name_key(name)] for name in classes)
    if not (found := {index: group for index, group in enumerate(own) if group}):
        raise InputError(
            f"The truth has the classes {', '.join(labels)}, and the model {', '.join(classes)}."
        )
    return found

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

POINT_REACH = 2  # a point's target is within this many pixels, unless it states a larger error


@dataclass(frozen=True, eq=False)
class Truth:
    """The true targets of one class, and the background that they leave.

    A region is taken as exact. The target of a point is the best-scoring pixel near it.
    """

    pixels: Array  # flat indices of the pixels at which a target counts as found, by target
    starts: Array  # where each target's indices start in `pixels`
    exact: Array  # for each target, whether it is a region
    background: Array  # a mask of the pixels that neither belong to a target nor touch one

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
        """Return each target's best score, the target pixels' scores and the background's.

        `scores` is (lines, samples). Every pixel of a region is a target pixel, but a point
        contributes only its best one.
        """
        target_scores = np.nan_to_num(scores.flat[self.pixels], nan=-np.inf)
        best = np.maximum.reduceat(target_scores, self.starts)
        background = scores[self.background & ~np.isnan(scores)]
        if not len(background):
            raise InputError("The truth leaves no valid pixel as background.")
        return (
            best,
            np.r_[target_scores[self.exact.repeat(self.sizes)], best[~self.exact]],
            background,
        )


def pixels_of(point: Point, shape: tuple[int, int]) -> Array:
    """Return the line and sample, (pixels, 2), of each pixel in a region or near a point.

    Pixels outside the scene are left out.
    """
    if point.region is not None:
        offsets = np.argwhere(point.region)
    else:
        reach = max(POINT_REACH, math.ceil(min(point.error_px, max(shape))))
        offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    pixels = offsets + np.array([point.line, point.sample])
    return np.asarray(pixels[((pixels >= 0) & (pixels < shape)).all(1)])


def by_class(points: Sequence[Point], classes: Sequence[str]) -> dict[int, list[Point]]:
    """Group the points by the index of their class in the model, leaving out empty classes.

    If the points and the model have only one class each, they match whatever their names are.
    """
    labels = list(dict.fromkeys(point.label for point in points))
    if len(labels) == len(classes) == 1:
        return {0: list(points)}
    groups = ([p for p in points if name_key(p.label) == name_key(name)] for name in classes)
    if not (found := {index: group for index, group in enumerate(groups) if group}):
        raise InputError(
            f"The truth has the classes {', '.join(labels)}, and the model {', '.join(classes)}."
        )
    return found

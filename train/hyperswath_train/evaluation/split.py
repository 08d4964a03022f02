"""Cuts a scene into a training part and a test part, with a guard of unused pixels between."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_train.evaluation.truth import pixels_of

TRAINING_SHARE = 0.6
# Leaving this many targets in each part (or a quarter of all the targets, if that is fewer) matters
# more than coming close to TRAINING_SHARE.
ENOUGH_TARGETS = 4
FEW_TEST_TARGETS = 10  # with fewer than this, the report warns that its figures are rough
ScenePart = tuple[Scene, list[Point]]
Cut = tuple[int, slice, slice]  # the axis to cut, the training span and the test span


def split_scene(
    scene: Scene, truth: Sequence[Point], guard: int, seed: int
) -> tuple[ScenePart, ScenePart]:
    """Return the training part and the test part, each as a scene with its points.

    The test part keeps its exact truth. The training part gets one point for each target; a point
    made from a region is off by up to two pixels, as in the paper. Targets that lie in the `guard`
    pixels between the parts are in neither.
    """
    shape = scene.cube.shape[0], scene.cube.shape[1]
    areas = [pixels_of(point, shape) for point in truth]
    axis, *spans = _best_cut(areas, [point.label for point in truth], shape, guard)
    training, test = (_part(scene, truth, areas, axis, span) for span in spans)
    rng = np.random.default_rng(seed)
    return (training[0], [_rough_point(point, training[0], rng) for point in training[1]]), test


def _best_cut(
    areas: Sequence[Array], labels: Sequence[str], shape: tuple[int, int], guard: int
) -> Cut:
    """Return the best cut along either axis that does not pass through a target."""
    first, last = np.array([a.min(0) for a in areas]), np.array([a.max(0) for a in areas])
    class_ids = np.unique(labels, return_inverse=True)[1]

    def merit(cut: Cut) -> tuple[float, ...]:
        """Rank a cut by four criteria, in order of importance.

        They are the number of classes in both parts, having enough targets in each part, training
        coming first along the axis, and being near TRAINING_SHARE with few targets lost to the
        guard.
        """
        axis, training, _ = cut
        low, high = first[:, axis], last[:, axis]
        whole = [(low >= span.start) & (high < span.stop) for span in cut[1:]]
        touched = [(high >= span.start) & (low < span.stop) for span in cut[1:]]
        if not np.array_equal(whole, touched):
            return (0,)
        classes_in_both = len(np.intersect1d(class_ids[whole[0]], class_ids[whole[1]]))
        fewest = min(whole[0].sum(), whole[1].sum(), len(areas) // 4, ENOUGH_TARGETS)
        shares = whole[0].mean(), (training.stop - training.start) / shape[axis]
        penalty = (
            sum(abs(share - TRAINING_SHARE) for share in shares) + (~whole[0] & ~whole[1]).mean()
        )
        return classes_in_both, fewest, training.start == 0, -penalty

    cuts = [
        (axis, *parts)
        for axis, size in enumerate(shape)
        for at in range(1, size - guard)
        for parts in permutations((slice(0, at), slice(at + guard, size)), 2)
    ]
    if not cuts or not merit(best := max(cuts, key=merit))[0]:
        raise InputError(
            f"No cut leaves a class whole targets on both sides of a {guard} pixel guard."
        )
    return best


def _part(
    scene: Scene, truth: Sequence[Point], areas: Sequence[Array], axis: int, span: slice
) -> ScenePart:
    """Crop the scene to `span`, and return it with its points in the crop's coordinates."""
    down, across = span.start * (axis == 0), span.start * (axis == 1)
    return _crop(scene, axis, span), [
        replace(point, line=point.line - down, sample=point.sample - across)
        for point, area in zip(truth, areas, strict=True)
        if span.start <= area[0, axis] < span.stop
    ]


def _rough_point(point: Point, scene: Scene, rng: np.random.Generator) -> Point:
    """Replace a region by a point up to two pixels from its middle, to imitate a GPS error."""
    if point.region is None:
        return point
    lines, samples, _ = scene.cube.shape
    area = pixels_of(point, (lines, samples))
    middle = area[np.square(area - area.mean(0)).sum(1).argmin()]
    line, sample = (middle + rng.integers(-2, 3, 2)).clip(0, (lines - 1, samples - 1)).tolist()
    return Point(line, sample, point.label)


def describe_split(training: ScenePart, test: ScenePart, targets: int) -> str:
    """Describe both parts for the user. `targets` is the number in the whole scene."""
    lines = [
        "{} part: {} x {} pixels, {} of {} targets.".format(
            name, *scene.cube.shape[:2], len(points), targets
        )
        for name, (scene, points) in (("Training", training), ("Test", test))
    ]
    if unused := targets - len(training[1]) - len(test[1]):
        lines.append(f"The guard between them holds {unused}; a smaller --guard may keep more.")
    if len(test[1]) < FEW_TEST_TARGETS:
        lines.append("So few test targets give only rough figures.")
    return "\n".join(lines)


def _crop(scene: Scene, axis: int, span: slice) -> Scene:
    if axis == 0:
        return replace(scene, cube=scene.cube[span], grid=None)
    calibration = scene.calibration
    dark, white = (None if x is None else x[span] for x in (calibration.dark, calibration.white))
    calibration = replace(calibration, dark=dark, white=white)
    return replace(scene, cube=scene.cube[:, span], calibration=calibration, grid=None)

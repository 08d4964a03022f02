"""Cuts a scene into a training part and a test part, with a guard of unused pixels between."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy import ndimage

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
GUARDS = (10, 5, 2, 0)  # in pixels, tried in turn if the user names none
ScenePart = tuple[Scene, list[Point]]
Cut = tuple[int, slice, slice]  # the axis to cut, the training span and the test span


def split_scene(
    scene: Scene, truth: Sequence[Point], guard: int | None, seed: int
) -> tuple[ScenePart, ScenePart]:
    """Return the training part and the test part, each as a scene with its points.

    The test part keeps its exact truth. The training part gets one point for each target; a point
    made from a region is off by up to two pixels, as in the paper. Targets that reach into the
    `guard` pixels between the parts are in neither. With no `guard`, it is the widest of GUARDS
    that leaves the most classes in both parts.
    """
    shape = scene.cube.shape[0], scene.cube.shape[1]
    areas, labels = [pixels_of(point, shape) for point in truth], [point.label for point in truth]
    most_classes = sum(count > 1 for count in Counter(labels).values())
    classes, best = 0, None
    for width in GUARDS if guard is None else (guard,):
        in_both, cut = _best_cut(areas, labels, shape, width)
        if in_both > classes:
            classes, best = in_both, cut
        if classes == most_classes:
            break
    if not best:
        advice = "Try a smaller --guard." if guard else "Evaluate on another scene."
        raise InputError(
            f"No cut leaves a class whole targets on both sides of a {width} pixel guard. "
            + (advice if most_classes else "That needs two targets of one class.")
        )
    axis, *spans = best
    training, test = (_part(scene, truth, areas, axis, span) for span in spans)
    rng = np.random.default_rng(seed)
    return (training[0], [_rough_point(point, training[0], rng) for point in training[1]]), test


def _best_cut(
    areas: Sequence[Array], labels: Sequence[str], shape: tuple[int, int], guard: int
) -> tuple[int, Cut | None]:
    """Return how many classes the best cut along either axis leaves in both parts, and that cut."""
    first, last = np.array([a.min(0) for a in areas]), np.array([a.max(0) for a in areas])
    class_ids = np.unique(labels, return_inverse=True)[1]

    def merit(cut: Cut) -> tuple[float, ...]:
        """Rank a cut by five criteria, in order of importance.

        They are the number of classes in both parts, having enough targets in each part, passing
        through no target, training coming first along the axis, and being near TRAINING_SHARE with
        few targets lost to the guard.
        """
        axis, training, _ = cut
        low, high = first[:, axis], last[:, axis]
        whole = [(low >= span.start) & (high < span.stop) for span in cut[1:]]
        touched = [(high >= span.start) & (low < span.stop) for span in cut[1:]]
        classes_in_both = len(np.intersect1d(class_ids[whole[0]], class_ids[whole[1]]))
        fewest = min(whole[0].sum(), whole[1].sum(), len(areas) // 4, ENOUGH_TARGETS)
        shares = whole[0].mean(), (training.stop - training.start) / shape[axis]
        penalty = (
            sum(abs(share - TRAINING_SHARE) for share in shares) + (~whole[0] & ~whole[1]).mean()
        )
        is_clean = np.array_equal(whole, touched)
        return classes_in_both, fewest, is_clean, training.start == 0, -penalty

    cuts: list[Cut] = [
        (axis, training, test)
        for axis, size in enumerate(shape)
        for at in range(1, size - guard)
        for training, test in permutations((slice(0, at), slice(at + guard, size)), 2)
    ]
    best = max(cuts, key=merit, default=None)
    return (int(merit(best)[0]) if best else 0), best


def _part(
    scene: Scene, truth: Sequence[Point], areas: Sequence[Array], axis: int, span: slice
) -> ScenePart:
    """Crop the scene to `span`, and return it with its whole targets in the crop's coordinates."""
    down, across = span.start * (axis == 0), span.start * (axis == 1)
    part, points = _crop(scene, axis, span), []
    kept, severed = np.zeros((2, *part.cube.shape[:2]), bool)
    for point, area in zip(truth, areas, strict=True):
        inside = (area[:, axis] >= span.start) & (area[:, axis] < span.stop)
        (kept if inside.all() else severed)[tuple((area[inside] - (down, across)).T)] = True
        if inside.all():
            points.append(replace(point, line=point.line - down, sample=point.sample - across))
    if severed.any():
        # What is left of a target that the edge passes through must not count as background. A
        # blank pixel is invalid, so training and testing both leave it out.
        part = replace(part, cube=part.cube.copy())
        part.cube[ndimage.maximum_filter(severed, 3) & ~kept] = 0
    return part, points


def _rough_point(point: Point, scene: Scene, rng: np.random.Generator) -> Point:
    """Replace a region by a point up to two pixels from its middle, to imitate a GPS error."""
    if point.region is None:
        return point
    lines, samples, _ = scene.cube.shape
    area = pixels_of(point, (lines, samples))
    middle = area[np.square(area - area.mean(0)).sum(1).argmin()]
    line, sample = (middle + rng.integers(-2, 3, 2)).clip(0, (lines - 1, samples - 1)).tolist()
    return Point(line, sample, point.label)


def describe_split(whole: ScenePart, training: ScenePart, test: ScenePart) -> str:
    """Describe both parts of the `whole` scene for the user."""
    targets = len(whole[1])
    sizes = np.array([scene.cube.shape[:2] for scene, _ in (whole, training, test)])
    guard = (sizes[0] - sizes[1] - sizes[2]).max()
    lines = [
        "{} part: {} x {} pixels, {} of {} targets.".format(
            name, *scene.cube.shape[:2], len(points), targets
        )
        for name, (scene, points) in (("Training", training), ("Test", test))
    ]
    lines.append(f"The guard between them is {guard} pixels wide.")
    if unused := targets - len(training[1]) - len(test[1]):
        advice = "; a smaller --guard may keep more" * bool(guard)
        lines.append(f"Targets that reach into it are in neither part: {unused}{advice}.")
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

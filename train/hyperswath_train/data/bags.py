"""Cuts the training scenes into bags: 5 x 5 patches of pixels that are labelled as a whole.

Positive bags cover the places where a point or region says that a target may be. Negative bags
cover the background, and some of them are held out of training to fit the thresholds on.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.placing import scenes_named
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_train.data.givens import Givens
from hyperswath_train.data.training_scenes import MadeUpScene, TrainingScenes
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE

log = logging.getLogger(__name__)

MARGIN = 3  # pixels this near a place where a target may be are not background
MOST_POSITIVES = 10_000  # bags
MOST_NEGATIVES = 4000  # bags; if the scenes have more, a random sample is taken
MOST_NEGATIVE_VALUES = 32_000_000  # limits memory when there are hundreds of bands
HELD_OUT = 0.2  # the share of the background bags that is kept out of training
LEAST_BACKGROUND = 100  # pixels
ROUNDING_PX = 0.01  # an error this little over a whole number of pixels is not rounded up
BAG_OFFSETS = np.indices((BAG_SIDE, BAG_SIDE)).reshape(2, -1).T
NO_PIXELS = np.empty((0, 2), int)


@dataclass(frozen=True, eq=False)
class Bags:
    """The positive, negative and held-out bags of a training run.

    Spectra are (bags, 25, used bands). They are NaN at invalid pixels, and at background pixels
    that are too near a possible target. The positive bags of one point or region form a group, and
    at least one bag of each group holds a target. Corners are (bags, 3): the index of the scene,
    and the line and sample of the bag's first pixel.
    """

    classes: tuple[str, ...]
    used: Array  # the indices of the bands that training uses
    positives: Array
    labels: Array  # (positive bags, classes)
    # (positive bags, classes): False where a point of another class is so near that the bag may
    # hold that class too.
    known: Array
    negatives: Array
    held_out: Array
    groups: Array  # (positive bags,): the index of each bag's point, in ascending order
    positive_corners: Array
    negative_corners: Array
    held_out_corners: Array
    training_scenes: TrainingScenes  # for cutting other windows from the same scenes
    regions: tuple[int, ...] = ()  # the groups that are regions or rough points
    givens: Givens = field(default_factory=Givens)

    @property
    def is_real(self) -> Array:
        """Whether each positive bag comes from one of the user's scenes."""
        real = [not isinstance(scene, MadeUpScene) for scene in self.training_scenes.scenes]
        return np.asarray(np.array(real)[self.positive_corners[:, 0]])

    def best_of_each_group(self, merit: Array) -> Array:
        """Return, for each point, the index of its positive bag with the highest `merit`."""
        order = np.lexsort((-merit, self.groups))
        return np.asarray(order[np.unique(self.groups[order], return_index=True)[1]])


def make_bags(
    scenes: Sequence[Scene], points: Sequence[Point], seed: int, givens: Givens | None = None
) -> Bags:
    """Cut positive bags around the points, and background bags from the rest of the scenes."""
    if not points:
        raise InputError("Training needs at least one point.")
    rng, training_scenes = np.random.default_rng(seed), TrainingScenes(scenes)
    givens = givens or Givens()
    classes = givens.classes or tuple(dict.fromkeys(point.label for point in points))
    class_ids = np.array([classes.index(point.label) for point in points])
    scene_ids, areas, corners, groups = _positive_corners(scenes, points)
    positives = _cut(training_scenes, corners)
    usable = _has_valid_pixel(positives)
    corners, groups, positives = corners[usable], groups[usable], positives[usable]
    if lost := len(points) - len(set(groups)):
        log.warning("%d points have no valid pixel near them and are left out.", lost)
    labels = class_ids[groups, None] == np.arange(len(classes))
    if not labels.any(0).all():
        name = classes[labels.any(0).argmin()]
        raise InputError(f"No point of the class {name!r} lies on valid pixels of a scene.")

    most_bags = min(
        MOST_NEGATIVES, MOST_NEGATIVE_VALUES // (BAG_PIXELS * len(training_scenes.used))
    )
    background_corners = tiling_corners(scenes, BAG_SIDE, most_bags, rng)
    background, known = _cut(training_scenes, background_corners), labels.copy()
    for scene_id in range(len(scenes)):
        positive_here, background_here = (
            corners[:, 0] == scene_id,
            background_corners[:, 0] == scene_id,
        )
        for class_id in range(len(classes)):
            point_ids = np.flatnonzero((scene_ids == scene_id) & (class_ids == class_id))
            tree = KDTree(np.concatenate([NO_PIXELS, *(areas[k] for k in point_ids)]))
            known[positive_here, class_id] |= ~_near(tree, corners[positive_here], 1).any(1)
            bags, pixels = np.nonzero(_near(tree, background_corners[background_here], MARGIN))
            background[np.flatnonzero(background_here)[bags], pixels] = np.nan
    if (count := np.isfinite(background[..., 0]).sum()) < LEAST_BACKGROUND:
        raise InputError(
            f"Only {count} valid pixels lie clear of every point and region; training needs at "
            f"least {LEAST_BACKGROUND} as background."
        )
    order = rng.permutation(np.flatnonzero(_has_valid_pixel(background)))
    held, kept = np.split(order, [round(HELD_OUT * len(order))])
    return Bags(
        classes=classes,
        used=training_scenes.used,
        positives=positives,
        labels=labels,
        known=known,
        negatives=background[kept],
        held_out=background[held],
        groups=groups,
        positive_corners=corners,
        negative_corners=background_corners[kept],
        held_out_corners=background_corners[held],
        training_scenes=training_scenes,
        regions=tuple(k for k, point in enumerate(points) if _is_region(point)),
        givens=givens,
    )


def bags_at(training_scenes: TrainingScenes, points: Sequence[Point]) -> tuple[Array, Array]:
    """Return the corners and the spectra of the bags that cover some points' areas."""
    corners = _positive_corners(training_scenes.scenes, points)[2]
    return corners, _cut(training_scenes, corners)


def _is_region(point: Point) -> bool:
    """Return whether this is a region, or a point whose error is more than one bag allows for."""
    return point.region is not None or point.error_px - ROUNDING_PX > BAG_SIDE // 2


def _positive_corners(
    scenes: Sequence[Scene], points: Sequence[Point]
) -> tuple[Array, list[Array], Array, Array]:
    """Lay bags over the area in which each point's target may be.

    Returns each point's scene index, each point's area, the bags' corners, and the bags' groups.
    """
    scene_ids, areas, corners, count = [], [], [], 0
    for point in points:
        scene_ids.append(scene_index(point, scenes))
        size = np.array(scenes[scene_ids[-1]].cube.shape[:2])
        areas.append(area := _area(point, size))
        low = area.min(0)
        low -= -(np.ptp(area, axis=0) + 1) % BAG_SIDE // 2  # centres the bags on the area
        tiles = np.unique((area - low) // BAG_SIDE, axis=0) * BAG_SIDE + low
        tiles = np.unique(tiles.clip(0, (size - BAG_SIDE).clip(0)), axis=0)
        corners.append(np.insert(tiles, 0, scene_ids[-1], axis=1))
        _check_area((count := count + len(tiles)) * BAG_PIXELS)
    groups = np.repeat(np.arange(len(points)), [len(of_point) for of_point in corners])
    return np.array(scene_ids), areas, np.concatenate(corners), groups


def scene_index(point: Point, scenes: Sequence[Scene]) -> int:
    which = f"The point at line {point.line}, sample {point.sample}"
    if len(found := scenes_named(point.scene, scenes)) != 1:
        names = ", ".join(str(scene.path) for scene in scenes)
        raise InputError(f"{which} must name one of the scenes ({names}) in a `scene` column.")
    lines, samples, _ = found[0].cube.shape
    if not (0 <= point.line < lines and 0 <= point.sample < samples):
        raise InputError(
            f"{which} is outside {found[0].path}, which has {lines} lines of {samples} samples."
        )
    return scenes.index(found[0])


def _area(point: Point, size: Array) -> Array:
    """Return the line and sample, (pixels, 2), of each pixel where the point's target may be."""
    reach = math.ceil(min(point.error_px, size.max()) - ROUNDING_PX)
    region, reach = (
        (np.ones((1, 1), bool), max(reach, BAG_SIDE // 2))
        if point.region is None
        else (point.region, reach)
    )
    _check_area(max(region.sum(), np.minimum(2 * reach + 1, size).prod()))
    first = np.array([point.line, point.sample])
    before, after = np.minimum(reach, first), np.clip(size - first - region.shape, 0, reach)
    padded = np.pad(region, np.column_stack([before, after]))
    area = ndimage.maximum_filter(padded, 2 * reach + 1, mode="constant")
    return np.asarray(np.argwhere(area) + first - before)


def _check_area(pixels: int) -> None:
    if pixels > MOST_POSITIVES * BAG_PIXELS:
        raise InputError(
            "The points and regions, with their errors, cover over "
            f"{MOST_POSITIVES * BAG_PIXELS:,} pixels. Mark the targets more closely."
        )


def tiling_corners(
    scenes: Sequence[Scene], side: int, most: int, rng: np.random.Generator
) -> Array:
    """Return the corners of squares that tile the scenes, or a random sample of about `most`.

    A made-up scene is always tiled whole, since a large real one would crowd it out.
    """
    total, corners = sum(math.prod(scene.cube.shape[:2]) for scene in scenes), []
    for scene_id, scene in enumerate(scenes):
        size = np.array(scene.cube.shape[:2])
        grid = -(-size // side)
        share = grid.prod() if isinstance(scene, MadeUpScene) else -(-most * size.prod() // total)
        count = min(grid.prod(), share)
        cells = np.sort(rng.choice(grid.prod(), count, replace=False))
        positions = side * np.column_stack(np.unravel_index(cells, grid))
        corners.append(np.insert(positions, 0, scene_id, axis=1))
    return np.concatenate(corners)


def _cut(training_scenes: TrainingScenes, corners: Array) -> Array:
    return training_scenes.cut(corners, BAG_SIDE).reshape(len(corners), BAG_PIXELS, -1)


def _near(tree: KDTree, corners: Array, reach: int) -> Array:
    """Return a (bags, 25) mask of the pixels that are within `reach` of a pixel in the tree."""
    pixels = corners[:, None, 1:] + BAG_OFFSETS
    return np.asarray(tree.query(pixels, p=np.inf, distance_upper_bound=reach + 1)[0] <= reach)


def _has_valid_pixel(bags: Array) -> Array:
    return np.asarray(np.isfinite(bags[..., 0]).any(1))

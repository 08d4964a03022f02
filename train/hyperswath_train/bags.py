"""From scenes and points to 5 x 5 bags, and background that is kept out of training."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.points import Point
from hyperswath_core.scene import Scene
from hyperswath_core.tiling import windows
from hyperswath_train.hypergraphs import BAG_PIXELS, BAG_SIDE

log = logging.getLogger(__name__)

GUARD = 5  # pixels this near a point are not background
MOST_NEGATIVES = 4000  # bags; scenes with more are sampled
HELD_OUT = 0.2
LEAST_BACKGROUND = 100  # pixels
SURVEY_PIXELS = 50_000


@dataclass(frozen=True, eq=False)
class Bags:
    """Spectra are (bags, 25, used bands), with NaN where a pixel is invalid or guarded."""

    classes: tuple[str, ...]
    used: Array
    positives: Array
    labels: Array  # (positive bags, classes)
    known: Array  # False where another class's point is too near to say that it is absent
    negatives: Array
    held_out: Array


def make_bags(scenes: Sequence[Scene], points: Sequence[Point], seed: int) -> Bags:
    rng = np.random.default_rng(seed)
    used = used_bands(scenes)
    classes = tuple(dict.fromkeys(point.label for point in points))
    area = sum(scene.cube.shape[0] * scene.cube.shape[1] for scene in scenes)
    positives, labels, known, negatives = [], [], [], []
    for scene, own in zip(scenes, _points_by_scene(scenes, points), strict=True):
        size = np.array(scene.cube.shape[:2])
        centres = np.array([(point.line, point.sample) for point in own], int).reshape(-1, 2)
        is_class = np.array([[p.label == c for c in classes] for p in own]).reshape(
            -1, len(classes)
        )
        corners = (centres - BAG_SIDE // 2).clip(0, (size - BAG_SIDE).clip(0))
        positives.append(_cut(scene, corners, used))
        near = np.abs(centres[:, None] - centres).max(-1, initial=0) <= GUARD
        labels.append(is_class)
        known.append((is_class > 0) | (near @ is_class == 0))

        grid = -(-size // BAG_SIDE)
        count = min(grid.prod(), -(-MOST_NEGATIVES * size.prod() // area))
        cells = np.sort(rng.choice(grid.prod(), count, replace=False))
        corners = BAG_SIDE * np.column_stack(np.unravel_index(cells, grid))
        negatives.append(_cut(scene, corners, used))
        negatives[-1][_guarded(corners, centres)] = np.nan

    background = np.concatenate(negatives)
    background = rng.permutation(background[_filled(background)])
    if (pixels := np.isfinite(background[..., 0]).sum()) < LEAST_BACKGROUND:
        raise InputError(
            f"Only {pixels} valid pixels lie over {GUARD} pixels from every point; training needs "
            f"at least {LEAST_BACKGROUND} as background."
        )
    spectra, labelled = np.concatenate(positives), np.concatenate(labels) > 0
    usable = _filled(spectra)
    if not usable.all():
        log.warning("%d points have no valid pixel near them and are left out.", (~usable).sum())
    for name, present in zip(classes, labelled[usable].sum(0), strict=True):
        if not present:
            raise InputError(f"No point of the class {name!r} lies on valid pixels of a scene.")
    held = round(HELD_OUT * len(background))
    chosen = spectra[usable], labelled[usable], np.concatenate(known)[usable]
    return Bags(classes, used, *chosen, background[held:], background[:held])


def used_bands(scenes: Sequence[Scene]) -> Array:
    """The bands that no header calls bad, and that vary and are mostly valid in a sample."""
    if len(counts := {scene.cube.shape[2] for scene in scenes}) > 1:
        raise InputError(f"The scenes have different numbers of bands: {sorted(counts)}.")
    good, low, high = np.array(True), np.array(np.inf), np.array(-np.inf)
    for scene in scenes:
        lines, samples, bands = scene.cube.shape
        raw = scene.cube[:: max(1, lines * samples // SURVEY_PIXELS)].reshape(-1, bands)
        usable = scene.calibration.usable(raw)
        filled = (usable & (raw != 0)).any(1)
        raw, usable = raw[filled], usable[filled]
        live = np.isfinite(scene.calibration.affine(np.arange(bands))[0]).mean(0)
        good = good & (2 * usable.sum(0) >= len(usable)) & (live > 0.5)
        good = good if scene.good_bands is None else good & scene.good_bands
        low = np.minimum(low, np.where(usable, raw, np.inf).min(0, initial=np.inf))
        high = np.maximum(high, np.where(usable, raw, -np.inf).max(0, initial=-np.inf))
    if not (used := np.flatnonzero(good & (high > low))).size:
        raise InputError("No band of the scenes is both valid and varying.")
    return used


def _points_by_scene(scenes: Sequence[Scene], points: Sequence[Point]) -> list[list[Point]]:
    groups: list[list[Point]] = [[] for _ in scenes]
    for point in points:
        homes = [i for i, s in enumerate(scenes) if point.scene in ("", s.path.name, s.path.stem)]
        if len(homes) != 1:
            raise InputError(
                f"The point at line {point.line}, sample {point.sample} must name one of the "
                f"scenes ({', '.join(s.path.name for s in scenes)}) in a `scene` column."
            )
        lines, samples, _ = scenes[homes[0]].cube.shape
        if not (0 <= point.line < lines and 0 <= point.sample < samples):
            raise InputError(
                f"The point at line {point.line}, sample {point.sample} is outside "
                f"{scenes[homes[0]].path}, which has {lines} lines of {samples} samples."
            )
        groups[homes[0]].append(point)
    return groups


def _cut(scene: Scene, corners: Array, used: Array) -> Array:
    bags = windows(scene.cube, corners, (BAG_SIDE, BAG_SIDE), scene.calibration, used)
    return bags.reshape(len(corners), BAG_PIXELS, len(used))


def _guarded(corners: Array, centres: Array) -> Array:
    positions = corners[:, None] + np.indices((BAG_SIDE, BAG_SIDE)).reshape(2, -1).T
    return np.asarray(KDTree(centres).query(positions, p=np.inf)[0] <= GUARD)


def _filled(bags: Array) -> Array:
    return np.asarray(np.isfinite(bags[..., 0]).any(1))

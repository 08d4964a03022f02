"""Cutting a scene into a training and a test part that share no target and no neighbourhood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hyperswath_bench.truth import pixels_of
from hyperswath_core.errors import InputError
from hyperswath_core.points import Point
from hyperswath_core.scene import Scene

TRAINING_SHARE = 0.6
Part = tuple[Scene, list[Point]]


def split_scene(scene: Scene, truth: Sequence[Point], guard: int, seed: int) -> tuple[Part, Part]:
    """Training gets a point for each of its targets, and the test part keeps its truth.

    A point made from a region is off by up to two pixels, as in the paper. Targets that reach
    into the `guard` pixels between the parts are in neither.
    """
    shape = scene.cube.shape[0], scene.cube.shape[1]
    areas = [pixels_of(point, shape) for point in truth]
    first, last = np.array([a.min(0) for a in areas]), np.array([a.max(0) for a in areas])
    labels = np.unique([point.label for point in truth], return_inverse=True)[1]

    def merit(cut: tuple[int, int]) -> tuple[int, float]:
        axis, at = cut
        before, after = last[:, axis] < at, first[:, axis] >= at + guard
        torn = (~before & (first[:, axis] < at)) | (~after & (last[:, axis] >= at + guard))
        off_share = abs(before.sum() / len(truth) - TRAINING_SHARE) + abs(
            at / shape[axis] - TRAINING_SHARE
        )
        in_both = len(set(labels[before]) & set(labels[after]))
        return (0, 0.0) if torn.any() else (in_both, -off_share - (~before & ~after).mean())

    cuts = [(axis, at) for axis in (0, 1) for at in range(1, shape[axis] - guard)]
    if not cuts or not merit(best := max(cuts, key=merit))[0]:
        raise InputError(
            f"No cut leaves a class whole targets on both sides of a {guard} pixel guard."
        )
    axis, at = best
    rng, limit = np.random.default_rng(seed), np.where(np.arange(2) == axis, at, shape) - 1
    training, test = [], []
    for point, area in zip(truth, areas, strict=True):
        if area[:, axis].max() < at and point.region is None:
            training.append(point)
        elif area[:, axis].max() < at:
            middle = area[np.square(area - area.mean(0)).sum(1).argmin()]
            line, sample = (middle + rng.integers(-2, 3, 2)).clip(0, limit).tolist()
            training.append(Point(line, sample, point.label))
        elif area[:, axis].min() >= at + guard:
            down, across = (at + guard) * (axis == 0), (at + guard) * (axis == 1)
            test.append(replace(point, line=point.line - down, sample=point.sample - across))
    return (_crop(scene, axis, slice(at)), training), (
        _crop(scene, axis, slice(at + guard, None)),
        test,
    )


def _crop(scene: Scene, axis: int, span: slice) -> Scene:
    if axis == 0:
        return replace(scene, cube=scene.cube[span], grid=None)
    calibration = scene.calibration
    if calibration.dark is not None and calibration.white is not None:
        calibration = replace(
            calibration, dark=calibration.dark[span], white=calibration.white[span]
        )
    return replace(scene, cube=scene.cube[:, span], calibration=calibration, grid=None)

"""Labelled descriptors of a scene: from its truth, from implants, or from the paper's own guess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter

from hyperswath_core.arrays import Array, spans
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_train.evaluation.truth import pixels_of
from hyperswath_train.stim_tuning.weight_search import TuningCase

PSEUDO_SHARE = 0.05
IMPLANT_SPACING, LARGEST_IMPLANT, LEAST_COVER = 20, 3, 0.2
IMPLANT_PIXELS = 1 << 19  # of a larger scene, only the middle lines take implants
BACKGROUND_PIXELS, SAMPLE_PIXELS = 1 << 17, 1 << 14  # that a case keeps


@dataclass(frozen=True, eq=False)
class LabelledScene:
    name: str
    descriptors: Array  # scaled, (lines, samples, 3)
    # Each object is (targets, pixels) flat indices: a target is found if one of its pixels is.
    objects: list[Array]
    background: Array  # a mask
    unlabelled: Array  # a mask of the pixels that a threshold would be fitted on

    def case(self, area: int = 0, areas: int = 1) -> TuningCase:
        """One of several areas from top to bottom, with equal shares of objects and background."""
        flat = self.descriptors.reshape(-1, 3)
        valid = ~np.isnan(flat[:, 0])
        objects = sorted(self.objects, key=np.min)
        objects = objects[len(objects) * area // areas : len(objects) * (area + 1) // areas]
        targets = [pixels[valid[pixels]] for rows in objects for pixels in rows]
        targets = [pixels for pixels in targets if len(pixels)]
        background = np.array_split(np.flatnonzero(self.background.ravel() & valid), areas)[area]
        name = self.name if areas == 1 else f"{self.name}, area {area + 1} of {areas}"
        if not targets or not len(background):
            raise InputError(f"{name} has no valid {'background' if targets else 'target'} pixel.")
        rng = np.random.default_rng(0)

        def some(pixels: Array, most: int) -> Array:
            return np.ascontiguousarray(flat[rng.permutation(pixels)[:most]].T)

        return TuningCase(
            name,
            np.ascontiguousarray(flat[np.concatenate(targets)].T),
            np.cumsum([0, *map(len, targets[:-1])]),
            some(background, BACKGROUND_PIXELS),
            some(np.flatnonzero(self.unlabelled.ravel() & valid), SAMPLE_PIXELS),
        )


def scaled_descriptors(stim: Stim, scene: Scene) -> Array:
    stim = replace(stim, calibration=scene.calibration, bands=scene.bands, every_descriptor=True)
    baseline, descriptors = stim.survey(scene.cube)
    if not len(baseline.sample):
        raise InputError(f"{scene.path} has no valid pixel.")
    return baseline.scaling(descriptors)


def by_truth(name: str, descriptors: Array, points: Sequence[Point]) -> LabelledScene:
    """Every pixel of a region is a target. A point is one target, somewhere within its error."""
    shape = descriptors.shape[:2]
    objects, background = [], np.ones(shape, bool)
    for point in points:
        pixels = np.ravel_multi_index(tuple(pixels_of(point, shape).T), shape)
        objects.append(pixels[None] if point.region is None else pixels[:, None])
        background.flat[pixels] = False
    return LabelledScene(name, descriptors, objects, background, np.ones(shape, bool))


def by_pseudo_labels(name: str, descriptors: Array) -> LabelledScene:
    """The paper's labels: the top of the equal-weight score."""
    scores = descriptors.mean(-1)
    top = scores >= np.nanquantile(scores, 1 - PSEUDO_SHARE)
    objects = list(np.flatnonzero(top)[:, None, None])
    return LabelledScene(name, descriptors, objects, ~top, np.ones_like(top))


def by_implants(name: str, stim: Stim, scene: Scene, rng: np.random.Generator) -> LabelledScene:
    cube, marks = implant(scene, rng)
    descriptors = scaled_descriptors(stim, Scene(scene.path, cube, Bands(), Calibration()))
    pixels = np.flatnonzero(marks)
    pixels = pixels[np.argsort(marks.flat[pixels], kind="stable")]
    objects = np.split(pixels[:, None], np.flatnonzero(np.diff(marks.flat[pixels])) + 1)
    # Implants are far denser than real anomalies, so the windows that hold one are left out.
    clear = ~maximum_filter(marks > 0, 2 * stim.fusion.radius + 1)
    return LabelledScene(name, descriptors, objects, clear, clear)


def implant(scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
    """A calibrated copy with small squares mixed in, and a map of their numbers, from 1.

    Each square is a spectrum from elsewhere in the scene, half of them bent by a smooth curve.
    """
    lines, samples, _ = scene.cube.shape
    kept, used = min(lines, max(1, IMPLANT_PIXELS // samples)), np.flatnonzero(scene.usable_bands())
    if not len(used):
        raise InputError(f"{scene.path} has no band that is valid and varies.")
    raw, cube = scene.cube[(lines - kept) // 2 :], np.empty((kept, samples, len(used)), np.float32)
    for strip in spans(kept, IMPLANT_SPACING):
        cube[strip] = scene.calibration.apply(raw[strip], used)
    valid = ~np.isnan(cube[..., 0])
    grid = slice(IMPLANT_SPACING // 2, None, IMPLANT_SPACING)
    sites = np.argwhere(valid[grid, grid])
    if not len(sites):
        raise InputError(f"{scene.path} has too few valid pixels to implant anomalies in.")
    donors = cube[tuple(rng.choice(np.argwhere(valid), len(sites)).T)]
    curves = gaussian_filter1d(rng.normal(size=donors.shape), max(1, len(used) / 30))
    bends = 0.3 * curves / curves.std() * rng.integers(2, size=(len(sites), 1))
    marks = np.zeros(valid.shape, int)
    for k, (line, sample) in enumerate(sites * IMPLANT_SPACING + IMPLANT_SPACING // 2):
        side, cover = rng.integers(1, LARGEST_IMPLANT + 1), rng.uniform(LEAST_COVER, 1)
        square = np.s_[line : line + side, sample : sample + side]
        cube[square] += cover * (donors[k] * np.exp(bends[k]) - cube[square])
        marks[square] = k + 1
    return cube, marks

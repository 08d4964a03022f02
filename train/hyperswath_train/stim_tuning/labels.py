"""Labels a scene's pixels as anomaly or background, so that STIM's weights can be tuned.

The labels come from the user's truth, from implants (small made-up anomalies that are mixed into
the scene), or from pseudo-labels (the paper's method, which takes the highest scores as anomalies).
A pixel's descriptors are the three numbers that STIM's weights combine into a score.
"""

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

PSEUDO_SHARE = 0.05  # the share of the pixels that pseudo-labels call anomalies
# The spacing and the largest side are in pixels. Cover is the implant's share of a pixel.
IMPLANT_SPACING, LARGEST_IMPLANT, LEAST_COVER = 20, 3, 0.2
IMPLANT_PIXELS = 1 << 19  # a larger scene is cropped to its middle lines before implanting
BACKGROUND_PIXELS, SAMPLE_PIXELS = 1 << 17, 1 << 14  # the most that a tuning case keeps


@dataclass(frozen=True, eq=False)
class LabelledScene:
    """A scene's descriptors, with the pixels that count as anomalies and as background."""

    name: str
    descriptors: Array  # scaled, (lines, samples, 3)
    # Each object is a labelled anomaly, as (targets, pixels) flat indices. A target counts as found
    # if any of its pixels is flagged.
    objects: list[Array]
    background: Array  # a mask
    unlabelled: Array  # a mask of the pixels that a threshold would be fitted on

    def case(self, area: int = 0, areas: int = 1) -> TuningCase:
        """Return the tuning case for one of `areas` parts of the scene, counted from the top.

        The parts have equal shares of the objects and of the background.
        """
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

        def random_sample(pixels: Array, limit: int) -> Array:
            return np.ascontiguousarray(flat[rng.permutation(pixels)[:limit]].T)

        return TuningCase(
            name,
            np.ascontiguousarray(flat[np.concatenate(targets)].T),
            np.cumsum([0, *map(len, targets[:-1])]),
            random_sample(background, BACKGROUND_PIXELS),
            random_sample(np.flatnonzero(self.unlabelled.ravel() & valid), SAMPLE_PIXELS),
        )


def scaled_descriptors(stim: Stim, scene: Scene) -> Array:
    """Return all three descriptors, (lines, samples, 3), scaled as STIM does before weighting."""
    stim = replace(stim, calibration=scene.calibration, bands=scene.bands, every_descriptor=True)
    baseline, descriptors = stim.survey(scene.cube)
    if not len(baseline.sample):
        raise InputError(f"{scene.path} has no valid pixel.")
    return baseline.scaling(descriptors)


def label_from_truth(name: str, descriptors: Array, points: Sequence[Point]) -> LabelledScene:
    """Label a scene from the user's points and regions.

    Every pixel of a region is a target. A point is one target, somewhere within its error.
    """
    shape = descriptors.shape[:2]
    objects, background = [], np.ones(shape, bool)
    for point in points:
        pixels = np.ravel_multi_index(tuple(pixels_of(point, shape).T), shape)
        objects.append(pixels[None] if point.region is None else pixels[:, None])
        background.flat[pixels] = False
    return LabelledScene(name, descriptors, objects, background, np.ones(shape, bool))


def label_from_pseudo_labels(name: str, descriptors: Array) -> LabelledScene:
    """Label a scene as the paper does: the top scores under equal weights are the anomalies."""
    scores = descriptors.mean(-1)
    top = scores >= np.nanquantile(scores, 1 - PSEUDO_SHARE)
    objects = list(np.flatnonzero(top)[:, None, None])
    return LabelledScene(name, descriptors, objects, ~top, np.ones_like(top))


def label_from_implants(
    name: str, stim: Stim, scene: Scene, rng: np.random.Generator
) -> LabelledScene:
    """Implant anomalies in a copy of the scene, and label that copy."""
    cube, implant_ids = implant(scene, rng)
    descriptors = scaled_descriptors(stim, Scene(scene.path, cube, Bands(), Calibration()))
    pixels = np.flatnonzero(implant_ids)
    pixels = pixels[np.argsort(implant_ids.flat[pixels], kind="stable")]
    objects = np.split(pixels[:, None], np.flatnonzero(np.diff(implant_ids.flat[pixels])) + 1)
    # Implants are far denser than real anomalies, so the windows that hold one are left out.
    clear = ~maximum_filter(implant_ids > 0, 2 * stim.fusion.radius + 1)
    return LabelledScene(name, descriptors, objects, clear, clear)


def implant(scene: Scene, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a calibrated copy of the scene with small squares mixed in, and a map of them.

    The map numbers the squares from 1, and is 0 elsewhere. Each square takes a spectrum from
    elsewhere in the scene, and about half of those spectra are multiplied by a random smooth curve.
    """
    lines, samples, _ = scene.cube.shape
    kept_lines, used = (
        min(lines, max(1, IMPLANT_PIXELS // samples)),
        np.flatnonzero(scene.usable_bands()),
    )
    if not len(used):
        raise InputError(f"{scene.path} has no band that is valid and varies.")
    raw, cube = (
        scene.cube[(lines - kept_lines) // 2 :],
        np.empty((kept_lines, samples, len(used)), np.float32),
    )
    for strip in spans(kept_lines, IMPLANT_SPACING):
        cube[strip] = scene.calibration.apply(raw[strip], used)
    valid = ~np.isnan(cube[..., 0])
    grid = slice(IMPLANT_SPACING // 2, None, IMPLANT_SPACING)
    sites = np.argwhere(valid[grid, grid])
    if not len(sites):
        raise InputError(f"{scene.path} has too few valid pixels to implant anomalies in.")
    donors = cube[tuple(rng.choice(np.argwhere(valid), len(sites)).T)]
    curves = gaussian_filter1d(rng.normal(size=donors.shape), max(1, len(used) / 30))
    bends = 0.3 * curves / curves.std() * rng.integers(2, size=(len(sites), 1))
    implant_ids = np.zeros(valid.shape, int)
    for k, (line, sample) in enumerate(sites * IMPLANT_SPACING + IMPLANT_SPACING // 2):
        side, cover = rng.integers(1, LARGEST_IMPLANT + 1), rng.uniform(LEAST_COVER, 1)
        square = np.s_[line : line + side, sample : sample + side]
        cube[square] += cover * (donors[k] * np.exp(bends[k]) - cube[square])
        implant_ids[square] = k + 1
    return cube, implant_ids

"""Bringing the user's spectra to the bands and units of the training scenes."""

import logging
from collections.abc import Sequence

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.bands import describe_band_numbers
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_train.data.pixels import evenly
from hyperswath_train.data.training_scenes import TrainingScenes
from hyperswath_train.lessons.light import SceneLight

log = logging.getLogger(__name__)

LEAST_COVERED = 0.5  # the share of the scene's used bands that the spectra must cover
LEAST_PLANTED, MOST_PLANTED = 8, 64  # spectra of each class
LEAST_COVER = 0.5  # of a pixel, that a planted spectrum fills


def as_the_camera_sees(
    spectra: Sequence[Spectrum], scenes: TrainingScenes, ground: Array
) -> tuple[dict[str, Array], Array]:
    """Return each class's (spectra, covered bands), and the mask of the used bands they cover.

    `ground` is a sample of the scenes' valid (pixels, used bands).
    """
    first, used = scenes.scenes[0], scenes.used
    centres = None if first.bands.wavelength_nm is None else first.bands.wavelength_nm[used]
    light = SceneLight(ground, centres, any(x.calibration.white is not None for x in scenes.scenes))
    values = np.array([x.for_bands(first.bands, first.cube.shape[2], used) for x in spectra])
    _covered_bands(spectra, values, used)
    for spectrum, row in zip(spectra, values, strict=True):
        if not np.nanmax(row) > 0:
            raise InputError(f"{spectrum.name!r} in {spectrum.source} has no value above zero.")
    values = np.array(list(map(light.in_scene_units, spectra, values)))
    if not (covered := _covered_bands(spectra, values, used)).all():
        left_out = describe_band_numbers(used[~covered])
        log.warning("These bands are not used, since a spectrum has no value there: %s.", left_out)
    labels = np.array([spectrum.label for spectrum in spectra])
    classes = {x: values[labels == x][:, covered] for x in dict.fromkeys(labels.tolist())}
    for label, of_class in classes.items():
        log.info("Spectra of the class %s: %d.", label, len(of_class))
    return classes, covered


def at_several_covers(spectra: Array, ground: Array) -> Array:
    """Return one class's spectra, each mixed with the mean of the ground."""
    spectra = evenly(spectra, MOST_PLANTED)
    spectra = np.resize(spectra, (max(LEAST_PLANTED, len(spectra)), spectra.shape[1]))
    cover, mean = np.linspace(1, LEAST_COVER, len(spectra))[:, None], ground.mean(0)
    return np.asarray(mean + cover * (spectra - mean))


def _covered_bands(spectra: Sequence[Spectrum], values: Array, used: Array) -> Array:
    """Return a mask of the used bands in which every spectrum has a value, if they are enough."""
    covered = np.isfinite(values).all(0)
    if covered.mean() < LEAST_COVERED:
        least = spectra[np.isfinite(values).sum(1).argmin()]
        raise InputError(
            f"The spectra cover only {covered.sum()} of the scene's {len(used)} bands. Check the "
            f"wavelengths of the scene, and of {least.name!r} in {least.source}."
        )
    return np.asarray(covered)

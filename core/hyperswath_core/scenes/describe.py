"""Describing a scene in text, for `hyperswath info`."""

import numpy as np

from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.bands import describe_band_numbers, describe_wavelengths
from hyperswath_core.sensor.level import level_of, sample_pixels


def describe_scene(scene: Scene) -> dict[str, str]:
    (lines, samples, bands), calibration = scene.cube.shape, scene.calibration
    usable = scene.usable_bands()
    facts = {
        "format": scene.storage,
        "size": f"{lines} lines x {samples} samples x {bands} bands",
        "type": scene.cube.dtype.name,
        "wavelengths": describe_wavelengths(scene.bands),
    }
    good = np.ones(bands, bool) if scene.bands.good is None else scene.bands.good
    facts["bad bands"] = describe_band_numbers(np.flatnonzero(~good))
    if lines * samples > 1:
        facts["flat or empty"] = describe_band_numbers(np.flatnonzero(good & ~usable))
    if calibration.dark is not None:
        facts["values"] = "(raw - dark) / (white - dark)"
    elif calibration.scale != 1:
        facts["values"] = f"divided by {calibration.scale:g}"
    if calibration.ignore is not None:
        facts["ignore value"] = f"{calibration.ignore:g}"
    if good.any():
        used = np.flatnonzero(usable if usable.any() else good)
        levels = level_of(sample_pixels(scene.cube, calibration, used))
        facts["level"] = f"{np.median(levels):.4g}" if len(levels) else "no valid pixel in a sample"
    facts["map"] = str(scene.grid or "none")
    if scene.grid and scene.grid.crs:
        lon, lat = scene.grid.lon_lat(np.array([lines // 2]), np.array([samples // 2]))
        facts["centre"] = f"longitude {lon[0]:.6f}, latitude {lat[0]:.6f}"
    return facts

"""A scene or a model in words."""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.level import level_of, sample_pixels
from hyperswath_core.model import Bands, Model
from hyperswath_core.scene import Scene

PICKS_LISTED = 50


def describe_scene(scene: Scene) -> dict[str, str]:
    (lines, samples, bands), calibration = scene.cube.shape, scene.calibration
    usable = scene.usable_bands()
    facts = {
        "format": scene.storage,
        "size": f"{lines} lines x {samples} samples x {bands} bands",
        "type": scene.cube.dtype.name,
        "wavelengths": _wavelengths(scene.bands),
    }
    good = np.ones(bands, bool) if scene.bands.good is None else scene.bands.good
    facts["bad bands"] = _runs(np.flatnonzero(~good))
    if lines * samples > 1:
        facts["flat or empty"] = _runs(np.flatnonzero(good & ~usable))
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


def describe_model(model: Model) -> dict[str, str]:
    student = model.student
    return {
        "model id": model.id,
        "classes": ", ".join(model.classes),
        "bands": f"{student.bands}, of which {len(student.used)} are used",
        "unused bands": _runs(np.setdiff1d(np.arange(student.bands), student.used)),
        "wavelengths": _wavelengths(model.bands),
        "level": f"{level_of(model.typical):.4g}",
        "student": f"{len(student.bias1)} and {len(student.bias2)} hidden units",
        **{name: str(value) for name, value in model.training.items()},
    }


def describe_picks(model: Model, scenes: list[str]) -> tuple[str, list[dict[str, object]]]:
    """A title, and a row for each point; past some tens of points, for the doubtful ones first."""
    doubtful = sum(bool(pick["doubt"]) for pick in model.picks)
    picks, title = (
        model.picks,
        f"The target at each point. In doubt: {doubtful} of {len(model.picks)}.",
    )
    if len(picks) > max(PICKS_LISTED, doubtful):
        picks = sorted(picks, key=lambda pick: not pick["doubt"])[: max(PICKS_LISTED, doubtful)]
        title += f" These are {len(picks)}; the model file's manifest lists them all."
    return title, [
        {"class": pick["label"]}
        | ({"scene": scenes[pick["scene"]]} if len(scenes) > 1 else {})
        | {f"{key}: line, sample": "{}, {}".format(*pick[key]) for key in ("point", "pixel")}
        | {"score": pick["score"], "looks wrong because": pick["doubt"]}
        for pick in picks
    ]


def _wavelengths(bands: Bands) -> str:
    centres = bands.wavelength_nm
    return "not given" if centres is None else f"{centres.min():.1f} to {centres.max():.1f} nm"


def _runs(indices: Array) -> str:
    if not len(indices):
        return "none"
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
    return f"{len(indices)} ({listed}, counted from 0)"

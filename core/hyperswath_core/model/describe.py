"""Describing a model in text, for `info`, `train` and the service."""

import numpy as np

from hyperswath_core.model.model import Model
from hyperswath_core.sensor.bands import describe_band_numbers, describe_wavelengths
from hyperswath_core.sensor.level import level_of

PICKS_LISTED = 50


def describe_model(model: Model) -> dict[str, str]:
    student = model.student
    return {
        "model id": model.id,
        "classes": ", ".join(model.classes),
        "bands": f"{student.bands}, of which {len(student.used)} are used",
        "unused bands": describe_band_numbers(np.setdiff1d(np.arange(student.bands), student.used)),
        "wavelengths": describe_wavelengths(model.bands),
        "level": f"{level_of(model.band_rms):.4g}",
        "student": f"{len(student.bias1)} and {len(student.bias2)} hidden units",
        **{name: str(value) for name, value in model.training.items()},
    }


def describe_picks(model: Model, scenes: list[str]) -> tuple[str, list[dict[str, object]]]:
    """Return a title and table rows that show which pixel training picked at each point.

    With more than PICKS_LISTED points, all doubtful picks come first, and others are listed only up
    to that limit.
    """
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

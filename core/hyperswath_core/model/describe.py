"""Describing a model in text, for `info`, `train` and the service."""

from typing import TypedDict

import numpy as np

from hyperswath_core.model.model import Model
from hyperswath_core.sensor.bands import describe_band_numbers, describe_wavelengths
from hyperswath_core.sensor.level import level_of

PICKS_LISTED = 50
MISSED_LISTED = 5
LEFT_OUT = "points found when left out"  # the key of a `LeftOut` in `Model.training`
GOOD, FAIR = 0.75, 0.5  # the least shares of a class's points that are found, for these verdicts


class LeftOut(TypedDict):
    """How many of each class's points the other points find, when each is left out."""

    tested: list[int]  # for each class; 0 if it has only one point
    found: list[int]
    missed: list[int]  # indices into `Model.picks`


def describe_model(model: Model) -> dict[str, str]:
    student, training = model.student, dict(model.training)
    if counts := training.get(LEFT_OUT):
        found, tested = sum(counts["found"]), sum(counts["tested"])
        training[LEFT_OUT] = f"{found} of {tested}" if tested else "too few points to test"
    return {
        "model id": model.id,
        "classes": ", ".join(model.classes),
        "bands": f"{student.bands}, of which {len(student.used)} are used",
        "unused bands": describe_band_numbers(np.setdiff1d(np.arange(student.bands), student.used)),
        "wavelengths": describe_wavelengths(model.bands),
        "level": f"{level_of(model.band_rms):.4g}",
        "student": f"{len(student.bias1)} and {len(student.bias2)} hidden units",
        **{name: str(value) for name, value in training.items()},
    }


def describe_picks(model: Model, scenes: list[str]) -> tuple[str, list[dict[str, object]]]:
    """Return a title and table rows that show which pixel training picked at each point.

    With more than PICKS_LISTED points, all doubtful picks come first, and others are listed only up
    to that limit.
    """
    doubtful = sum(bool(pick["doubt"]) for pick in model.picks)
    where = "point, and each match to a spectrum" if "spectra" in model.training else "point"
    picks, title = (
        model.picks,
        f"The target at each {where}. In doubt: {doubtful} of {len(model.picks)}.",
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


def describe_verdict(model: Model) -> str:
    """Say how many points are found when each is left out, whether that is good, and what to do.

    Each class has a line. The text is empty for a model that holds no such test.
    """
    if not (counts := model.training.get(LEFT_OUT)):
        return ""
    several = len(model.classes) > 1
    return "\n".join(
        f"Verdict{f' on {name}' if several else ''}: {_class_verdict(model, counts, k)}"
        for k, name in enumerate(model.classes)
    )


def _class_verdict(model: Model, counts: LeftOut, class_id: int) -> str:
    found, tested = counts["found"][class_id], counts["tested"][class_id]
    if not tested:
        return f"untested. {_how_to_test(model, class_id)}"
    result = f"It finds {found} of {tested} points when each is left out."
    if found == tested:
        return f"good. {result}"
    check = f"Check {_missed_points(model, counts, class_id)}"
    if found >= GOOD * tested:
        return f"good. {result} {check}."
    if found >= FAIR * tested:
        return f"fair. {result} Expect it to miss some targets. {check}, and mark more targets."
    return (
        f"poor. {result} Do not rely on it yet. {check}. If the points are right, mark more "
        "targets, and give each material a class of its own."
    )


def _how_to_test(model: Model, class_id: int) -> str:
    evaluate = "To test it, run `hyperswath evaluate` on a scene with known targets."
    picks = sum(pick["label"] == model.classes[class_id] for pick in model.picks)
    if "spectra" in model.training and picks:
        return f"It learned from the {picks} places in its picture; check that they are the target."
    if "spectra" in model.training:
        return f"The scenes hold no clear match to it. {evaluate}"
    if "added to" in model.training and not picks:
        return f"It has no new point, so the earlier model's verdict stands. {evaluate}"
    return "Mark at least two targets, so that each can be checked by the others."


def _missed_points(model: Model, counts: LeftOut, class_id: int) -> str:
    picks = [model.picks[k] for k in counts["missed"]]
    picks = [pick for pick in picks if pick["label"] == model.classes[class_id]]
    several_scenes = any(pick["scene"] for pick in model.picks)
    places = [
        "({}, {})".format(*pick["point"]) + (f" in scene {pick['scene'] + 1}" * several_scenes)
        for pick in picks[:MISSED_LISTED]
    ]
    more = f" and {len(picks) - len(places)} more" if len(picks) > len(places) else ""
    return f"the point{'s' * (len(picks) > 1)} at line, sample {', '.join(places)}{more}"

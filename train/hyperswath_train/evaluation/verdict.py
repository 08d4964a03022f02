"""Sums up an evaluation in a few sentences, which begin with a grade."""

from collections.abc import Sequence

import numpy as np

from hyperswath_train.evaluation.comparison import MODES, ClassResult
from hyperswath_train.evaluation.metrics import nauc

MODE = MODES["pixel"]  # the grade is for the mode that runs in flight
# For each grade, the least share of the targets found, and the most false alarms as a multiple of
# those that the rate allows.
GRADES = {"good": (0.8, 3), "fair": (0.5, 10), "poor": (0, np.inf)}
FEWEST_ALLOWED = 2  # in a small scene, a few false pixels may be chance
WELL_RANKED_NAUC = 0.8  # from here up, a bad grade is the threshold's doing
TRAINING_SCENE = (
    "This is the training scene, so the figures flatter the model and earn no grade. Evaluate on "
    "another scene, or with --split."
)


def grade(targets: int, found: int, alarms: int, allowed: float) -> str:
    return next(
        name
        for name, (share, multiple) in GRADES.items()
        if found / targets >= share and alarms <= multiple * max(allowed, FEWEST_ALLOWED)
    )


def verdict(results: Sequence[ClassResult], rate: float, is_training_scene: bool) -> str:
    """Say how well Pixel Mode does at its threshold, and beside the classical detectors."""
    counts = np.array([(len(each.truth.starts), *each.flagged(MODE)) for each in results])
    targets, found, alarms, background = counts.sum(0).tolist()
    overall = grade(targets, found, alarms, rate * background)
    sentences = [
        TRAINING_SCENE if is_training_scene else f"{overall.capitalize()}.",
        f"{MODE} finds {found} of {targets} targets and flags {alarms:,} of the background's "
        f"pixels, where the false-alarm rate allows {rate * background:,.1f}.",
    ]
    poor = [
        f"{each.name} (finds {found} of {targets}, flags {alarms:,})"
        for each, (targets, found, alarms, background) in zip(results, counts.tolist(), strict=True)
        if grade(targets, found, alarms, rate * background) == "poor"
    ]
    if 0 < len(poor) < len(results):
        sentences.append(f"It does poorly on {', '.join(poor)}.")
    areas = {name: _mean_nauc(results, name) for name in results[0].scores}
    best = max((name for name in areas if name not in MODES.values()), key=areas.__getitem__)
    sentences.append(
        f"Its NAUC over targets is {areas[MODE]:.2f}, and that of the best classical detector, "
        f"{best}, is {areas[best]:.2f}."
    )
    if overall != "good" and areas[MODE] >= WELL_RANKED_NAUC:
        change = "higher" if grade(targets, found, 0, 0) != "good" else "lower"
        sentences.append(f"So it ranks the targets well: try a {change} --false-alarm-rate.")
    return f"Verdict: {' '.join(sentences)}"


def _mean_nauc(results: Sequence[ClassResult], detector: str) -> float:
    splits = (each.truth.split(each.scores[detector]) for each in results)
    return float(np.mean([nauc(best, background) for best, _, background in splits]))

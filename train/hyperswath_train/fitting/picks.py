"""Finds the picks: the pixel near each of the user's points that training took as the target."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import TargetPick
from hyperswath_core.model.thresholds import Thresholds
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_runtime.backends.base import Backend
from hyperswath_train.data.bags import BAG_OFFSETS, Bags
from hyperswath_train.data.first_guess import COARSE_RIDGE, FirstGuess
from hyperswath_train.fitting.fit import FittedNetworks
from hyperswath_train.recipes import EnsembleRecipe
from hyperswath_train.vectors import unit

LEAST_TRUST = 0.5  # a point that the first guess trusts less than this is reported as doubtful
DOUBTFUL_RATE = 1e-2  # a pick under the threshold for this false-alarm rate was not learned
# A pick is doubtful if its whitened cosine to another class is over RIVAL_COSINE, and RIVAL_LEAD
# more than that to its own.
RIVAL_COSINE, RIVAL_LEAD = 0.9, 0.1
MOST_EXAMPLES = 32  # the most bags of each class that a model keeps as examples


def pick_targets(
    bags: Bags,
    points: Sequence[Point],
    fitted: FittedNetworks,
    pixel: Backend,
    thresholds: Thresholds,
) -> tuple[list[TargetPick], Array]:
    """Return each point's pick, and each class's mean spectrum over the picks not in doubt."""
    class_ids, guess = bags.labels.argmax(1), fitted.guess
    scores = pixel.score([bags.positives])[np.arange(len(class_ids)), :, class_ids]
    merit = (
        guess.pick.numpy()
        if isinstance(fitted.recipe, EnsembleRecipe)
        else np.nan_to_num(scores, nan=-np.inf)
    )
    best = bags.best_of_each_group(merit.max(1))
    pixel_ids, floors, picks = merit[best].argmax(1), thresholds.at(DOUBTFUL_RATE), []
    for bag, index in zip(best, pixel_ids, strict=True):
        point, (scene, *corner) = points[bags.groups[bag]], bags.positive_corners[bag].tolist()
        doubt = ""
        if guess.trust[bag] < LEAST_TRUST:
            doubt = "nothing near it is like the other points' targets"
        elif scores[bag, index] < floors[class_ids[bag]]:
            doubt = "nothing near it stands out from the background"
        picks.append(
            TargetPick(
                label=point.label,
                scene=scene,
                point=[point.line, point.sample],
                pixel=(corner + BAG_OFFSETS[index]).tolist(),
                score=round(float(scores[bag, index]), 2),
                doubt=doubt,
            )
        )
    labels_at = defaultdict(set)
    for pick in picks:
        labels_at[(pick["scene"], *pick["pixel"])].add(pick["label"])
    for pick in picks:
        if len(labels_at[(pick["scene"], *pick["pixel"])]) > 1:
            pick["doubt"] = pick["doubt"] or "a point of another class took the same pixel"
    spectra = bags.positives[best, pixel_ids]
    for pick, rival in zip(
        picks, rivals(spectra, bags.labels[best], fitted.background), strict=True
    ):
        if rival >= 0 and not pick["doubt"]:
            pick["doubt"] = f"its pixel looks like the class {bags.classes[rival]}"
    weights = bags.labels[best] * np.array([[1e-6 if pick["doubt"] else 1] for pick in picks])
    return picks, np.asarray((weights / weights.sum(0)).T @ spectra, np.float32)


def rivals(spectra: Array, labels: Array, background: BackgroundStats) -> Array:
    """Return, for each picked spectrum, the other class that it belongs to by its looks, or -1.

    It is compared with the other picks of its own class, since it would match itself.
    """
    units = unit((spectra - background.mean) @ background.whitener(COARSE_RIDGE))
    sums = labels.T @ units
    own = (units * unit(labels @ sums - units)).sum(1)
    others = np.where(labels, -1, units @ unit(sums).T)
    return np.where(
        others.max(1) > np.maximum(own + RIVAL_LEAD, RIVAL_COSINE), others.argmax(1), -1
    )


def examples(bags: Bags, guess: FirstGuess) -> Array:
    """Return the positive bags on which `hyperswath evaluate` trains the classical detectors.

    The shape is (classes, bags, 25, used bands). Classes with fewer bags are padded with NaN.
    """
    best = bags.best_of_each_group(guess.pick.sum(1).numpy())
    chosen = [best[of_class[best]][:MOST_EXAMPLES] for of_class in bags.labels.T]
    kept = np.full(
        (len(chosen), max(map(len, chosen)), *bags.positives.shape[1:]), np.nan, np.float32
    )
    for row, of_class in zip(kept, chosen, strict=True):
        row[: len(of_class)] = bags.positives[of_class]
    return kept

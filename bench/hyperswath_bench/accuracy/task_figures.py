"""How well one detector did on one task.

A task's truth is an integer image: 0 is background, each positive number is one target, and -1 is
not scored.
"""

from collections.abc import Iterable

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_runtime.detections.record import Detection
from hyperswath_train.evaluation.metrics import nauc

# A detection finds the targets in its bounding box unless it is mostly background, with more than
# this many background pixels.
SPARE_PIXELS = 25


def ranking(scores: Array, truth: Array) -> float:
    """Return the mean of two NAUCs: of each target's best pixel, and of all the targets' pixels.

    A NaN score counts against the detector, in the background as well as in a target.
    """
    background = np.nan_to_num(scores[truth == 0], nan=np.inf)
    target_scores, owners = scores[truth > 0], truth[truth > 0]
    peaks = np.array([target_scores[owners == target].max() for target in np.unique(owners)])
    return (nauc(peaks, background) + nauc(target_scores, background)) / 2


def found_and_flagged(detections: Iterable[Detection], truth: Array) -> tuple[float, float]:
    """Return the share of the targets that the detections find, and of the background they flag.

    A detection's pixels are taken to be background only as far as they outnumber the pixels in its
    bounding box that are not.
    """
    is_found, flagged_pixels = np.zeros(truth.shape, bool), 0
    for detection in detections:
        box = np.ix_(detection.lines, detection.samples)
        explained = min(detection.size, int(np.count_nonzero(truth[box])))
        unexplained = detection.size - explained
        flagged_pixels += unexplained
        is_found[box] |= unexplained <= max(SPARE_PIXELS, explained)
    found, targets = (len(np.unique(truth[(truth > 0) & where])) for where in (is_found, True))
    return found / targets, flagged_pixels / int(np.count_nonzero(truth == 0))

"""Areas under the ROC curve. A target whose score is NaN ranks lowest."""

import numpy as np

from hyperswath_core.arrays import Array

LOW_RATE = 1e-3


def false_alarm_rates(targets: Array, background: Array, tie: float = 1.0) -> Array:
    """Return, for each target, the share of the valid background that scores higher.

    A background pixel that ties with the target counts as `tie` of a false alarm.
    """
    background = np.sort(background[~np.isnan(background)], axis=None)
    targets = np.where(np.isnan(targets), -np.inf, targets).ravel()
    below, up_to = (np.searchsorted(background, targets, side) for side in ("left", "right"))
    return np.asarray((len(background) - up_to + tie * (up_to - below)) / len(background))


def auc(targets: Array, background: Array) -> float:
    return float(1 - false_alarm_rates(targets, background, tie=0.5).mean())


def nauc(targets: Array, background: Array, max_rate: float = LOW_RATE) -> float:
    """Return the area under the ROC curve up to `max_rate`, divided by `max_rate` (Eq. 45).

    Ties count against the detector.
    """
    return float((1 - false_alarm_rates(targets, background) / max_rate).clip(0).mean())

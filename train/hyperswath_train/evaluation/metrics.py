"""Areas under the ROC curve. NaN is the lowest score that a target can have."""

import numpy as np

from hyperswath_core.arrays import Array

LOW_RATE = 1e-3


def false_alarm_rates(targets: Array, background: Array, tie: float = 1.0) -> Array:
    """For each target, the share of the valid background that scores higher; a tie counts `tie`."""
    background = np.sort(background[~np.isnan(background)], axis=None)
    targets = np.where(np.isnan(targets), -np.inf, targets).ravel()
    below, up_to = (np.searchsorted(background, targets, side) for side in ("left", "right"))
    return np.asarray((len(background) - up_to + tie * (up_to - below)) / len(background))


def auc(targets: Array, background: Array) -> float:
    return float(1 - false_alarm_rates(targets, background, tie=0.5).mean())


def nauc(targets: Array, background: Array, max_rate: float = LOW_RATE) -> float:
    """The area up to `max_rate`, divided by it (Eq. 45). Ties count against the detector."""
    return float((1 - false_alarm_rates(targets, background) / max_rate).clip(0).mean())

"""The classical detectors that `hyperswath bench tasks` compares with.

They get the same training scene and points as Hyperswath, and nothing from a trained model.
"""

import numpy as np
from scipy import ndimage

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.evaluation.classical_detectors import (
    ace,
    matched_filter,
    multiple_instance_signature,
    rx,
)
from hyperswath_train.recipes import BAG_SIDE
from hyperswath_train.vectors import unit

CLEARANCE = 5  # pixels this near a point, along both axes, are not background


def baseline_scores(training: Array, places: Array, test: Array) -> dict[str, Array]:
    """Return each detector's scores for the `test` cube, as (lines, samples).

    `places` holds the line and sample of each point in the `training` cube. "MI-ACE adapted" looks
    for MI-ACE's target, but whitens with the test cube's own statistics.
    """
    marked = np.zeros(training.shape[:2], bool)
    marked[tuple(places.T)] = True
    ground = training[~ndimage.maximum_filter(marked, 2 * CLEARANCE + 1)]
    if len(ground := ground[np.isfinite(ground).all(1)]) < 2:
        raise InputError("The points leave no background in the training scene.")
    trained, flight = BackgroundStats.fit(ground), BackgroundStats.fit(test)
    whitener, flight_whitener = trained.whitener(), flight.whitener()
    bags, ground, z = (
        (x - trained.mean) @ whitener for x in (_bags(training, places), ground, test)
    )
    ace_target, _ = multiple_instance_signature(unit(bags), unit(ground).mean(0))
    smf_target, _ = multiple_instance_signature(bags, ground.mean(0))
    adapted_target = np.linalg.solve(whitener.T, ace_target) @ flight_whitener
    return {
        "MI-ACE": ace(z, ace_target),
        "MI-ACE adapted": ace((test - flight.mean) @ flight_whitener, adapted_target),
        "MI-SMF": matched_filter(z, smf_target),
        "RX": rx(z),
    }


def _bags(cube: Array, places: Array) -> Array:
    """Return the 5 x 5 patch around each place, moved inside the cube, as (places, 25, bands)."""
    corners = np.minimum(places - BAG_SIDE // 2, np.array(cube.shape[:2]) - BAG_SIDE).clip(0)
    patches = [cube[top : top + BAG_SIDE, left : left + BAG_SIDE] for top, left in corners]
    return np.reshape(patches, (len(places), -1, cube.shape[2]))

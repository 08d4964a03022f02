"""Spectral Python's matched filter and ACE, with their statistics worked out in advance."""

import numpy as np
import spectral
from spectral.algorithms import detectors

from hyperswath_bench.peers.stock_runtimes import Scorer
from hyperswath_core.arrays import Array

MATCHED_FILTER, ACE = "matched filter", "ACE"


def classical_detectors(spectra: Array) -> dict[str, Scorer]:
    """Return both detectors for this background, by name. Each takes float32 (pixels, bands)."""
    stats = spectral.calc_stats(spectra[None].astype(np.float64))
    target = 1.5 * spectra[0].astype(np.float64)
    return {
        MATCHED_FILTER: detectors.MatchedFilter(stats, target),
        ACE: detectors.ACE(target, stats),
    }

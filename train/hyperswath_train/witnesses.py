"""Which bag of a group holds its target.

Left to the noisy-OR, a network memorises any one pixel of each group. A target is rather what the
groups of a class share and the background lacks (diverse density), which a matched filter finds.
"""

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.background import Background
from hyperswath_core.tiling import spans

CANDIDATES = 1000  # spectra tried for each class
BAGS_AT_ONCE = 200
BACKGROUND_BAGS = 1000
CERTAIN = 9.0  # standard deviations; stronger matches are all equally likely


def witness_chances(positives: Array, labels: Array, groups: Array, negatives: Array) -> Array:
    """Each positive bag's chance of being the one; they sum to 1 over a group."""
    groups = np.unique(groups, return_inverse=True)[1]
    strength, sizes = np.zeros(len(groups)), np.bincount(groups)
    if sizes.max() > 1:
        negatives = negatives[:BACKGROUND_BAGS]
        background = Background.fit(negatives)
        mean, whitener = background.mean.astype("f4"), background.whitener().astype("f4")
        clutter = np.nan_to_num(negatives - mean) @ whitener
        for own in labels.T:
            white = np.nan_to_num(positives[own] - mean, copy=False) @ whitener
            strength[own] = _best_match(white, groups[own], clutter)
    likelihood = np.exp(strength.clip(0, CERTAIN) ** 2 / 2)
    return np.asarray(likelihood / np.bincount(groups, likelihood)[groups])


def _best_match(bags: Array, groups: Array, clutter: Array) -> Array:
    """Each whitened bag's response to the pixel that best tells all the groups from clutter."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    each, picks = max(1, CANDIDATES // len(starts)), []
    for group in np.split(bags, starts[1:])[:CANDIDATES]:
        pixels = group.reshape(-1, group.shape[-1])
        picks.append(pixels[np.einsum("pb,pb->p", pixels, pixels).argsort()[-each:]])
    filters = np.concatenate(picks)
    filters /= np.linalg.norm(filters, axis=1, keepdims=True).clip(1e-9)
    responses = _responses(bags, filters)
    shared = np.log(np.maximum.reduceat(responses, starts).clip(1)).mean(0)
    usual = np.log(np.quantile(_responses(clutter, filters), 0.9, axis=0).clip(1))
    return np.asarray(responses[:, (shared - usual).argmax()])


def _responses(bags: Array, filters: Array) -> Array:
    """(bags, filters): the highest of each bag's pixels."""
    parts = (np.tensordot(bags[s], filters.T, 1) for s in spans(len(bags), BAGS_AT_ONCE))
    return np.concatenate([part.max(1) for part in parts])

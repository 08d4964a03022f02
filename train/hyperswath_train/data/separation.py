"""Separates clean background from targets that nobody marked.

It uses a matched filter for the target pixels that the first guess chose. A pixel's response is
that filter's output, scaled so that the typical marked target responds with 1.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hyperswath_core.scenes.background import MAD_TO_SIGMA
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.first_guess import FirstGuess
from hyperswath_train.data.pixels import SIDE, TrainingPixels

FILTER_RIDGE = 1e-3
# A pixel whose response reaches the limit is not trusted as background. NEAR_LIMIT applies in and
# around the positive bags, and FAR_LIMIT everywhere else.
FAR_LIMIT, NEAR_LIMIT = 0.6, 0.3
TARGET_SHARE = 0.1  # a pixel whose `FirstGuess.share` is above this is not background either
# A response within this many standard deviations of the background may be just noise.
CLEAR_SIGMAS = 5


@dataclass(frozen=True, eq=False)
class TargetSeparation:
    """The matched filters, and what they show about the training pixels."""

    weight: Tensor  # (positive bags, 25): how often to draw each pixel as its class's target
    clean: Tensor  # (pixels,): safe to take as background
    local: Tensor  # (positive bags, bands): the mean background around each bag
    spill: Tensor  # (classes,): how much of the target shows in the pixels beside its purest pixel
    mean: Tensor  # (bands,): subtracted from a spectrum before the filters are applied
    filters: Tensor  # (bands, classes): scaled so that the typical target's response is 1
    noise: Tensor  # (classes,): the standard deviation of the background's response

    def is_target(self, spectra: Tensor) -> Tensor:
        """Return whether each spectrum of (..., bands) clearly matches some class's target."""
        limit = (CLEAR_SIGMAS * self.noise).clamp(min=FAR_LIMIT)
        return ((spectra - self.mean) @ self.filters > limit).any(-1)


def separate(bags: Bags, pixels: TrainingPixels, guess: FirstGuess) -> TargetSeparation:
    """Build a matched filter for each class, and use it to find the clean background."""
    labels, groups = torch.from_numpy(bags.labels), torch.from_numpy(bags.groups)
    totals = torch.zeros(int(groups.max()) + 1).index_add_(0, groups, guess.share.sum(1))
    weight = guess.share / totals[groups, None] * guess.trust[:, None]

    mean, whitener = pixels.whitening(FILTER_RIDGE)
    sums = _weighted_sum(pixels.spectra, pixels.bags, weight) - weight.sum(1, keepdim=True) * mean
    filters = whitener @ ((labels.T.float() @ sums) @ whitener).T
    point_responses = torch.zeros(len(totals), labels.shape[1]).index_add_(
        0, groups, sums @ filters / guess.trust[:, None]
    )
    for k, in_class in enumerate(labels.T):
        filters[:, k] /= point_responses[groups[in_class].unique(), k].median().clamp(min=1e-12)
    response = pixels.spectra @ filters - mean @ filters

    limit = torch.full((len(response),), FAR_LIMIT).index_fill(
        0, pixels.around.flatten(), NEAR_LIMIT
    )
    clean = pixels.valid & (response < limit[:, None]).all(1)
    clean[pixels.bags[guess.share > TARGET_SHARE]] = False
    in_region = torch.isin(groups, torch.tensor(bags.regions, dtype=groups.dtype))
    clean[pixels.bags[in_region]] = False

    nearby_response = response[pixels.around, labels.int().argmax(1, keepdim=True)].where(
        pixels.valid[pixels.around], torch.nan
    )
    local_median = nearby_response.nanmedian(1, keepdim=True).values
    is_low = (nearby_response <= local_median).float()
    local = _weighted_sum(pixels.spectra, pixels.around, is_low / is_low.sum(1, keepdim=True))
    # Deep inside a region that the target fills, the pixels around a bag are the target too.
    local[in_region & (local_median[:, 0] >= NEAR_LIMIT)] = mean
    real = torch.from_numpy(bags.is_real)[:, None]
    spill = _spill(nearby_response - local_median, guess.pick * guess.trust[:, None], labels & real)
    if (given := bags.givens.spill) is not None:
        spill = spill.where((labels & real).any(0), torch.tensor(given, dtype=spill.dtype))
    deviation = response[pixels.outside] - response[pixels.outside].median(0).values
    return TargetSeparation(
        weight, clean, local, spill, mean, filters, MAD_TO_SIGMA * deviation.abs().median(0).values
    )


def _weighted_sum(spectra: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(indices, spectra, per_sample_weights=weights, mode="sum")


def _spill(raised: Tensor, pick: Tensor, labels: Tensor) -> Tensor:
    """Return, for each class, the response beside the picked pixels relative to that at them.

    `raised` is the response above the local median. Each pick's four neighbours are averaged.
    """
    maps = raised.reshape(-1, SIDE, SIDE)
    beside = [maps[:, i : i + 5, j : j + 5] for i, j in ((1, 2), (3, 2), (2, 1), (2, 3))]
    edge, middle = (
        labels.T.float() @ (x.nan_to_num().flatten(1) * pick).sum(1)
        for x in (torch.stack(beside).nanmean(0), maps[:, 2:-2, 2:-2])
    )
    return (edge / middle.clamp(min=1e-6)).clamp(0, 1)

"""Telling background from targets that nobody marked, with a matched filter on the first guess."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hyperswath_core.scenes.background import MAD_TO_SIGMA
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.first_guess import FirstGuess
from hyperswath_train.data.pixels import SIDE, TrainingPixels

FILTER_RIDGE = 1e-3
# The response, beside the typical target's, from which a pixel is not trusted as background.
FAR_LIMIT, NEAR_LIMIT = 0.6, 0.3
TARGET_SHARE = 0.1  # of the first guess, from which a pixel of a bag is no background either
CLEAR_SIGMAS = 5  # of the background's response; nearer than that, it may be the noise's own tail


@dataclass(frozen=True, eq=False)
class TargetSeparation:
    weight: Tensor  # (positive bags, 25): how often to draw each pixel as its class's target
    clean: Tensor  # (pixels,): safe to take as background
    local: Tensor  # (positive bags, bands): the background round each
    spill: Tensor  # (classes,): how much of the target shows in the pixels beside its purest
    mean: Tensor
    filters: Tensor  # (bands, classes): the typical target answers 1
    noise: Tensor  # (classes,): the deviation of the background's answer

    def is_target(self, spectra: Tensor) -> Tensor:
        """Whether each of (..., bands) is beyond doubt like a target of some class."""
        limit = (CLEAR_SIGMAS * self.noise).clamp(min=FAR_LIMIT)
        return ((spectra - self.mean) @ self.filters > limit).any(-1)


def separate(bags: Bags, pixels: TrainingPixels, guess: FirstGuess) -> TargetSeparation:
    labels, groups = torch.from_numpy(bags.labels), torch.from_numpy(bags.groups)
    totals = torch.zeros(int(groups.max()) + 1).index_add_(0, groups, guess.share.sum(1))
    weight = guess.share / totals[groups, None] * guess.trust[:, None]

    mean, whitener = pixels.whitening(FILTER_RIDGE)
    sums = _weighted_sum(pixels.spectra, pixels.bags, weight) - weight.sum(1, keepdim=True) * mean
    filters = whitener @ ((labels.T.float() @ sums) @ whitener).T
    answers = torch.zeros(len(totals), labels.shape[1]).index_add_(
        0, groups, sums @ filters / guess.trust[:, None]
    )
    for k, own in enumerate(labels.T):
        filters[:, k] /= answers[groups[own].unique(), k].median().clamp(min=1e-12)
    response = pixels.spectra @ filters - mean @ filters

    limit = torch.full((len(response),), FAR_LIMIT).index_fill(
        0, pixels.around.flatten(), NEAR_LIMIT
    )
    clean = pixels.valid & (response < limit[:, None]).all(1)
    clean[pixels.bags[guess.share > TARGET_SHARE]] = False

    near = response[pixels.around, labels.int().argmax(1, keepdim=True)].where(
        pixels.valid[pixels.around], torch.nan
    )
    level = near.nanmedian(1, keepdim=True).values
    low = (near <= level).float()
    local = _weighted_sum(pixels.spectra, pixels.around, low / low.sum(1, keepdim=True))
    spill = _spill(near - level, guess.pick * guess.trust[:, None], labels)
    deviation = response[pixels.outside] - response[pixels.outside].median(0).values
    return TargetSeparation(
        weight, clean, local, spill, mean, filters, MAD_TO_SIGMA * deviation.abs().median(0).values
    )


def _weighted_sum(spectra: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(indices, spectra, per_sample_weights=weights, mode="sum")


def _spill(raised: Tensor, pick: Tensor, labels: Tensor) -> Tensor:
    """The mean response of the picks' four neighbours over that of the picks."""
    maps = raised.reshape(-1, SIDE, SIDE)
    beside = [maps[:, i : i + 5, j : j + 5] for i, j in ((1, 2), (3, 2), (2, 1), (2, 3))]
    edge, middle = (
        labels.T.float() @ (x.nan_to_num().flatten(1) * pick).sum(1)
        for x in (torch.stack(beside).nanmean(0), maps[:, 2:-2, 2:-2])
    )
    return (edge / middle.clamp(min=1e-6)).clamp(0, 1)

"""A first guess, made before training, at which pixels of the positive bags hold the target.

A positive bag is a 5 x 5 patch around a user's point. Three kinds of evidence make one of its
pixels likely: the pixel stands out from the background; the similar pixels nearby stay inside the
bag, whereas a roof or a road would continue beyond it; and the other points of the class have a
similar pixel.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hyperswath_core.arrays import spans
from hyperswath_core.scenes.background import RIDGE
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.pixels import TrainingPixels

COARSE_RIDGE = 3e-2  # for a second, coarser whitening that responds to materials and not to noise
# Weights of the logarithms of the three kinds of evidence.
STANDING_OUT, COMPACTNESS, AGREEMENT = 5, 8, 4
PEER_POINTS, PEER_BAGS = 32, 200  # a pixel is compared with at most this many points and bags
ROUNDS = 3
SURE_SIGMAS = 6  # a point that agrees with the others by this many deviations is fully trusted
BAGS_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class FirstGuess:
    """The guess for each positive bag, about the bag's own class."""

    pick: Tensor  # (bags, 25): the probability that a pixel is its point's purest target pixel
    share: Tensor  # (bags, 25): how much target a pixel holds, relative to that purest pixel
    trust: Tensor  # (bags,): confidence, 0 to 1, that the point marks the same target as the others


def first_guess(bags: Bags, pixels: TrainingPixels) -> FirstGuess:
    count, fine, coarse = len(bags.groups), pixels.whitening(RIDGE), pixels.whitening(COARSE_RIDGE)
    guess = FirstGuess(
        torch.zeros(pixels.bags.shape), torch.zeros(pixels.bags.shape), torch.ones(count)
    )
    for in_class in torch.from_numpy(bags.labels).T:
        groups = torch.from_numpy(bags.groups)[in_class].unique(return_inverse=True)[1]
        z = pixels.whitened(pixels.bags[in_class], *fine)
        merit = _own_merit(pixels, in_class.nonzero()[:, 0], z, coarse) + _agreement(z, groups)
        merit = merit.where(pixels.valid[pixels.bags[in_class]], -torch.inf)
        guess.pick[in_class], guess.share[in_class], guess.trust[in_class] = _converge(
            z, merit, groups
        )
    return guess


def _own_merit(
    pixels: TrainingPixels, chosen: Tensor, z: Tensor, coarse: tuple[Tensor, Tensor]
) -> Tensor:
    """Return each pixel's log evidence from standing out and from being compact, (bags, 25).

    `chosen` indexes the positive bags, `z` holds their whitened spectra, and `coarse` is the mean
    and the whitener of the coarse whitening.
    """
    coarse_norms, share_inside = [], []
    for part in chosen.split(BAGS_AT_ONCE):
        wide = pixels.whitened(pixels.around[part], *coarse)
        is_inner = (pixels.around[part, :, None] == pixels.bags[part, None]).any(2)
        inner = wide[is_inner].unflatten(0, (len(part), -1))
        similarity = (inner @ wide.mT).clamp(min=0) ** 3 / wide.square().sum(2).clamp(min=1e-9)[
            :, None
        ]
        share_inside.append(
            (similarity * is_inner[:, None]).sum(2) / similarity.sum(2).clamp(min=1e-30)
        )
        coarse_norms.append(inner.norm(dim=2))
    return STANDING_OUT * _log(z.norm(dim=2) * torch.cat(coarse_norms)) + COMPACTNESS * _log(
        torch.cat(share_inside)
    )


def _agreement(z: Tensor, groups: Tensor) -> Tensor:
    """Return each pixel's log evidence from resembling the other points, (bags, 25).

    The pixel is used as a matched filter, and each other point contributes its highest response.
    """
    strongest = (
        z.norm(dim=2).amax(1).where(groups < PEER_POINTS, -1).argsort(descending=True, stable=True)
    )
    peers = strongest[: min(PEER_BAGS, int((groups < PEER_POINTS).sum()))]
    points, peer_points = groups[peers].unique(return_inverse=True)
    # `responses` is filled in place: small results that stayed alive between the large products
    # would fragment the heap.
    peer_spectra, responses = z[peers], z.new_empty(len(peers), *z.shape[:2])
    for part in spans(len(z), BAGS_AT_ONCE // 10):
        responses[:, part] = torch.einsum(
            "ipb,jqb->jipq", normalize(z[part], dim=2), peer_spectra
        ).amax(3)
    sigmas = _group_max(responses, peer_points).clamp(min=1)
    others = (points[:, None] != groups)[..., None]
    return torch.sum(sigmas.log() * others, 0) * AGREEMENT / math.sqrt(max(len(points) - 1, 1))


def _converge(z: Tensor, merit: Tensor, groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `pick`, `share` and `trust` of one class's bags.

    In each of a few mean-field iterations, every point's pick moves towards the direction that the
    other points' picks share.
    """
    points, pick, units = int(groups.max()) + 1, _group_softmax(merit, groups), normalize(z, dim=2)
    for _ in range(ROUNDS):
        directions = _group_sum((pick[..., None] * units).sum(1), groups)
        others = normalize(directions.sum(0) - directions, dim=1)[groups]
        sigmas = (z * others[:, None]).sum(2).clamp(min=1)
        pick = _group_softmax((merit + AGREEMENT * (points - 1) ** 0.5 * sigmas.log()) / 2, groups)

    picked = _group_sum((pick[..., None] * z).sum(1), groups)[groups]
    projection = (z * picked[:, None]).sum(2).clamp(min=1e-9)
    share = projection * (projection / z.norm(dim=2).clamp(min=1e-6)) ** 2 * merit.isfinite()
    share = (share / _group_max(share.amax(1), groups)[groups, None]) ** 2
    best = _group_max(sigmas.amax(1), groups)
    trust = (best / best.median().clamp(max=SURE_SIGMAS)).clamp(0.2, 1) ** 4
    return pick, share, trust[groups] if points > 2 else torch.ones(len(z))


def _log(values: Tensor) -> Tensor:
    return values.clamp(min=1e-12).log()


def _group_sum(values: Tensor, groups: Tensor) -> Tensor:
    return values.new_zeros(int(groups.max()) + 1, *values.shape[1:]).index_add_(0, groups, values)


def _group_max(values: Tensor, groups: Tensor) -> Tensor:
    index = groups.reshape(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return _group_sum(values, groups).scatter_reduce_(0, index, values, "amax", include_self=False)


def _group_softmax(merit: Tensor, groups: Tensor) -> Tensor:
    """Return the softmax over all the pixels of each group, which is the bags of one point."""
    weight = (merit - _group_max(merit.amax(1), groups)[groups, None]).exp()
    return weight / _group_sum(weight.sum(1), groups)[groups, None]

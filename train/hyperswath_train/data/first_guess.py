"""The posterior that training starts from: which pixels of the positive bags hold the target.

A pixel is likely to if it stands out from the background, if its look-alikes nearby stay inside
the bag (a roof's or a road's run on), and if the class's other points have something like it.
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

COARSE_RIDGE = 3e-2  # a second whitening, which sees materials rather than noise
# Weights of the logarithms of the three kinds of evidence.
STANDING_OUT, COMPACTNESS, AGREEMENT = 5, 8, 4
PEER_POINTS, PEER_BAGS = 32, 200  # at most, that a pixel is compared with
ROUNDS = 3
SURE_SIGMAS = 6  # agreement with the other points beyond which a point is fully trusted
BAGS_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class FirstGuess:
    """Each is by positive bag, for the bag's own class."""

    pick: Tensor  # (bags, 25): the chance of being its point's purest pixel
    share: Tensor  # (bags, 25): how much target a pixel holds, beside that purest one
    trust: Tensor  # (bags,): 0 to 1, that the point has the same target as the others


def first_guess(bags: Bags, pixels: TrainingPixels) -> FirstGuess:
    count, fine, coarse = len(bags.groups), pixels.whitening(RIDGE), pixels.whitening(COARSE_RIDGE)
    guess = FirstGuess(
        torch.zeros(pixels.bags.shape), torch.zeros(pixels.bags.shape), torch.ones(count)
    )
    for own in torch.from_numpy(bags.labels).T:
        groups = torch.from_numpy(bags.groups)[own].unique(return_inverse=True)[1]
        z = pixels.whitened(pixels.bags[own], *fine)
        merit = _own_merit(pixels, own.nonzero()[:, 0], z, coarse) + _match(z, groups)
        merit = merit.where(pixels.valid[pixels.bags[own]], -torch.inf)
        guess.pick[own], guess.share[own], guess.trust[own] = _settle(z, merit, groups)
    return guess


def _own_merit(
    pixels: TrainingPixels, chosen: Tensor, z: Tensor, coarse: tuple[Tensor, Tensor]
) -> Tensor:
    sizes, inside = [], []
    for part in chosen.split(BAGS_AT_ONCE):
        wide = pixels.whitened(pixels.around[part], *coarse)
        is_inner = (pixels.around[part, :, None] == pixels.bags[part, None]).any(2)
        inner = wide[is_inner].unflatten(0, (len(part), -1))
        alike = (inner @ wide.mT).clamp(min=0) ** 3 / wide.square().sum(2).clamp(min=1e-9)[:, None]
        inside.append((alike * is_inner[:, None]).sum(2) / alike.sum(2).clamp(min=1e-30))
        sizes.append(inner.norm(dim=2))
    return STANDING_OUT * _log(z.norm(dim=2) * torch.cat(sizes)) + COMPACTNESS * _log(
        torch.cat(inside)
    )


def _match(z: Tensor, groups: Tensor) -> Tensor:
    """How strongly each of the other points' best pixel answers a pixel's matched filter."""
    loudest = (
        z.norm(dim=2).amax(1).where(groups < PEER_POINTS, -1).argsort(descending=True, stable=True)
    )
    peers = loudest[: min(PEER_BAGS, int((groups < PEER_POINTS).sum()))]
    points, homes = groups[peers].unique(return_inverse=True)
    # Filled in place: small results kept between the large products would fragment the heap.
    theirs, answers = z[peers], z.new_empty(len(peers), *z.shape[:2])
    for part in spans(len(z), BAGS_AT_ONCE // 10):
        answers[:, part] = torch.einsum("ipb,jqb->jipq", normalize(z[part], dim=2), theirs).amax(3)
    sigmas = _largest(answers, homes).clamp(min=1)
    others = (points[:, None] != groups)[..., None]
    return torch.sum(sigmas.log() * others, 0) * AGREEMENT / math.sqrt(max(len(points) - 1, 1))


def _settle(z: Tensor, merit: Tensor, groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mean-field rounds, in which each point leans to what the others' picks share."""
    points, pick, units = int(groups.max()) + 1, _softmax(merit, groups), normalize(z, dim=2)
    for _ in range(ROUNDS):
        directions = _total((pick[..., None] * units).sum(1), groups)
        others = normalize(directions.sum(0) - directions, dim=1)[groups]
        sigmas = (z * others[:, None]).sum(2).clamp(min=1)
        pick = _softmax((merit + AGREEMENT * (points - 1) ** 0.5 * sigmas.log()) / 2, groups)

    picked = _total((pick[..., None] * z).sum(1), groups)[groups]
    along = (z * picked[:, None]).sum(2).clamp(min=1e-9)
    share = along * (along / z.norm(dim=2).clamp(min=1e-6)) ** 2 * merit.isfinite()
    share = (share / _largest(share.amax(1), groups)[groups, None]) ** 2
    best = _largest(sigmas.amax(1), groups)
    trust = (best / best.median().clamp(max=SURE_SIGMAS)).clamp(0.2, 1) ** 4
    return pick, share, trust[groups] if points > 2 else torch.ones(len(z))


def _log(values: Tensor) -> Tensor:
    return values.clamp(min=1e-12).log()


def _total(values: Tensor, groups: Tensor) -> Tensor:
    return values.new_zeros(int(groups.max()) + 1, *values.shape[1:]).index_add_(0, groups, values)


def _largest(values: Tensor, groups: Tensor) -> Tensor:
    index = groups.reshape(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return _total(values, groups).scatter_reduce_(0, index, values, "amax", include_self=False)


def _softmax(merit: Tensor, groups: Tensor) -> Tensor:
    """Over all the pixels of each group."""
    weight = (merit - _largest(merit.amax(1), groups)[groups, None]).exp()
    return weight / _total(weight.sum(1), groups)[groups, None]

"""A first guess, made before training, at which pixels of the positive bags hold the target.

A positive bag is a 5 x 5 patch around a user's point. Three kinds of evidence make one of its
pixels likely: the pixel stands out from the background; the similar pixels nearby stay inside the
bag, whereas a roof or a road would continue beyond it; and the other points of the class have a
similar pixel. With several classes, a pixel is less likely if another class explains it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hyperswath_core.arrays import spans
from hyperswath_core.scenes.background import RIDGE
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.pixels import TrainingPixels, whitening_of

COARSE_RIDGE = 3e-2  # for a second, coarser whitening that responds to materials and not to noise
# Weights of the logarithms of the three kinds of evidence.
STANDING_OUT, COMPACTNESS, AGREEMENT = 5, 8, 4
PEER_POINTS, PEER_BAGS = 32, 200  # a pixel is compared with at most this many points and bags
ROUNDS = 3
SURE_SIGMAS = 6  # a point that agrees with the others by this many deviations is fully trusted
BAGS_AT_ONCE = 200

MATERIALS = 4  # how many of the materials at a class's points are considered as its target
EXPLAINED = 20  # the log evidence that a pixel loses if it is another class's material
# After the coarse whitening, two spectra are different materials up to the first of these cosines,
# and the same material from the second.
OTHER_MATERIAL, SAME_MATERIAL = 0.7, 0.95
# A class gives up its likeliest material only for one that stands out: less than this share of the
# ground is further from the mean. Classes that touch are easily mixed up, so they need less.
RARE, RARE_IF_TOUCHING = 1e-3, 0.05


@dataclass(frozen=True, eq=False)
class FirstGuess:
    """The guess for each positive bag, about the bag's own class."""

    pick: Tensor  # (bags, 25): the probability that a pixel is its point's purest target pixel
    share: Tensor  # (bags, 25): how much target a pixel holds, relative to that purest pixel
    trust: Tensor  # (bags,): confidence, 0 to 1, that the point marks the same target as the others
    # (bags, 25): a pixel's log evidence without that from agreeing with the class's other points
    own_merit: Tensor


@dataclass(frozen=True, eq=False)
class _ClassEvidence:
    """The evidence about the pixels of one class's bags."""

    pixel_ids: Tensor  # (bags, 25): indices into `TrainingPixels.spectra`
    groups: Tensor  # (bags,): each bag's point, counted within the class
    z: Tensor  # (bags, 25, bands): the whitened spectra
    own_merit: Tensor  # (bags, 25); minus infinity at invalid pixels
    merit: Tensor  # (bags, 25): that and the agreement with the other points
    touches: bool  # whether a bag of another class touches one of these


def first_guess(bags: Bags, pixels: TrainingPixels) -> FirstGuess:
    classes = [_class_evidence(bags, pixels, k) for k in range(len(bags.classes))]
    penalties = _explained_away(classes, pixels) if len(classes) > 1 else [torch.zeros(())]
    pick, share, own_merit = (torch.zeros(pixels.bags.shape) for _ in range(3))
    trust = torch.ones(len(bags.groups))
    for in_class, of_class, penalty in zip(
        torch.from_numpy(bags.labels).T, classes, penalties, strict=True
    ):
        own_merit[in_class] = of_class.own_merit - penalty
        pick[in_class], share[in_class], trust[in_class] = _converge(
            of_class.z, of_class.merit - penalty, of_class.groups
        )
    return FirstGuess(pick, share, trust, own_merit)


def guess_again(z: Tensor, own_merit: Tensor) -> tuple[Tensor, Tensor]:
    """Return the `share` and `trust` that some of a class's points give without the rest.

    `z` is (points, pixels, bands): whitened spectra that may be each point's target.
    """
    groups = torch.arange(len(z))
    return _converge(z, own_merit + _agreement(z, groups), groups)[1:]


def _class_evidence(bags: Bags, pixels: TrainingPixels, class_id: int) -> _ClassEvidence:
    in_class = torch.from_numpy(bags.labels[:, class_id])
    pixel_ids, stats = pixels.bags[in_class], pixels.outside_stats
    if len(neighbours := pixels.bags[torch.from_numpy(~bags.known[:, class_id])]):
        # The bags of other classes that touch this class's are its background, as they would be if
        # it were trained alone. Their materials then stand out less.
        ground = pixels.outside.index_fill(0, neighbours.flatten(), True) & pixels.valid
        stats = pixels.background(ground.index_fill(0, pixel_ids.flatten(), False))
    groups = torch.from_numpy(bags.groups)[in_class].unique(return_inverse=True)[1]
    z = pixels.whitened(pixel_ids, *whitening_of(stats, RIDGE))
    own_merit = _own_merit(pixels, in_class.nonzero()[:, 0], z, whitening_of(stats, COARSE_RIDGE))
    own_merit = own_merit.where(pixels.valid[pixel_ids], -torch.inf)
    merit = own_merit + _agreement(z, groups)
    return _ClassEvidence(pixel_ids, groups, z, own_merit, merit, touches=len(neighbours) > 0)


def _explained_away(classes: list[_ClassEvidence], pixels: TrainingPixels) -> list[Tensor]:
    """Return, for each class, the log evidence that its pixels lose by being another's material.

    Each class offers a few materials that its points may mean, and gets one of them. A pixel loses
    evidence as far as it is more like another class's material than its own class's.
    """
    coarse = pixels.whitening(COARSE_RIDGE)
    units = [normalize(pixels.whitened(of_class.pixel_ids, *coarse), dim=2) for of_class in classes]
    rarity = _rarity(pixels, RIDGE).minimum(_rarity(pixels, COARSE_RIDGE))
    offers = [_materials(*of_class, rarity) for of_class in zip(classes, units, strict=True)]
    materials, merits = (torch.stack(part) for part in zip(*offers, strict=True))
    chosen = materials[torch.arange(len(classes)), _share_out(materials, merits)]
    likeness = (_sameness(of_class @ chosen.T) for of_class in units)
    return [EXPLAINED * (like.amax(2) - like[..., k]) for k, like in enumerate(likeness)]


def _rarity(pixels: TrainingPixels, ridge: float) -> Tensor:
    """Return, for each pixel, the share of the ground that is further from the mean."""
    mean, whitener = pixels.whitening(ridge)
    lengths = ((pixels.spectra - mean) @ whitener).norm(dim=1)
    ground = lengths[pixels.outside].sort().values
    return 1 - torch.searchsorted(ground, lengths) / len(ground)


def _materials(evidence: _ClassEvidence, units: Tensor, rarity: Tensor) -> tuple[Tensor, Tensor]:
    """Return the directions of the materials that a class's points may mean, and their merits.

    Each is what the class picks once the materials before it are explained away. One that does not
    stand out is ruled out, or else two classes that really are alike would drive each other onto
    plain ground.
    """
    merit, points, directions, merits = evidence.merit, int(evidence.groups.max()) + 1, [], []
    stands_out = rarity[evidence.pixel_ids] < (RARE_IF_TOUCHING if evidence.touches else RARE)
    for rank in range(MATERIALS):
        pick = _converge(evidence.z, merit, evidence.groups)[0] / points
        directions.append(normalize(torch.einsum("ip,ipb->b", pick, units), dim=0))
        possible = rank == 0 or pick[stands_out].sum() > 0.5
        merits.append(float((pick * evidence.merit).nansum()) if possible else -math.inf)
        merit = merit - EXPLAINED * _sameness(units @ directions[-1])
    return torch.stack(directions), torch.tensor(merits)


def _share_out(materials: Tensor, merits: Tensor) -> Tensor:
    """Return which of its materials, (classes, MATERIALS, bands), each class gets.

    The choice has the highest total merit, less EXPLAINED for each two classes with one material.
    It is improved for two classes at a time, so that one can take what the other gives up.
    """
    every = torch.arange(len(merits))
    clash = EXPLAINED * _sameness(torch.einsum("amb,cnb->acmn", materials, materials))
    clash[every, every] = 0
    chosen = torch.zeros_like(every)
    for _ in range(ROUNDS):
        for a, b in clash.amax((2, 3)).triu().nonzero().tolist():
            rest = every[(every != a) & (every != b)]
            first, second = (merits[k] - clash[k, rest, :, chosen[rest]].sum(0) for k in (a, b))
            best = int((first[:, None] + second - clash[a, b]).argmax())
            chosen[a], chosen[b] = divmod(best, MATERIALS)
    return chosen


def _sameness(cosines: Tensor) -> Tensor:
    """Turn cosines after the coarse whitening into 0 for different materials, and 1 for one."""
    return ((cosines - OTHER_MATERIAL) / (SAME_MATERIAL - OTHER_MATERIAL)).clamp(0, 1)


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

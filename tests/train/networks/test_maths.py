"""The paper's equations, each against an independent way of working it out."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Bernoulli, kl_divergence
from torch.testing import assert_close

from hyperswath_train.fitting import losses
from hyperswath_train.networks import hypergraphs
from hyperswath_train.networks.refinement import DELTA, gradient, refine
from hyperswath_train.recipes import PAPER

seeds = st.integers(0, 1000)


def uniform(seed, *shape, low=0.0, high=1.0):
    return torch.tensor(np.random.default_rng([seed, *shape]).uniform(low, high, shape))


def random_laplacian(seed, bags, pixels):
    return hypergraphs.laplacian(hypergraphs.propagation(uniform(seed, bags, pixels, pixels)))


def noisy_or_loss(probability, labels):
    positive = 1 - (1 - losses.EPSILON) * (1 - probability).prod(1)
    return -(labels * positive.log() + (1 - labels) * (1 - positive).log())


@given(seeds)
def test_eq_14_by_a_plain_loop(seed):
    incidence = uniform(seed, 7, 7)
    h = incidence.T.tolist()  # the paper's: nodes by hyperedges
    node, edge = [sum(row) for row in h], [sum(column) for column in zip(*h, strict=True)]
    wanted = [
        [
            sum(h[i][e] * h[j][e] / edge[e] for e in range(7)) / math.sqrt(node[i] * node[j])
            for j in range(7)
        ]
        for i in range(7)
    ]
    np.testing.assert_allclose(hypergraphs.propagation(incidence[None])[0], wanted)


@given(seeds)
def test_eqs_10_and_13_by_a_plain_loop(seed):
    x, valid = uniform(seed, 25, 4), torch.ones(1, 25, 1).double()
    kernel, distances = (
        hypergraphs.spatial_kernel(8, 3.0),
        hypergraphs.squared_distances(x[None], valid),
    )
    spatial = hypergraphs.spatial_incidence(distances, valid, kernel, 0.5)[0]
    spectral = hypergraphs.spectral_incidence(distances, valid, 10, 1.0)[0]
    for centre in range(25):
        ground = [math.dist(divmod(centre, 5), divmod(j, 5)) for j in range(25)]
        apart = [math.dist(x[centre], x[j]) for j in range(25)]
        for j, (r, d) in enumerate(zip(ground, apart, strict=True)):
            wanted = (r <= sorted(ground)[8]) * math.exp(-(r**2) / 18 - d**2 / 0.5)
            assert spatial[centre, j] == pytest.approx(wanted, abs=1e-6)
            if not 1 < d / sorted(apart)[10] < 1.005:  # the ramp past a tie
                wanted = (d <= sorted(apart)[10]) * math.exp(-(d**2) / 2)
                assert spectral[centre, j] == pytest.approx(wanted, abs=1e-6)


def test_duplicates_share_a_hyperedge_and_invalid_pixels_join_none():
    x, valid = uniform(0, 1, 25, 4), torch.ones(1, 25, 1).double()
    x[0, :15], valid[0, 3] = x[0, 0], 0
    incidence = hypergraphs.spectral_incidence(
        hypergraphs.squared_distances(x, valid), valid, 10, 1.0
    )
    assert incidence[0, 0].round().tolist() == [1, 1, 1, 0] + [1] * 11 + [0] * 10
    laplacian = hypergraphs.laplacian(hypergraphs.propagation(incidence))[0]
    assert not laplacian[3].any()
    assert not laplacian[:, 3].any()


@given(seeds)
def test_eq_24_by_enumeration(seed):
    posterior, laplacian = uniform(seed, 1, 8, 1), random_laplacian(seed, 1, 8)
    wanted = 0
    for labels in itertools.product((0.0, 1.0), repeat=8):
        z, p = torch.tensor(labels).double(), posterior.flatten()
        wanted += (z * p + (1 - z) * (1 - p)).prod() * (z @ laplacian[0] @ z)
    assert_close(losses.expected_roughness(posterior, laplacian)[0, 0], wanted)


@given(seeds, st.booleans())
def test_eq_30_by_autograd(seed, labelled):
    refined = uniform(seed, 3, 25, 2, high=0.2).requires_grad_()
    posterior, laplacian = uniform(seed + 1, 3, 25, 2), random_laplacian(seed, 3, 25)
    labels = torch.tensor([[0, 1], [1, 0], [0, 0]]).double()
    fidelity = 1 - Bernoulli(posterior).entropy() / math.log(2) + DELTA
    objective = (fidelity * (refined - posterior) ** 2).sum()
    objective += 0.1 * torch.einsum("bic,bij,bjc->", refined, laplacian, refined)
    objective += 0.7 * noisy_or_loss(refined, labels).sum() * labelled
    objective.backward()
    ours = losses.confidence(posterior) + DELTA
    found = gradient(
        refined,
        posterior,
        ours,
        0.1 * laplacian,
        torch.ones(3, 25, 1),
        labels if labelled else None,
        0.7,
    )
    assert_close(found, refined.grad)


@pytest.mark.parametrize("label", [0.0, 1.0])
def test_refinement_stays_finite_at_zero_and_one_and_obeys_the_label(label):
    posterior = torch.tensor([0.0, 1.0, 0.02]).double().reshape(3, 1, 1).repeat(1, 25, 1)
    labels = torch.full((3, 1), label).double()
    refined = refine(posterior, random_laplacian(0, 3, 25), torch.ones(3, 25, 1), labels, PAPER)
    assert ((refined >= 0) & (refined <= 1)).all()
    assert (refined[2].sum() > posterior[2].sum()) == bool(label)


@given(seeds)
def test_the_losses_against_their_formulas(seed):
    scores, other = (uniform(seed + i, 4, 25, 2, low=-8, high=0) for i in (0, 1))
    valid = (torch.arange(25) < 20).double().reshape(1, 25, 1)
    p, q = Bernoulli(logits=scores[:, :20]), Bernoulli(logits=other[:, :20])
    labels = uniform(seed, 4, 2).round()
    assert_close(losses.bag_loss(scores, valid, labels), noisy_or_loss(p.probs, labels))
    assert_close(losses.kl_divergence(scores, other, valid), kl_divergence(p, q).sum(1))
    symmetric = kl_divergence(p, q) + kl_divergence(q, p)
    assert_close(losses.consistency_loss(scores, other, valid), symmetric.sum(1))
    weight = 0.2 + 0.8 * (1 - q.entropy() / math.log(2))
    cross = -q.probs * p.probs.log() - (1 - q.probs) * (1 - p.probs).log()
    assert_close(losses.soft_loss(scores, other.sigmoid(), valid, 0.2), (weight * cross).sum(1))


def test_the_bag_loss_has_a_gradient_where_probabilities_round_to_one():
    scores = torch.full((1, 25, 1), 40.0, requires_grad=True)
    losses.bag_loss(scores, torch.ones(1, 25, 1), torch.zeros(1, 1)).sum().backward()
    assert_close(scores.grad, torch.ones(1, 25, 1))


def test_a_flat_bag_far_from_the_mean_stays_flat_in_fp32_beside_invalid_pixels():
    valid = (torch.arange(25) % 5 < 3).float().reshape(1, 25, 1)
    x = 100 * uniform(0, 1, 1, 200).float() * valid
    apart = hypergraphs.squared_distances(x, valid)
    assert (apart * valid * valid.mT).max() < 1e-4

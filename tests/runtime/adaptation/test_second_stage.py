"""The pieces of a state, against plain NumPy and known answers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hyperswath_core.model.thresholds import RATES
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_runtime.adaptation.gains import GainFitter
from hyperswath_runtime.adaptation.tail import fit_tail
from hyperswath_runtime.matrices.algebra import scatter, solve
from hyperswath_runtime.matrices.likeness import Likeness
from hyperswath_runtime.matrices.whitening import Whitening


def ground(bands, pixels, seed=0):
    mixing = np.random.default_rng(bands).normal(0, 0.03, (bands, bands))
    spectra = 1 + np.random.default_rng(seed).normal(size=(pixels, bands)) @ mixing
    return spectra.astype("f4"), BackgroundStats(np.ones(bands), mixing.T @ mixing)


@given(
    st.integers(1, 70), st.integers(1, 150), st.lists(st.integers(1, 20), min_size=1, max_size=3)
)
def test_cosines_and_lengths_are_those_of_numpy(bands, pixels, counts):
    spectra, stats = ground(bands, pixels)
    exemplars, classes = ground(bands, sum(counts), 1)[0] - 1, np.repeat(range(len(counts)), counts)
    whitening = Whitening.of(stats, 1e-3)
    cosines, lengths = Likeness(whitening, exemplars, classes)(spectra)

    precision = np.linalg.inv(stats.covariance + whitening.ridge * np.eye(bands))
    x, targets = spectra - stats.mean, exemplars.astype(float)
    ours, theirs = (np.sqrt((each @ precision * each).sum(1)) for each in (x, targets))
    every = x @ precision @ targets.T / np.outer(ours, theirs)
    np.testing.assert_allclose(lengths, ours, atol=1e-6)
    best = np.column_stack([every[:, classes == k].max(1) for k in range(len(counts))])
    np.testing.assert_allclose(cosines, best, atol=1e-5)


@given(st.integers(1, 40), st.integers(1, 300))
def test_scatter_and_solve_are_those_of_numpy(bands, pixels):
    rows = ground(bands, pixels)[0].astype(float)
    np.testing.assert_allclose(scatter(rows), rows.T @ rows, rtol=1e-12)
    matrix = rows.T @ rows + np.eye(bands)
    np.testing.assert_allclose(
        solve(matrix, rows[0], 1), np.linalg.solve(matrix, rows[0]), atol=1e-9
    )


def test_the_gains_make_relit_ground_look_like_the_training_ground():
    rng = np.random.default_rng(0)
    materials = 1 + 0.3 * np.cos(np.outer(range(4), np.linspace(0, 3, 30)))
    training, spectra = rng.random((2, 512, 4)) @ materials + rng.normal(0, 0.01, (2, 512, 30))
    stats = BackgroundStats(training.mean(0), np.cov(training.T))
    fit, relit = GainFitter(stats), spectra * (1 + 0.1 * np.sin(np.arange(30)))
    whitening = Whitening.of(stats, 1e-6)
    before, after = (np.median(whitening.of_rows(x)[1]) for x in (relit, relit * fit(relit)))
    assert after < before / 10
    for level in (0.01, 40):
        np.testing.assert_allclose(level * fit(level * relit), fit(relit), rtol=1e-4)


def test_thresholds_follow_an_exponential_tail_and_stop_short_of_the_targets():
    scores = np.random.default_rng(0).exponential(size=400_000)
    _, far = fit_tail(scores, 0.7, 1000, 3)
    np.testing.assert_allclose(far, -np.log(RATES), rtol=0.05)
    _, near = fit_tail(np.append(scores, np.full(4000, 12)), 0.7, 12, 3)
    assert near.max() < 12
    assert (np.diff(near) <= 0).all()

"""What adaptation finds when the light, the ground or the camera is not the training flight's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hyperswath import Detector, Flight
from hyperswath_core.scenes.simulator import simulate_flight
from hyperswath_core.sensor.bands import Bands
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_runtime.adaptation.blocks import block_lines
from hyperswath_runtime.adaptation.record import FLOODED, NOT_ADAPTED
from hyperswath_runtime.adaptation.stretches import EARLY_FITS
from support.adaptation import found_and_false, relit

BLOCK = block_lines(83)
COVER = 0.4  # about how much of a pixel the marked targets fill
RECOVERY = 100_000 // 83  # lines


@pytest.fixture(scope="module")
def detector(adaptive_model, flight):
    return Detector(adaptive_model, Calibration(flight.dark, flight.white))


def flag(detector, counts, rate=1e-4, mode="pixel", frozen=False):
    scores, thresholds = Flight(detector, counts, frozen).score(mode, rate)
    return scores > thresholds


def warnings(detector, counts):
    scorers = Flight(detector, counts).scorers(slice(0, len(counts)))
    return {text for _, scorer in scorers for text in scorer.record(0, "pixel", 1e-4).warnings}


def target_counts(model, flight):
    """The counts that the flight would have if it saw only the second class's target."""
    spectrum = np.zeros(model.student.bands)
    spectrum[model.student.used] = model.targets[1]
    texture = np.random.default_rng(0).normal(1, 0.05, (*flight.counts.shape[:2], 1))
    noise = np.random.default_rng(1).normal(0, 6, flight.counts.shape)
    return (flight.dark + texture * spectrum * (flight.white - flight.dark) + noise).round()


@pytest.mark.parametrize("mode", ["pixel", "context"])
def test_targets_are_found_in_other_light(detector, long_flight, mode):
    counts = relit(long_flight)[: 2 * BLOCK]
    found, false = found_and_false(long_flight, flag(detector, counts, mode=mode))
    frozen, _ = found_and_false(long_flight, flag(detector, counts, frozen=True))
    assert found > max(0.8, frozen + 0.2)
    assert false < 2e-3
    assert not warnings(detector, counts)


def test_frozen_scores_are_the_detectors(detector, flight):
    scores, thresholds = Flight(detector, flight.counts, frozen=True).score()
    assert np.array_equal(scores, detector.score(flight.counts))
    assert (thresholds == detector.model.thresholds["pixel"].at(1e-4)).all()


@pytest.mark.parametrize("rate", [1e-4, 1e-3, 1e-2])
def test_the_false_alarm_rate_holds_on_a_long_flight(detector, long_flight, rate):
    _, false = found_and_false(long_flight, flag(detector, relit(long_flight), rate))
    assert rate / 4 < false < 3 * rate


def test_a_scene_of_3000_pixels_is_adapted_to(adaptive_model):
    small = simulate_flight(40, 75, bands=40, seed=3)
    detector = Detector(adaptive_model, Calibration(small.dark, small.white))
    bright, dim = (Flight(detector, relit(small, level, 0)).score() for level in (1, 0.2))
    assert found_and_false(small, dim[0] > dim[1]) == (1, pytest.approx(0, abs=2e-3))
    assert dim[0].max() == pytest.approx(bright[0].max(), rel=0.1)


def test_too_few_pixels_are_scored_frozen_and_that_is_said(detector, flight):
    assert np.array_equal(
        Flight(detector, flight.counts[:4]).score()[0], detector.score(flight.counts[:4])
    )
    assert warnings(detector, flight.counts[:4]) == {NOT_ADAPTED}


@pytest.mark.parametrize("level", [0.25, 3])
@pytest.mark.parametrize("jump", [4.1, 4.55])
def test_it_recovers_from_a_jump_in_exposure(detector, long_flight, level, jump):
    line = int(jump * BLOCK)
    flagged = flag(detector, relit(long_flight, level, 0, slice(line, None)))
    found, false = found_and_false(
        long_flight, flagged, slice(line + RECOVERY, line + 2 * RECOVERY)
    )
    assert found > 0.8
    assert false < 1e-3


@pytest.mark.parametrize("mishap", ["shutter", "cloud", "water", "hover", "blank"])
def test_a_mishap_does_not_spoil_what_follows(detector, long_flight, mishap):
    counts, span = long_flight.counts.copy(), slice(3 * BLOCK + 50, 7 * BLOCK + 99)
    shape, (dark, white) = counts[span].shape, (long_flight.dark, long_flight.white)
    noise = np.random.default_rng(0).normal(0, 3, shape)
    counts[span] = {
        "shutter": dark + noise,
        "cloud": dark + 0.8 * (white - dark) + 4 * noise,
        "water": dark + np.linspace(0.05, 0.01, 40) * (white - dark) + noise,
        "hover": counts[long_flight.targets[0, 0]] + noise,
        "blank": 0,
    }[mishap]
    flagged = flag(detector, counts)
    found, false = found_and_false(long_flight, flagged, slice(span.stop, span.stop + RECOVERY))
    assert found > 0.85
    assert false < 2e-3
    if mishap == "hover":
        _, sample, label = long_flight.targets[0]
        assert flagged[span, sample, label].mean() > 0.95


def test_a_target_that_fills_a_seventh_of_the_swath_is_not_learned_as_ground(detector, long_flight):
    counts = long_flight.counts.copy()
    counts[:, 40:52] = target_counts(detector.model, long_flight)[:, 40:52]
    flagged = flag(detector, counts)
    assert flagged[:, 40:52, 1].mean() > 0.95
    assert flagged[:, 52:].mean() < 2e-3
    assert FLOODED in warnings(detector, counts)


def test_faint_targets_in_a_seventh_of_the_swath_do_not_raise_the_threshold(detector, long_flight):
    counts = long_flight.counts.astype("f4")
    counts[:, 40:52] += (
        0.12 * (target_counts(detector.model, long_flight) - counts)[:, 40:52] / COVER
    )
    assert flag(detector, counts)[:, 40:52, 1].mean() > 0.8


def gains_at(detector, counts, line):
    ((_, scorer),) = Flight(detector, counts).scorers(slice(line, line + 1))
    return np.median(scorer.state.gains)


def test_a_shutter_that_is_closed_for_part_of_a_block_is_not_learned(detector, long_flight):
    counts = long_flight.counts[:BLOCK].copy()
    counts[:160] = long_flight.dark + np.random.default_rng(0).normal(0, 3, counts[:160].shape)
    assert gains_at(detector, counts, 200) == pytest.approx(1, abs=0.15)


def test_a_jump_that_a_block_splits_in_two_is_followed(detector, long_flight):
    line = int(8.5 * BLOCK)
    counts = relit(long_flight, 1.45, 0, slice(line, None))
    assert gains_at(detector, counts, line + RECOVERY) == pytest.approx(1 / 1.45, rel=0.15)


@pytest.mark.parametrize("mode", ["pixel", "context"])
def test_any_lines_score_alone_as_they_do_in_the_whole(detector, long_flight, mode):
    counts = relit(long_flight, lines=slice(2 * BLOCK + 7, None))[: 6 * BLOCK]
    whole, _ = Flight(detector, counts).score(mode)
    for lines in (slice(3, 40), slice(4 * BLOCK - 30, 4 * BLOCK + 31)):
        alone = np.concatenate([x for *_, x in Flight(detector, counts).periods(lines, mode)])
        np.testing.assert_allclose(alone, whole[lines], rtol=0, atol=1e-3 * (mode == "context"))


@pytest.mark.parametrize("mode", ["pixel", "context"])
def test_invalid_pixels_score_nan_and_spoil_no_others(detector, long_flight, mode):
    counts = relit(long_flight)[:BLOCK]
    counts[:, :3] = counts[100:150] = counts[::7, 11] = 0
    scores, thresholds = Flight(detector, counts).score(mode)
    valid = counts.any(-1)
    assert (np.isfinite(scores).all(-1) == valid).all()
    assert found_and_false(long_flight, scores > thresholds, slice(150, None))[0] > 0.7


@pytest.mark.parametrize("mode", ["pixel", "context"])
def test_other_bands_are_resampled_and_then_adapted_to(adaptive_model, mode):
    other = simulate_flight(400, 83, bands=57, seed=4)
    calibration = Calibration(other.dark, other.white)
    detector = Detector(adaptive_model, calibration, bands=Bands(other.wavelength_nm))
    found, false = found_and_false(other, flag(detector, relit(other), mode=mode))
    assert found > 0.7
    assert false < 2e-3


@pytest.mark.parametrize("mode", ["pixel", "context"])
def test_bands_that_the_model_leaves_out_change_nothing(adaptive_model, reflectance, mode):
    used, vectors = np.arange(40) * 3 // 2 + 1, adaptive_model.vectors["pixel"]

    def widened(spectra):
        wide = np.full((*spectra.shape[:-1], 62), 77, "f4")
        wide[..., used] = spectra
        return wide

    model = replace(
        adaptive_model,
        bands=Bands(),
        student=replace(adaptive_model.student, bands=62, used=used),
        vectors=adaptive_model.vectors
        | {"pixel": replace(vectors, inputs=widened(vectors.inputs))},
    )
    found = Flight(Detector(model), widened(0.5 * reflectance)).score(mode)
    wanted = Flight(Detector(adaptive_model), 0.5 * reflectance).score(mode)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("references", [True, False])
def test_the_scores_do_not_depend_on_how_the_lines_are_stored(
    adaptive_model, flight, reflectance, threads, references
):
    """The scoring kernel picks the candidates from some of these, and not from the others."""
    calibration = Calibration(flight.dark, flight.white) if references else Calibration(scale=3000)
    counts = flight.counts if references else (3000 * reflectance.clip(0)).astype("u2")
    detector = Detector(adaptive_model, calibration, "numba", threads)
    bil, spaced = counts.transpose(0, 2, 1).copy().transpose(0, 2, 1), counts.repeat(2, 2)[..., ::2]
    wanted = Flight(detector, counts.astype("u4")).score()[0]
    for stored in (counts, bil, spaced, bil.astype(">u2"), np.asfortranarray(counts)):
        np.testing.assert_array_equal(Flight(detector, stored).score()[0], wanted)


def states_in(detector, counts):
    return {scorer for _, scorer in Flight(detector, counts).scorers(slice(0, len(counts)))}


@pytest.mark.parametrize("spoiled", [slice(1, 2), slice(None)], ids=["one band", "all bands"])
def test_invalid_blocks_do_not_stop_adaptation_after_them(adaptive_model, long_flight, spoiled):
    calibration = Calibration(long_flight.dark, long_flight.white)
    counts = np.tile(long_flight.counts, (2, 1, 1)).astype("f4")
    counts[: 17 * BLOCK, :, spoiled] = np.nan
    later = Flight(Detector(adaptive_model, calibration), counts).scorers(
        slice(17 * BLOCK, len(counts))
    )
    assert {scorer.state is None for _, scorer in later} == {False}


def test_a_few_valid_columns_do_not_stop_adaptation_after_them(adaptive_model, reflectance):
    height = block_lines(640)
    cube = np.resize(reflectance, (20 * height, 640, reflectance.shape[2]))
    cube[: 17 * height, :212] = cube[: 17 * height, 221:] = np.nan
    later = Flight(Detector(adaptive_model), cube).scorers(slice(17 * height, len(cube)))
    assert {scorer.state is None for _, scorer in later} == {False}


@pytest.mark.parametrize("samples", [83, 640, 1024, 3840])
@pytest.mark.parametrize("first", [0, 1])
def test_a_flight_with_every_second_line_blank_is_adapted_to(
    adaptive_model, flight, samples, first
):
    cube = (flight.counts - flight.dark) / (flight.white - flight.dark)
    cube = np.resize(cube, (2 * block_lines(samples), samples, cube.shape[2]))
    cube[first::2] = np.nan
    scorers = Flight(Detector(adaptive_model), cube).scorers(slice(0, len(cube)))
    assert {scorer.state is None for _, scorer in scorers} == {False}


def test_threads_that_start_together_share_one_fit(detector, long_flight):
    shared, barrier = Flight(detector, long_flight.counts), threading.Barrier(4)

    def first_scorer(_):
        barrier.wait()
        return next(shared.scorers(slice(0, 1)))[1]

    with ThreadPoolExecutor(4) as pool:
        assert len(set(map(id, list(pool.map(first_scorer, range(4)))))) == 1


def test_steady_ground_needs_few_fits(detector, long_flight):
    counts = np.tile(long_flight.counts[: 14 * BLOCK], (8, 1, 1))
    assert len(states_in(detector, counts)) <= len(EARLY_FITS) + 2


def test_ground_that_keeps_returning_needs_no_new_fits(detector, long_flight):
    pair = relit(long_flight, 0.5, 0, slice(3 * BLOCK, None))[: 6 * BLOCK]
    short, long = (len(states_in(detector, np.tile(pair, (n, 1, 1)))) for n in (3, 7))
    assert long <= short + 1


def test_a_change_of_light_too_small_to_be_a_jump_is_followed_soon(detector, long_flight):
    dimmer = relit(long_flight, 0.85, 0)[: 14 * BLOCK]
    counts = np.concatenate([*[long_flight.counts[: 12 * BLOCK]] * 2, dimmer])
    before, after = (gains_at(detector, counts, n * BLOCK) for n in (23, 34))
    assert after / before == pytest.approx(1 / 0.85, rel=0.05)


def test_the_back_ends_agree(detector, long_flight):
    counts = relit(long_flight)[:BLOCK]
    other = Detector(detector.model, detector.calibration, "onnx")
    ours, theirs = (Flight(each, counts).score()[0] for each in (detector, other))
    np.testing.assert_allclose(ours, theirs, atol=0.05)


@pytest.mark.parametrize("value", [1.0, 1e-30, 1e11])
def test_a_flat_or_extreme_scene_fails_nothing(adaptive_model, value):
    cube = np.full((40, 40, 40), value, "f4")
    cube[::2] *= 1.5
    flight = Flight(Detector(adaptive_model), cube)
    for _, scorer, scores in flight.periods(slice(0, 40), "pixel"):
        assert np.isfinite(scorer.thresholds("pixel", 1e-4)).all()
        assert not np.isinf(scores).any()

"""Every back end against torch in float64. Cases are drawn by NumPy, as a GPU machine may have no
Hypothesis."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hyperswath_bench.speed.workloads import random_student, raw_lines
from hyperswath_core.model.parity import log_odds_error
from hyperswath_core.sensor.calibration import Calibration
from hyperswath_train.networks.student import reference_scores
from support.gpu import ENGINES, engine_class, expected

TOLERANCE = 5e-5
TYPES = ["u1", "<u2", "<i2", "<i4", "<u4", "<i8", "<f2", "<f4", "<f8", ">u2", ">i2", ">f4", ">f8"]
ORDERS = {
    "bip": lambda x: x,
    "bil": lambda x: x.transpose(0, 2, 1).copy().transpose(0, 2, 1),
    "bsq": lambda x: x.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda x: x.repeat(2, 1).repeat(2, 2)[:, ::2, ::2],
}


@pytest.fixture(params=ENGINES)
def backend(request, monkeypatch, tmp_path):
    return engine_class(request.param, monkeypatch, tmp_path)


def draw(rng, *ranges):
    """A number from each (least, most), one time in four at an end."""
    return tuple(
        int(rng.choice(ends) if rng.random() < 0.25 else rng.integers(*ends)) for ends in ranges
    )


@pytest.mark.parametrize("seed", range(3 * len(TYPES)))
def test_any_shape_type_and_order(backend, seed):
    rng = np.random.default_rng(seed)
    shape, units = draw(rng, (1, 7), (1, 300), (1, 70)), draw(rng, (8, 140), (1, 70))
    classes, threads, references = *draw(rng, (1, 5), (1, 3)), rng.random() < 0.5
    dtype, order = TYPES[seed % len(TYPES)], list(ORDERS)[seed % len(ORDERS)]
    raw = ORDERS[order](rng.integers(1, 250, shape).astype(dtype))
    dark, white = rng.uniform(0, 20, shape[1:]), rng.uniform(200, 250, shape[1:])
    calibration = Calibration(dark, white) if references else Calibration(scale=250)
    student = random_student(shape[2], classes, units)
    scores = backend(student, calibration, threads).score([raw])
    assert scores.dtype == np.float32
    assert log_odds_error(scores, expected(student, raw, calibration)) < TOLERANCE


@pytest.mark.parametrize("order", ["bil", "bip"])
@pytest.mark.parametrize("bands", [64, 425])
def test_a_full_batch_in_separate_frames(backend, order, bands):
    raw, calibration = raw_lines(11, 1001, bands)
    raw, student = ORDERS[order](np.ascontiguousarray(raw)), random_student(bands)
    raw.flags.writeable = False
    scores = backend(student, calibration, 2).score([raw[:1], raw[1:4].copy("K"), raw[4:]])
    assert log_odds_error(scores, expected(student, raw, calibration)) < TOLERANCE


@pytest.mark.parametrize("references", [False, True])
def test_lines_wider_than_a_batch(backend, references):
    raw, calibration = raw_lines(2, 10_050, 5)
    student, calibration = random_student(5), calibration if references else Calibration(scale=3e3)
    scores = backend(student, calibration, 1).score([raw])
    assert log_odds_error(scores, expected(student, raw, calibration)) < TOLERANCE


@pytest.mark.parametrize("references", [False, True])
def test_gains_apply_to_their_own_call_alone(backend, references):
    raw, calibration = raw_lines(3, 50, 21)
    student, calibration = random_student(21), calibration if references else Calibration(scale=3e3)
    engine, (one, other) = (
        backend(student, calibration, 1),
        np.random.default_rng(0).uniform(0.5, 2, (2, 21)).astype("f4"),
    )
    values = calibration.apply(raw, student.used).reshape(-1, 21)
    for gains in (one, one, other, None, one):
        wanted = reference_scores(student, values if gains is None else values * gains)
        assert log_odds_error(engine.score([raw], gains).reshape(-1, 1), wanted) < TOLERANCE


def test_a_trained_model_from_raw_counts(backend, trained, flight):
    calibration = Calibration(flight.dark.astype(float), flight.white.astype(float))
    scores = backend(trained.student, calibration, 1).score([flight.counts])
    wanted = expected(trained.student, flight.counts, calibration)
    assert log_odds_error(scores, wanted) < TOLERANCE


@pytest.mark.parametrize("order", ["bil", "bip"])
@pytest.mark.parametrize(
    ("dtype", "bad"),
    [
        *(("f4", bad) for bad in (np.nan, np.inf, -np.inf, -3.4e38, -9999, 4095)),
        *(("f8", 1e300), ("i2", -9999), ("u2", 4095), ("u2", 65535), ("u1", 255), (">f8", np.nan)),
    ],
)
def test_an_invalid_pixel_is_nan_and_spoils_no_other(backend, order, dtype, bad):
    clean = np.random.default_rng(0).integers(1, 250, (3, 37, 21)).astype(dtype)
    raw = clean.copy()
    raw[1, 17, 20] = raw[2, 36, 0] = bad
    raw[0, 5] = 0
    student = random_student(21, 2)
    calibration = Calibration(scale=250, ignore=-9999, saturation=4095)
    wanted = expected(student, clean, calibration)
    wanted[1, 17] = wanted[2, 36] = wanted[0, 5] = np.nan
    engine = backend(student, calibration, 1)
    assert log_odds_error(engine.score([ORDERS[order](raw)]), wanted) < TOLERANCE
    for at in ((1, 17), (2, 36), (0, 5), (0, 6)):
        assert log_odds_error(engine.score_spectrum(raw[at]), wanted[at]) < TOLERANCE


def test_a_dead_element_spoils_only_its_sample(backend):
    raw, calibration = raw_lines(2, 50, 9)
    student = random_student(9)
    wanted = expected(student, raw, calibration)
    wanted[:, 33] = np.nan
    calibration.white[33, 4] = calibration.dark[33, 4] + 1
    assert log_odds_error(backend(student, calibration, 1).score([raw]), wanted) < TOLERANCE


@pytest.mark.parametrize("order", ["bil", "bip"])
def test_unused_bands_may_hold_anything(backend, order):
    student = replace(random_student(20), bands=37, used=np.r_[1:8, 15:27, 35])
    raw = np.full((2, 19, 37), np.nan, "f4")
    raw[..., student.used] = np.random.default_rng(0).uniform(0, 1, (2, 19, 20))
    engine, wanted = backend(student, Calibration(), 1), reference_scores(student, raw)
    assert np.isfinite(wanted).all()
    assert log_odds_error(engine.score([ORDERS[order](raw)]), wanted) < TOLERANCE
    assert log_odds_error(engine.score_spectrum(raw[0, 0]), wanted[0, 0]) < TOLERANCE


@pytest.mark.parametrize("seed", range(12))
def test_one_spectrum(backend, seed):
    bands, *units = draw(np.random.default_rng(seed), (1, 430), (8, 140), (1, 70))
    dtype = ["f4", "f8", "u2", ">i2"][seed % 4]
    student, calibration = random_student(bands, 3, units), Calibration(scale=250)
    spectrum = np.random.default_rng(bands).integers(1, 250, bands).astype(dtype)
    scores = backend(student, calibration, 1).score_spectrum(spectrum)
    assert log_odds_error(scores, expected(student, spectrum, calibration)) < TOLERANCE


def test_callers_on_several_threads_do_not_mix(backend):
    raw, calibration = raw_lines(16, 700, 12)
    engine = backend(random_student(12), calibration, 2)
    pairs = np.split(raw, 8)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda lines: engine.score([lines]), pairs))
    np.testing.assert_array_equal(together, [engine.score([lines]) for lines in pairs])

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from hyperswath import Detector
from hyperswath_core.labels.points import Point
from hyperswath_core.model.parity import log_odds_error, probability_error
from hyperswath_core.scenes.scene import Scene
from hyperswath_export.teacher_graph import export_teacher
from hyperswath_runtime.context.scored_tiles import RING_OFFSET, RING_WEIGHT, context_halo
from hyperswath_runtime.second_stage import training_stage
from hyperswath_train.build import assemble_model
from hyperswath_train.data.bags import make_bags
from hyperswath_train.fitting.fit import fit
from hyperswath_train.networks.neighbours import NeighbourNet
from hyperswath_train.networks.student import reference_scores
from hyperswath_train.recipes import DEFAULT, PAPER

SHORT = (
    replace(DEFAULT, teacher_steps=150, student_steps=300),
    replace(PAPER, epochs=12, warm_up_epochs=3),
)


@pytest.fixture(scope="module", params=SHORT, ids=["default", "paper"])
def trained(request, flight, reflectance):
    points = [Point(line, sample, str(k)) for line, sample, k in flight.targets.tolist()]
    bags = make_bags([Scene(Path("flight"), reflectance)], points, 0)
    fitted = fit(bags, 40, request.param, 0)
    return Detector(assemble_model(bags, points, fitted, 0)), fitted.context.double()


def plain_pixel_scores(model, cube):
    """Both stages and the ring's evidence, in float64 NumPy, for all but the outer 4 pixels."""
    prior, x = model.adaptation, cube[4:-4, 4:-4].astype(float)
    ridge = 1e-6 * prior.covariance.diagonal().mean() * np.eye(40)
    whitener = np.linalg.inv(np.linalg.cholesky(prior.covariance + ridge)).T

    def cosines(differences):
        ours, theirs = (
            z / np.linalg.norm(z, axis=-1, keepdims=True).clip(1e-30)
            for z in (differences @ whitener, prior.exemplars @ whitener)
        )
        return np.stack(
            [(ours @ theirs[prior.exemplar_classes == k].T).max(-1) for k in (0, 1)], -1
        )

    around = sliding_window_view(cube.astype(float), (9, 9), (0, 1)).copy()
    around[..., 2:7, 2:7] = np.nan
    counts = np.isfinite(around).sum((-2, -1))
    less_ring = np.where(counts, x - np.nansum(around, (-2, -1)) / counts.clip(1), 0)
    length = np.linalg.norm((x - model.student.mean) @ whitener, axis=-1, keepdims=True)
    usual = np.trace(whitener.T @ prior.covariance @ whitener) ** 0.5
    second = (40 * cosines(x - model.student.mean) - 1.6 * np.log(length / usual)).clip(0)
    first, (start, full) = reference_scores(model.student, x), training_stage(model).gate
    fade = ((first - start) / (full - start)).clip(0, 1)
    return first + fade * (second + RING_WEIGHT * cosines(less_ring))


@pytest.mark.parametrize("shape", [(1, 1), (1, 83), (3, 2), (7, 11), (120, 83)])
def test_any_size_equals_float64_on_the_whole_scene_at_once(trained, reflectance, shape):
    detector, net = trained
    cube = reflectance[: shape[0], : shape[1]].copy()
    cube[20:32, 5:17] = cube[0, 0]
    cube[40:50] = cube[40:41].repeat(1, 0) if shape[0] > 50 else 0
    cube[5::9, 3::7] = np.nan
    halo = context_halo(detector.model, detector.model.teacher)
    margins = [(halo, halo + -size % net.stride) for size in shape]
    whole = np.pad(cube, [*margins, (0, 0)], constant_values=np.nan)
    if reads_scores := detector.model.teacher.reads == "scores":
        whole = plain_pixel_scores(detector.model, whole)
    wanted = net(torch.from_numpy(whole).double()).numpy()[: shape[0], : shape[1]]
    scores = detector.context(cube)
    np.testing.assert_array_equal(np.isnan(scores[..., 0]), np.isnan(cube[..., 0]))
    if reads_scores:
        assert log_odds_error(scores, wanted - RING_OFFSET) < 5e-3
    else:
        assert probability_error(scores, wanted) < 2e-4


@pytest.mark.parametrize("samples", [3, 83])
@given(start=st.integers(0, 260), count=st.integers(0, 130), left=st.integers(0, 9))
@settings(max_examples=8)
def test_any_part_scores_as_in_the_whole_scene(trained, reflectance, samples, start, count, left):
    cube, lines = np.tile(reflectance[:, :samples], (3, 1, 1)), slice(start, start + count)
    part, whole = (lines, slice(left, -1)), trained[0].context(cube)
    np.testing.assert_allclose(trained[0].context(cube, *part), whole[part], 0, 1e-4)


def test_a_blank_tile_is_nan_and_spoils_no_other(trained, reflectance):
    cube = reflectance.copy()
    cube[:60] = np.nan
    scores = trained[0].context(cube)
    assert np.isnan(scores[:60]).all()
    assert probability_error(scores[60:], trained[0].context(cube[60:])) < 2e-4


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [("alike", 1 + 0.7 * 8 - 0.2), ("unlike", 1 + 0.7 * 8), ("patch", 0.3 + 1.4)],
)
def test_what_the_neighbours_add_for_each_kind(kind, wanted):
    """In the exported graph, on a tile of another size than it was exported with."""
    scores = np.full((5, 5, 2), 2, "f4")
    scores[1:4, 1:4] = np.array([[1, 1, 1], [1, 1, 9], [1, 1, np.nan]])[..., None]
    net = NeighbourNet(kind, torch.tensor([1.0, 0.0]))
    teacher, _ = export_teacher(net, np.ones((8, 6, 2), "f4"), 2, 1, "scores")
    found = onnxruntime.InferenceSession(teacher.graph).run(None, {"tile": scores})[0]
    no_spill = wanted if kind == "patch" else wanted - 0.7 * 8
    np.testing.assert_allclose(found, [[[wanted, no_spill]]], atol=1e-5)


def test_the_default_has_no_seams(adaptive_model, reflectance):
    detector, halo = Detector(adaptive_model), context_halo(adaptive_model, adaptive_model.teacher)
    shifted = detector.context(reflectance[1:, 2:])
    inner = np.s_[halo:, halo:]
    np.testing.assert_allclose(
        shifted[inner], detector.context(reflectance)[1:, 2:][inner], atol=1e-4
    )


def test_low_scores_do_not_tie(trained, reflectance):
    scores = trained[0].context(reflectance)[..., 0]
    assert len(np.unique(scores)) > 0.98 * scores.size


def test_the_graph_is_sound_and_names_no_path(trained):
    model = trained[0].model
    for teacher in (model.teacher, (model.adaptation or model).teacher):
        onnx.checker.check_model(teacher.graph)
        assert b".py" not in teacher.graph

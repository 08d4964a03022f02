from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hyperswath import Detector
from hyperswath_core.labels.points import Point
from hyperswath_core.model.parity import probability_error
from hyperswath_core.scenes.scene import Scene
from hyperswath_export.teacher_graph import export_teacher
from hyperswath_train.build import assemble_model
from hyperswath_train.data.bags import make_bags
from hyperswath_train.fitting.fit import fit
from hyperswath_train.networks.adapted_context import AdaptedContextNet
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.sliding_context import SlidingContextNet
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.networks.teacher import Teacher
from hyperswath_train.recipes import DEFAULT, PAPER


@pytest.fixture(scope="module", params=[DEFAULT, PAPER], ids=["default", "paper"])
def trained(request, flight, reflectance):
    points = [Point(line, sample, str(k)) for line, sample, k in flight.targets.tolist()]
    bags = make_bags([Scene(Path("flight"), reflectance)], points, 0)
    fitted = fit(bags, 40, replace(request.param, epochs=12, warm_up_epochs=3), 0)
    return Detector(assemble_model(bags, points, fitted, 0)), fitted.context.double()


@pytest.mark.parametrize("shape", [(1, 1), (1, 83), (3, 2), (7, 11), (67, 83)])
def test_any_size_equals_torch_on_the_whole_scene_at_once(trained, reflectance, shape):
    detector, net = trained
    cube = reflectance[: shape[0], : shape[1]].copy()
    cube[20:32, 5:17] = cube[0, 0]
    cube[40:50] = cube[40:41].repeat(1, 0) if shape[0] > 50 else 0
    cube[5::9, 3::7] = np.nan
    margins = [(net.halo, net.halo + -size % net.stride) for size in shape]
    whole = np.pad(cube, [*margins, (0, 0)], constant_values=np.nan)
    wanted = net(torch.from_numpy(whole).double()).numpy()[: shape[0], : shape[1]]
    scores = detector.context(cube)
    np.testing.assert_array_equal(np.isnan(scores[..., 0]), np.isnan(cube[..., 0]))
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


def untrained_net(recipe, kind="alike"):
    """Return a two-class net with a number of bands that needs padding, and its matched filters."""
    torch.manual_seed(0)
    bands = 7
    teacher, student = Teacher(bands, 2, recipe, kind), StudentNet(bands, 2, recipe)
    teacher.spill += torch.tensor([0.1, 0.5])
    filters, background = torch.randn(bands, 2), torch.randn(9, 25, bands)
    net = SlidingContextNet(teacher, student, np.zeros(bands), np.eye(bands), filters, background)
    return net.eval().requires_grad_(False), filters


def one_bag_at_a_time(net, x, scores, valid):
    """Return the log-odds of each bag's middle pixel with the floor at zero, and its evidence."""
    size = x.shape[0] - 4, x.shape[1] - 4
    x, scores, valid = (
        v.unfold(0, 5, 1).unfold(1, 5, 1).flatten(3).flatten(0, 1).mT for v in (x, scores, valid)
    )
    evidence = net.teacher.evidence(scores, valid)
    taught, both = net.run_teacher(x, scores, valid)
    step = refine(taught.sigmoid(), both, valid, None, net.recipe) - taught.sigmoid()
    wanted = evidence + (evidence / 4).clamp(0, 1) * (taught + step - evidence)
    return wanted.where(valid > 0, torch.nan)[:, 12].reshape(*size, 2), evidence[:, 12]


@pytest.mark.parametrize("neighbours", [0, 8])
def test_the_sliding_net_equals_one_bag_at_a_time(neighbours):
    """With a floor that some pixels are under."""
    net, filters = untrained_net(replace(DEFAULT, spatial_neighbours=neighbours))
    net.double().floor.zero_()
    tile = torch.randn(17, 18, net.bands, dtype=torch.float64)
    tile[::4, 1::3] = torch.nan

    around = tile.unfold(0, 9, 1).unfold(1, 9, 1).clone()
    around[..., 2:7, 2:7] = torch.nan
    x, valid = tile[4:-4, 4:-4].nan_to_num(), tile[4:-4, 4:-4, :1].isfinite().double()
    residual = x - around.nanmean((-2, -1))
    power = residual.square().mean(-1, keepdim=True) + 1e-2
    local = residual @ (filters / filters.norm(dim=0)).double() / power.sqrt()
    wanted, evidence = one_bag_at_a_time(net, x, net.student(x) + 0.4 * local, valid)
    assert 0 < (evidence > 0).sum() < 60
    torch.testing.assert_close(net(tile), wanted, equal_nan=True, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", ["alike", "unlike", "patch"])
def test_the_adapted_graph_equals_torch_on_one_bag_at_a_time(kind):
    """On tiles of other sizes than the exported one, with some or no pixels over the floor."""
    net, _ = untrained_net(DEFAULT, kind)
    teacher, _ = export_teacher(AdaptedContextNet(net).eval(), torch.randn(8, 6, 9).numpy(), 2, 1)
    session = onnxruntime.InferenceSession(teacher.graph)
    for lines, samples, level in ((5, 5, 3), (13, 21, 0), (9, 7, -50)):
        tile = torch.randn(lines, samples, 9)
        tile[..., 7:] = 3 * tile[..., 7:] + level
        tile[::4, 1::3] = torch.nan
        x, scores = tile.nan_to_num().split([7, 2], dim=2)
        wanted, _ = one_bag_at_a_time(net, x, scores, tile[..., :1].isfinite().float())
        np.testing.assert_allclose(session.run(None, {"tile": tile.numpy()})[0], wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [("alike", 1 + 0.7 * 8 - 0.2), ("unlike", 1 + 0.7 * 8), ("patch", 0.3 + 1.4)],
)
def test_the_evidence_of_each_kind(kind, wanted):
    scores, valid = torch.full((5, 5), 2.0), torch.ones(5, 5)
    scores[1:4, 1:4] = torch.tensor([[1, 1, 1], [1, 1, 9], [1, 1, 100]])
    valid[3, 3] = 0
    teacher = Teacher(7, 1, DEFAULT, kind)
    teacher.spill += 1
    evidence = teacher.evidence(scores.reshape(1, 25, 1), valid.reshape(1, 25, 1))
    assert float(evidence[0, 12]) == pytest.approx(wanted)


def test_the_default_has_no_seams(model, reflectance):
    detector, halo = Detector(model), model.teacher.halo
    shifted = detector.context(reflectance[1:, 2:])
    inner = np.s_[halo:, halo:]
    np.testing.assert_allclose(
        shifted[inner], detector.context(reflectance)[1:, 2:][inner], atol=2e-3
    )


def test_low_scores_do_not_tie(trained, reflectance):
    scores = trained[0].context(reflectance)[..., 0]
    assert len(np.unique(scores)) > 0.98 * scores.size


def test_the_graph_is_sound_and_names_no_path(trained):
    model = trained[0].model
    for teacher in (model.teacher, (model.adaptation or model).teacher):
        onnx.checker.check_model(teacher.graph)
        assert b".py" not in teacher.graph

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from hyperswath import Detector
from hyperswath_core.model import probability_error
from hyperswath_core.points import Point
from hyperswath_core.scene import Scene
from hyperswath_export.build import assemble_model
from hyperswath_train.bags import make_bags
from hyperswath_train.fit import fit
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


def test_a_strip_uses_the_lines_around_it(trained, reflectance):
    whole = trained[0].context(reflectance)
    np.testing.assert_allclose(
        trained[0].context(reflectance, slice(33, 71)), whole[33:71], atol=2e-3
    )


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
    graph = trained[0].model.teacher.graph
    onnx.checker.check_model(graph)
    assert b".py" not in graph

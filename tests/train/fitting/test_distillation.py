"""The student copies the ensemble, and the ensemble is its members side by side."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from hyperswath_core.labels.points import Point
from hyperswath_core.scenes.scene import Scene
from hyperswath_train.data.bags import make_bags
from hyperswath_train.fitting import fit
from hyperswath_train.networks.ensemble import Ensemble
from hyperswath_train.networks.student import StudentNet, reference_scores
from hyperswath_train.recipes import DEFAULT


def test_each_member_is_a_network_of_the_students_form():
    torch.manual_seed(0)
    ensemble, x = Ensemble(7, 2, 3, (6, 4)).requires_grad_(False), torch.randn(9, 7)
    for weight in ensemble.parameters():
        weight += torch.rand_like(weight)
    for k, scores in enumerate(ensemble(x)):
        member, units = StudentNet(7, 2, (6, 4)), slice(6 * k, 6 * k + 6)
        weights = (
            *(ensemble.first.weight[units], ensemble.first.bias[units]),
            *(ensemble.gain[k, 0], ensemble.shift[k, 0]),
            *(
                ensemble.weight2[k].T,
                ensemble.bias2[k, 0],
                ensemble.weight3[k].T,
                ensemble.bias3[k, 0],
            ),
        )
        member.load_state_dict(dict(zip(member.state_dict(), weights, strict=True)))
        torch.testing.assert_close(scores, member(x))


def test_the_stored_student_gives_the_teachers_scores_on_real_pixels(
    monkeypatch, flight, reflectance
):
    taught, distil = [], fit.distil
    monkeypatch.setattr(fit, "distil", lambda *given: taught.extend(given) or distil(*given))
    points = [Point(line, sample, str(k)) for line, sample, k in flight.targets.tolist()]
    bags = make_bags([Scene(Path("flight"), reflectance)], points, 0)
    student = fit.fit(bags, 40, replace(DEFAULT, teacher_steps=200, student_steps=800), 0).student

    _, teacher, implants = taught
    x = (torch.from_numpy(reflectance).flatten(0, 1) - implants.mean) @ implants.transform
    wanted = teacher(x).mean(0).reshape(*reflectance.shape[:2], 2).numpy()
    errors = np.abs(reference_scores(student, reflectance) - wanted)
    assert student.weight1.shape == (16, 40)
    assert errors.mean() < 0.3 * wanted.std()
    assert errors[tuple(flight.targets.T)].max() < 0.1 * np.ptp(wanted)

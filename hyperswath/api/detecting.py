"""`detect` and `stim` on one scene in memory, with the scorers that the commands use."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from hyperswath.api.arguments import (
    FileName,
    as_array,
    as_integer,
    as_number,
    check_choice,
    user_errors,
)
from hyperswath.api.models import ModelLike, as_model
from hyperswath.api.results import Result
from hyperswath.api.scenes import SceneLike, as_scene
from hyperswath_core.model.model import Mode
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.adaptation.record import check_rate
from hyperswath_runtime.archive.model_scorer import ModelScorer
from hyperswath_runtime.archive.scene_scorer import SceneScorer, Strips, strips_of
from hyperswath_runtime.archive.stim_scorer import ReferenceScene, StimScorer
from hyperswath_runtime.detector import Detector
from hyperswath_runtime.stim.descriptors import NAMES
from hyperswath_runtime.stim.fusion import CLASSES, Kind, choose_fusion
from hyperswath_runtime.stim.scorer import Stim
from hyperswath_runtime.threads import available_cores, map_on_threads


@user_errors()
def detect(
    model: ModelLike,
    scene: SceneLike,
    *,
    mode: Mode = "pixel",
    false_alarm_rate: float = 1e-4,
    frozen: bool = False,
    backend: str = "auto",
    threads: int | None = None,
    progress: Progress = no_progress,
    **scene_options: Any,
) -> Result:
    """Score a scene with a model, and list its detections, as `hyperswath detect` does.

    The keywords are the command's options, and those of `open_scene`.
    """
    check_choice("mode", mode, get_args(Mode))
    loaded, rate = as_model(model), as_number("false_alarm_rate", false_alarm_rate)
    check_rate(loaded, mode, rate, frozen)
    opened, cores = as_scene(scene, scene_options), _cores(threads)
    spans = strips_of(opened.cube.shape, quick=mode == "pixel")
    threads_each = max(1, cores // len(spans))  # the strips are scored side by side
    detector = Detector(loaded, opened.calibration, str(backend), threads_each, opened.bands)
    scorer = ModelScorer(opened, Flight(detector, opened.cube, frozen), mode, rate, None)
    lines = scorer.scored_lines(_scored(scorer, spans, cores, progress))
    result = Result.of(opened, detector.classes, detector.student.used, lines)
    return replace(result, records=scorer.records)


@user_errors()
def stim(
    scene: SceneLike,
    *,
    weights: FileName | Sequence[float] | None = None,
    fusion: Kind | None = None,
    radius: int | None = None,
    false_alarm_rate: float | None = None,
    background: SceneLike | None = None,
    descriptors: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
    **scene_options: Any,
) -> Result:
    """Find a scene's anomalies, with no model and no labels, as `hyperswath stim` does.

    The keywords are the command's options, and those of `open_scene`.
    """
    check_choice("fusion", fusion, (*get_args(Kind), None))
    chosen = choose_fusion(
        _weights_text(weights),
        fusion,
        None if radius is None else as_integer("radius", radius, 1),
        None if false_alarm_rate is None else as_number("false_alarm_rate", false_alarm_rate),
    )

    def stim_for(each: Scene) -> Stim:
        return Stim(chosen, each.calibration, each.bands, _cores(threads), descriptors)

    opened, reference = as_scene(scene, scene_options), None
    if background is not None:
        scene_options.pop("locations", None)
        usual = as_scene(background, scene_options)
        reference = ReferenceScene.of(stim_for(usual), usual)
    scorer = StimScorer(stim_for(opened), opened, reference, None)
    values = np.empty((*opened.cube.shape[:2], len(NAMES)), np.float32)
    for span, (strip,) in _scored(scorer, strips_of(values.shape, quick=False), 1, progress):
        values[span] = strip
    result = Result.of(opened, CLASSES, scorer.used, scorer.fuse(values)[1])
    if descriptors:
        return replace(result, descriptors=values, descriptor_names=scorer.descriptor_names)
    return result


def _scored(scorer: SceneScorer, spans: list[slice], threads: int, progress: Progress) -> Strips:
    for span, arrays in zip(spans, map_on_threads(scorer.score, spans, threads), strict=True):
        yield span, arrays
        progress(span.stop, spans[-1].stop)


def _cores(threads: int | None) -> int:
    return available_cores() if threads is None else as_integer("threads", threads, 1)


def _weights_text(weights: FileName | Sequence[float] | None) -> str | None:
    """Return the weights as the command's option would give them."""
    if weights is None:
        return None
    if isinstance(weights, str | os.PathLike):
        return os.fspath(weights)
    return ",".join(map(repr, as_array("weights", weights).astype(float).ravel().tolist()))
